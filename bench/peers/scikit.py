"""scikit-learn: ``FeatureHasher`` with ``SGDClassifier``, and its fastest converging solver.

As a script it streams a CSV file through pandas, with the arguments of `datatable_ftrl`.
"""

import pickle
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import log_loss

from bench.files import tokens

Matrix = np.ndarray | sparse.csr_matrix
CHUNK_ROWS = 50_000
RATES = {"sparse": 0.006, "dense": 0.0001}  # the best that we tried on 1M rows
SAME_OBJECTIVE = 1e-4  # the relative gap to the optimum within which a fit counts as converged

warnings.simplefilter("ignore", ConvergenceWarning)


def hashed(frame: pd.DataFrame, bits: int = 22) -> sparse.csr_matrix:
    """A click log's features, one-hot and hashed, with the same bins as Vowpal Wabbit gets."""
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    rows = zip(*(column.to_pylist() for column in tokens(table)), strict=True)
    hasher = FeatureHasher(2**bits, input_type="string", alternate_sign=False)
    return hasher.transform(filter(None, row) for row in rows)


def sgd(rate: float = RATES["sparse"], **penalty: Any) -> SGDClassifier:
    """One epoch in order, at a constant rate."""
    settings = {"learning_rate": "constant", "eta0": rate, "alpha": 1e-6} | penalty
    return SGDClassifier("log_loss", max_iter=1, tol=None, shuffle=False, **settings)


def objective(model: Any, X: Matrix, y: np.ndarray) -> float:
    """What a fit with ``C=1`` minimises, for each row."""
    margins = (2 * y - 1) * model.decision_function(X)
    return float(np.logaddexp(0, -margins).sum() + np.square(model.coef_).sum() / 2) / len(y)


def fastest_solver(X: Matrix, y: np.ndarray) -> dict[str, Any]:
    """The solver, and its loosest tolerance, that come close to the optimum soonest."""
    optimum = objective(LogisticRegression(solver="newton-cg", tol=1e-8).fit(X, y), X, y)
    solvers = [{"solver": name} for name in ("newton-cg", "lbfgs", "liblinear", "sag", "saga")]
    solvers.append(
        {"solver": "liblinear", "dual": True}
        if sparse.issparse(X)
        else {"solver": "newton-cholesky"}
    )
    best, least = {}, np.inf
    for solver in solvers:
        for tolerance in np.logspace(1, -8, 19).tolist():
            settings = solver | {"tol": tolerance, "max_iter": 1000, "random_state": 0}
            start = time.perf_counter()
            model = LogisticRegression(**settings).fit(X, y)
            if (seconds := time.perf_counter() - start) > least:
                break
            if objective(model, X, y) <= optimum * (1 + SAME_OBJECTIVE):
                best, least = settings, seconds
                break
    return best


def main(verb: str, data: str, label: str, model_file: str) -> None:
    texts = {name: "str" for name in pd.read_csv(data, nrows=0) if name.startswith("C")}
    chunks = pd.read_csv(data, dtype=texts, chunksize=CHUNK_ROWS)
    if verb == "train":
        model = sgd()
        for chunk in chunks:
            model.partial_fit(hashed(chunk), chunk[label], classes=[0, 1])
        Path(model_file).write_bytes(pickle.dumps(model))
    else:
        model, frame = pickle.loads(Path(model_file).read_bytes()), pd.concat(chunks)
        print(log_loss(frame[label], model.predict_proba(hashed(frame))))


if __name__ == "__main__":
    main(*sys.argv[1:])
