"""The best test loss that scikit-learn and Vowpal Wabbit reach on a table.

Settings are picked on the test rows, which flatters the peers: a whole grid runs on the first
split, and its best few settings on all the splits.
"""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

from bench.measure import scratch
from bench.peers import wabbit
from bench.tables import Table

NUMBERS = ("scaled", "binned")
STRENGTHS = (0.003, 0.01, 0.03, 0.06, 0.1, 0.2, 0.3, 0.6, 1, 2, 3, 10, 100)
RATES, PASSES, L2 = (0.1, 0.25, 0.5, 1.5, 5), (1, 3, 10), (0, 1e-5)
FINALISTS = 4
QUANTILES = np.linspace(0, 1, 17)[1:-1]


def tuned_losses(table: Table) -> dict[str, dict[str, Any]]:
    """For ``scaled``, ``binned`` and ``vw``: the best settings, and their loss on each split."""
    splits = list(table.splits())
    search = partial(_search, len(splits))
    encodings = NUMBERS[:1] if sparse.issparse(table.X) else NUMBERS

    @cache
    def matrices(split: int, numbers: str) -> list[Table]:
        return encode(*splits[split], numbers)

    @cache
    def texts(split: int, numbers: str) -> list[Path]:
        parts = enumerate(matrices(split, numbers))
        return [_write_vw(part, scratch() / f"{split}-{numbers}-{i}.vw") for i, part in parts]

    def scikit_loss(split: int, numbers: str, C: float) -> float:
        train, test = matrices(split, numbers)
        model = LogisticRegression(C=C, solver="newton-cg", tol=1e-5).fit(train.X, train.y)
        return log_loss(test.y, model.predict_proba(test.X), labels=[0, 1])

    def vw_loss(split: int, numbers: str, rate: float, passes: int, l2: float) -> float:
        (train, test), model = texts(split, numbers), scratch() / "tuned.model"
        wabbit.fit(model, "-d", train, "-l", rate, "--l2", l2, *wabbit.passes(passes))
        return wabbit.loss(model, test)

    with threadpool_limits(1):
        best = {name: search(scikit_loss, numbers=[name], C=STRENGTHS) for name in encodings}
    best.setdefault("binned", best["scaled"])  # a sparse table is one-hot already
    return best | {"vw": search(vw_loss, numbers=encodings, rate=RATES, passes=PASSES, l2=L2)}


def encode(train: Table, test: Table, numbers: str) -> list[Table]:
    """Both parts as sparse matrices: text and ids one-hot, numbers ``scaled`` or ``binned``."""
    if sparse.issparse(train.X):
        return [train, test]
    rows = len(train.y)
    frame = pd.concat([train.X, test.X], ignore_index=True)
    blocks = [
        block for name in frame for block in _encode_column(frame[name], train, numbers == "binned")
    ]
    matrix = sparse.hstack(blocks, format="csr")
    return [Table(matrix[:rows], train.y), Table(matrix[rows:], test.y)]


def _encode_column(column: pd.Series, train: Table, binned: bool) -> Iterator[sparse.csr_matrix]:
    """Blocks of features for a column whose first rows, the training ones, set the encoding."""
    rows = len(train.y)

    def one_hot(values: Any) -> sparse.csr_matrix:
        codes = pd.factorize(values, use_na_sentinel=False)[0][:, None]
        return OneHotEncoder(handle_unknown="ignore").fit(codes[:rows]).transform(codes)

    known = column[:rows].dropna()
    if column.name in train.times:
        moments = pd.to_datetime(column, format="ISO8601").dt
        yield from map(one_hot, [moments.hour, moments.dayofweek])
    elif column.name in train.ids or not pd.api.types.is_numeric_dtype(column):
        yield one_hot(column)
    elif known.nunique() < 2:
        return
    elif binned:
        # Quantiles of the distinct values keep the detail of a column that is mostly zeros.
        edges = np.union1d(np.quantile(known, QUANTILES), np.quantile(known.unique(), QUANTILES))
        yield one_hot(np.where(column.isna(), -1, np.searchsorted(edges, column)))
    else:
        scaled = ((column - known.mean()) / known.std()).fillna(0)
        yield sparse.csr_matrix(np.column_stack([scaled, column.isna()]))


def _write_vw(table: Table, path: Path) -> Path:
    text = io.BytesIO()
    dump_svmlight_file(table.X, 2 * table.y - 1, text)
    path.write_bytes(re.sub(rb"(?m)^(-?1) ", rb"\1 |f ", text.getvalue()))
    return path


def _search(splits: int, loss: Callable[..., float], **grid: Sequence[Any]) -> dict[str, Any]:
    loss = cache(loss)
    candidates = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    finalists = sorted(candidates, key=lambda settings: loss(0, **settings))[:FINALISTS]
    trials = [
        {"settings": settings, "losses": [loss(split, **settings) for split in range(splits)]}
        for settings in finalists
    ]
    return min(trials, key=lambda trial: sum(trial["losses"]))
