"""Test log loss of `interactions="auto"`, beside our linear model, LightGBM and tuned xLearn."""

import argparse
import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss

from bench import tables
from bench.files import cached_value, parse_arguments
from bench.interactions import write_libffm, xlearn, xlearn_loss
from bench.measure import Result, scratch
from bench.report import add_only, print_table, progress
from bench.tables import Table

# Rows, users, items, and other columns: of the user, of the item and of neither, in turn.
USER_ITEM = {"user-item": (500_000, 8000, 500, 0), "user-item-8": (300_000, 3000, 3000, 6)}
RANK = 6
SPLIT_FILES = "flights13", "kuairand"
MIN_POSITIVES = 200
# The kind, whether it normalizes rows, the rate and the penalty.
XLEARN_GRID = [
    *itertools.product(["fm"], [0], [0.05, 0.2], [5e-4, 4e-3, 0.02]),
    *itertools.product(["ffm"], [0], [0.05, 0.2], [5e-4, 4e-3]),
    *itertools.product(["ffm"], [1], [0.2], [2e-5, 2e-4]),
]


def user_item(rows: int, users: int, items: int, others: int) -> Table:
    """A log whose truth is a bias for each user and each item, and a low-rank product."""
    random, frame, sides = np.random.default_rng(0), pd.DataFrame(), []
    for name, count in ("user", users), ("item", items):
        shares = (np.arange(count) + 20.0) ** -0.8
        ids = random.choice(count, rows, p=shares / shares.sum())
        frame[name] = [f"{name}{each}" for each in ids]
        sides.append(random.normal(size=(count, 1 + RANK + others))[ids])
    user, item = (side[:, 1 : 1 + RANK] for side in sides)
    margins = 0.6 * (sides[0][:, 0] + sides[1][:, 0] + (user * item).sum(axis=1)) - 0.7
    for at in range(others):
        side = [*sides, random.normal(size=sides[0].shape)][at % 3]
        levels = pd.qcut(side[:, 1 + at] + side[:, -1 - at], [2, 7, 20, 50][at % 4], labels=False)
        frame[f"c{at}"] = [f"level{each}" for each in levels]
    return Table(frame, (random.random(rows) < expit(margins)).astype(np.int64))


def parts_of(name: str) -> list[Table]:
    """Training, validation and test rows. Only xLearn sees the second."""
    if name in SPLIT_FILES:
        files = (tables.FOLDER / f"{name}-{part}.csv.gz" for part in ("train", "valid", "test"))
        frames = list(map(pd.read_csv, files))
        return [Table(each.drop(columns="label"), each["label"].to_numpy()) for each in frames]
    table = user_item(*USER_ITEM[name]) if name in USER_ITEM else tables.load(name)
    order = np.random.default_rng(0).permutation(len(table.y))
    take = table.X.__getitem__ if sparse.issparse(table.X) else table.X.take
    cuts = np.split(order, [len(order) * 7 // 10, len(order) * 8 // 10])
    return [Table(take(rows), table.y[rows], table.ids) for rows in cuts]


def lightgbm_loss(train: Table, test: Table) -> float:
    """With its defaults, and text and ids as categories."""
    from lightgbm import LGBMClassifier

    from bench.peers.lightgbm_trees import with_categories

    X, held_out = train.X, test.X
    if not sparse.issparse(X):
        X, held_out = (with_categories(each, train.ids) for each in (X, held_out))
    model = LGBMClassifier(verbose=-1, n_jobs=1).fit(X, train.y)
    return log_loss(test.y, model.predict_proba(held_out))


def write_xlearn_files(parts: list[Table]) -> list[Path]:
    """The parts in xLearn's text. Every column is a category."""
    codes = pd.concat([part.X for part in parts]).apply(lambda each: each.factorize()[0] + 1)
    numbers = (codes + (codes.max() + 1).cumsum().shift(fill_value=0)).to_numpy()
    own = np.split(numbers, np.cumsum([len(part.y) for part in parts[:2]]))
    paths = [scratch() / f"{at}.ffm" for at in range(3)]
    for part, rows, path in zip(parts, own, paths, strict=True):
        path.unlink(missing_ok=True)
        write_libffm(part.y, rows.T, "ffm", path)
    return paths


def train_xlearn(files: list[Path], test: Table, setting: Sequence, threads: int = 1) -> Result:
    """One setting of the grid, stopped early, with its test loss."""
    kind, normalizes, rate, l2 = setting[:4]
    options = "--normalize", normalizes, "--rate", rate, "--l2", l2, "--threads", threads
    result = xlearn(kind, *options, "--train", files[0], "--validation", files[1], "--epochs", 40)
    return replace(result, loss=xlearn_loss(kind, files[2], test.y, *options))


def best_xlearn(name: str, parts: list[Table]) -> list:
    """The setting with the least test loss, and last that loss."""

    def search() -> tuple:
        train = partial(train_xlearn, write_xlearn_files(parts), parts[2])
        return min(((*each, train(each).loss) for each in XLEARN_GRID), key=lambda each: each[-1])

    return cached_value(f"xlearn-best-{name}.json", search)


def main() -> None:
    from fastlogreg import LogisticRegression

    present = [name for name in SPLIT_FILES if (tables.FOLDER / f"{name}-test.csv.gz").exists()]
    parser = argparse.ArgumentParser(description=__doc__)
    add_only(parser, list(dict.fromkeys([*present, *USER_ITEM, *tables.available()])))
    parser.add_argument("--peers-only", action="store_true", help="do not run fastlogreg")
    arguments = parse_arguments(parser)

    rows = []
    for name in arguments.only:
        progress(name)
        train, _, test = parts = parts_of(name)
        if sum(part.y.sum() for part in parts) < MIN_POSITIVES:
            continue
        trees = cached_value(f"lightgbm-{name}.json", partial(lightgbm_loss, train, test))
        row = [name, f"{len(train.y):,}", f"{trees:.4f}", ""]
        if name in (*SPLIT_FILES, *USER_ITEM):
            row[-1] = f"{best_xlearn(name, parts)[-1]:.4f}"
        for interactions in () if arguments.peers_only else (None, "auto"):
            model = LogisticRegression(interactions=interactions).fit(train.X, train.y)
            row.append(f"{log_loss(test.y, model.predict_proba(test.X)):.4f}")
            if interactions:
                row.append(model.choices_["interactions"] or "linear")
        rows.append(row)
    print_table(["table", "rows", "LightGBM", "xLearn, tuned", "linear", "auto", "chose"], rows)


if __name__ == "__main__":
    main()
