"""Loss with default options from 1,000 rows up, beside tuned, converged scikit-learn.

The tables are synthetic. A loss is the expected one under the test rows' true probabilities, so
it is nearly free of test noise. A smaller table is the start of a larger one.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import expit, xlogy
from sklearn import linear_model
from threadpoolctl import threadpool_limits

from bench.files import cached_value, parse_arguments
from bench.peers.tuned import encode
from bench.report import add_only, print_table, progress
from bench.synthetic import Category, normal
from bench.tables import Table
from fastlogreg import LogisticRegression

SIZES = (1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000, 10_000_000)
TEST_ROWS = 100_000
MAX_EXCESS, MAX_EXCESS_IF_LARGE, LARGE_ROWS = 0.01, 0.005, 100_000
MAX_RISE = 0.003  # of our loss, from one size to the next
FLOATS, CORRELATION = 20, 0.95

Rows = tuple[pd.DataFrame, np.ndarray]  # features, and each row's true margin


def ids(rows: int, seed: int, intercept: float, spread: float) -> Rows:
    """Five text columns of 5 to 30,000 power-law values, with a true weight for each value."""
    columns, margins = {}, np.full(rows, intercept)
    for size in 5, 30, 300, 3_000, 30_000:
        column = Category(f"C{size}", size, gaps=0)
        codes = column.draw(np.random.default_rng([seed, size]), rows)
        columns[column.name] = column.values(codes).to_pandas()
        margins += spread * column.effect(codes, "")
    return pd.DataFrame(columns), margins


def floats(rows: int, seed: int) -> Rows:
    """Normal columns in units from 0.1 to 1,000, each strongly correlated with the one before."""
    values = np.random.default_rng([seed, 1]).normal(size=(rows, FLOATS))
    for before, column in pairwise(values.T):
        column[:] = CORRELATION * before + np.sqrt(1 - CORRELATION**2) * column
    weights = normal(np.arange(FLOATS), "floats")
    margins = values @ (weights - weights.mean()) - 1
    return pd.DataFrame((values + 3) * np.logspace(-1, 3, FLOATS)).add_prefix("x"), margins


@dataclass(frozen=True)
class Shape:
    """A kind of table, and the form in which fastlogreg is given it."""

    data: str
    draw: Callable[[int, int], Rows]
    form: Callable[[pd.DataFrame], pd.DataFrame | np.ndarray] = pd.DataFrame

    def train(self, rows: int) -> Table:
        X, margins = self.draw(rows, 1)
        return Table(X, (np.random.default_rng(0).random(rows) < expit(margins)).astype(np.int64))

    def test(self) -> Table:
        """Further rows, with their true probabilities in place of labels."""
        X, margins = self.draw(TEST_ROWS, 2)
        return Table(X, expit(margins))


SHAPES = {
    "ids": Shape("ids", partial(ids, intercept=-1.5, spread=1.0)),
    "rare-clicks": Shape("rare-clicks", partial(ids, intercept=-5.5, spread=0.5)),
    "floats-frame": Shape("floats", floats),
    "floats-array": Shape("floats", floats, pd.DataFrame.to_numpy),
}


def expected_loss(truth: np.ndarray, predicted: np.ndarray) -> float:
    """The log loss of `predict_proba`'s two columns, if labels follow the true probabilities."""
    return float(-(xlogy(1 - truth, predicted[:, 0]) + xlogy(truth, predicted[:, 1])).mean())


@threadpool_limits.wrap(1)
def tuned_loss(train: Table, test: Table) -> float:
    """scikit-learn's least test loss, as C is halved or doubled from 1 for as long as it falls."""
    train, test = encode(train, test, "scaled")
    model = linear_model.LogisticRegression(solver="newton-cg", tol=1e-7, warm_start=True)

    def loss(C: float) -> float:
        model.set_params(C=C).fit(train.X, train.y)
        return expected_loss(test.y, model.predict_proba(test.X))

    C, least = 1.0, loss(1.0)
    for factor in 2.0, 0.5:
        while (tried := loss(C * factor)) < least * (1 - 1e-5):
            C, least = C * factor, tried
        if C != 1:
            break
    return least


def sweep(name: str, sizes: list[int], fresh: bool) -> list[list[str]]:
    """One row for each size."""
    shape, rows, before = SHAPES[name], [], np.inf
    test = shape.test()
    for size in sizes:
        train = shape.train(size)
        tune = partial(tuned_loss, train, test)
        peer = cached_value(f"sizes-{shape.data}-{size}.json", tune, fresh=fresh)
        model = LogisticRegression().fit(shape.form(train.X), train.y)
        ours = expected_loss(test.y, model.predict_proba(shape.form(test.X)))
        excess, most = ours / peer - 1, MAX_EXCESS_IF_LARGE if size >= LARGE_ROWS else MAX_EXCESS
        is_met = excess <= most and ours <= before * (1 + MAX_RISE)
        row = [name, f"{size:,}", f"{train.y.sum():,}", f"{peer:.5f}", f"{ours:.5f}"]
        rows.append([*row, f"{excess:+.2%}", "yes" if is_met else "**no**"])
        progress(" ".join(rows[-1]))
        before = ours
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_only(parser, SHAPES)
    parser.add_argument("--rows", type=int, default=SIZES[-1], help="of the largest table")
    parser.add_argument("--fresh", action="store_true", help="tune scikit-learn again")
    arguments = parse_arguments(parser)
    sizes = [size for size in SIZES if size <= arguments.rows]
    rows = [row for name in arguments.only for row in sweep(name, sizes, arguments.fresh)]
    print_table(["table", "rows", "positives", "scikit-learn", "fastlogreg", "excess", "met"], rows)
    print(
        f"\nThe target is at most {MAX_EXCESS:+.0%}, or {MAX_EXCESS_IF_LARGE:+.1%} from"
        f" {LARGE_ROWS:,} rows up, and at most {MAX_RISE:+.1%} on our loss at the size before."
    )


if __name__ == "__main__":
    main()
