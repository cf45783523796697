"""The test loss of selected models, beside L1-penalised liblinear with as many weights."""

import argparse
from functools import partial

import numpy as np
from sklearn import linear_model
from sklearn.metrics import log_loss

from bench import tables
from bench.files import cached_value, parse_arguments
from bench.peers.tuned import NUMBERS, encode
from bench.report import add_only, print_table, progress
from bench.tables import Table
from fastlogreg import LogisticRegression

TABLES = ("adult", "bank-full", "flights13", "synthetic")
SIZES = (5, 10, 20, 50, 100, 300, 1000)
MAX_WITHOUT_DATA, MAX_REFITTED = 0.15, 0.01
STEP = 1.3  # from one value of C to the next


def liblinear_path(train: Table, test: Table, numbers: str) -> list[tuple[int, float]]:
    """The number of weights and the test loss as the penalty falls, until it overfits."""
    train, test = encode(train, test, numbers)
    path: list[tuple[int, float]] = []
    C = 1 / abs(train.X.T @ (train.y - train.y.mean())).max()  # at which the first weight enters
    while len(path) < 10 or (path[-1][0] < SIZES[-1] and path[-1][1] < path[-4][1]):
        C *= STEP
        # liblinear penalises the intercept too, unless its input is large.
        model = linear_model.LogisticRegression(
            C=C, l1_ratio=1, solver="liblinear", intercept_scaling=100, random_state=0
        ).fit(train.X, train.y)
        loss = log_loss(test.y, model.predict_proba(test.X))
        path.append((int(np.count_nonzero(model.coef_)), loss))
    return path


def loss_at(path: list[tuple[int, float]], size: int) -> float:
    """The least loss of a path with at most so many weights, interpolated between its points."""
    sizes = sorted({weights for weights, _ in path})
    losses = [min(loss for weights, loss in path if weights <= most) for most in sizes]
    return float(np.interp(size, sizes, losses))


def compare(name: str, fresh: bool) -> list[list[str]]:
    """One row for each size, on the table's first random split."""
    train, test = next(tables.load(name).random_splits())
    paths = [
        cached_value(
            f"selection-{name}-{numbers}.json",
            partial(liblinear_path, train, test, numbers),
            fresh=fresh,
        )
        for numbers in NUMBERS
    ]
    model, rows = LogisticRegression().fit(train.X, train.y), []
    for size in SIZES:
        peer = min(loss_at(path, size) for path in paths)
        row = [name, f"{size:,}", f"{peer:.4f}"]
        for small, most in (
            (model.select_features(size), MAX_WITHOUT_DATA),
            (model.select_features(size, X=train.X, y=train.y), MAX_REFITTED),
        ):
            result = small.evaluate(test.X, test.y)
            excess = result["log_loss"] / peer - 1
            shown = f"{excess:+.1%}" if excess <= most else f"**{excess:+.1%}**"
            row += [f"{result['log_loss']:.4f} ({shown})", f"{result['calibration']:.3f}"]
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_only(parser, [name for name in TABLES if name in tables.available()])
    parser.add_argument("--fresh", action="store_true", help="run liblinear again")
    arguments = parse_arguments(parser)
    rows = []
    for name in arguments.only:
        progress(name)
        rows += compare(name, arguments.fresh)
    ours = ["without data", "its calibration", "refitted", "its calibration"]
    print_table(["table", "weights", "liblinear", *ours], rows)
    print(
        f"\nThe targets are {MAX_WITHOUT_DATA:+.0%} without data and {MAX_REFITTED:+.0%} refitted;"
        " misses are bold."
    )


if __name__ == "__main__":
    main()
