"""The tables that accuracy is measured on, and their splits.

for train, test in load("adult").splits():
    model.fit(train.X, train.y)
"""

import gzip
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from bench.files import LABEL
from bench.measure import ROOT
from bench.synthetic import Log

FOLDER = ROOT.parent / "shared" / "data" / "tables"
SPLITS = 5
TEST_SHARE = 0.2
SYNTHETIC_ROWS = 100_000


@dataclass(frozen=True)
class Table:
    """Features as pandas reads them, or a sparse matrix, with labels of 0 and 1."""

    X: pd.DataFrame | sparse.csr_matrix
    y: np.ndarray
    ids: tuple[str, ...] = ()  # integer columns that are really ids; only the peers are told
    times: tuple[str, ...] = ()  # likewise, columns of timestamps
    test: "Table | None" = None  # further rows, if the table comes split

    def splits(self) -> Iterator[tuple["Table", "Table"]]:
        """Training and test parts: the one pair that the table comes with, or else random ones."""
        return iter([(self, self.test)]) if self.test else self.random_splits()

    def random_splits(self) -> Iterator[tuple["Table", "Table"]]:
        """Training and test parts, drawn at random with each keeping the file's row order."""
        rows = len(self.y)
        for seed in range(SPLITS):
            held_out = np.random.default_rng(seed).permutation(rows) < rows * TEST_SHARE
            yield self._take(~held_out), self._take(held_out)

    def _take(self, mask: np.ndarray) -> "Table":
        X = self.X[mask] if sparse.issparse(self.X) else self.X[mask].reset_index(drop=True)
        return replace(self, X=X, y=self.y[mask], test=None)


def _delimited(
    path: Path,
    label: str,
    positive: object = 1,
    ids: tuple[str, ...] = (),
    times: tuple[str, ...] = (),
    **dialect: Any,
) -> Table:
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""], **dialect).rename(columns=str)
    labels = frame.pop(label) == positive
    return Table(frame.reset_index(drop=True), labels.to_numpy(np.int64), ids, times)


def _libsvm(path: Path) -> Table:
    text = gzip.decompress(path.read_bytes()).decode("utf-8-sig")
    X, y = load_svmlight_file(io.BytesIO(text.encode()))
    return Table(sparse.csr_matrix((X.data, X.indices, X.indptr)), (y > 0).astype(np.int64))


def _amazon(path: Path) -> Table:
    table = _delimited(path, "ACTION")
    return replace(table, ids=tuple(table.X))


def _with_test_file(path: Path) -> Table:
    test = path.with_name(path.name.replace("-train", "-test"))
    return replace(_delimited(path, "label"), test=_delimited(test, "label"))


_uci = partial(_delimited, header=None, skipinitialspace=True)
_bandit = partial(_delimited, label="click", ids=("item_id",), times=("timestamp",), index_col=0)

FILES: dict[str, tuple[str, Callable[[Path], Table]]] = {
    "amazon-access": ("amazon-access.csv.gz", _amazon),
    "adult": ("adult.data.gz", partial(_uci, label="14", positive=">50K")),
    "adult-test": ("adult.test.gz", partial(_uci, label="14", positive=">50K.", skiprows=1)),
    "bank-full": ("bank-full.csv.gz", partial(_delimited, label="y", positive="yes", sep=";")),
    "census-income": (
        "census-income.test.gz",
        partial(_uci, label="41", positive="50000+.", ids=("2", "3")),
    ),
    "a9a": ("a9a.libsvm.gz", _libsvm),
    "ipinyou": ("ipinyou.libsvm.gz", _libsvm),
    "kuairand": ("kuairand-train.csv.gz", _with_test_file),
    "flights13": ("flights13-train.csv.gz", _with_test_file),
    "open-bandit-all": ("open-bandit-all.csv.gz", _bandit),
    "open-bandit-men": ("open-bandit-men.csv.gz", _bandit),
    "iris": ("iris.csv", partial(_uci, label="4", positive="Iris-virginica")),
    "police": ("police.txt", partial(_delimited, label="Police", sep=r"\s+")),
}


def available() -> list[str]:
    """The names that `load` takes here: the synthetic log, and each real table that is present."""
    return ["synthetic", *(name for name, (file, _) in FILES.items() if (FOLDER / file).exists())]


def load(name: str) -> Table:
    if name == "synthetic":
        frame = Log(SYNTHETIC_ROWS).table().to_pandas()
        return Table(frame.drop(columns=LABEL), frame[LABEL].to_numpy())
    file, read = FILES[name]
    return read(FOLDER / file)
