"""Measurements inside one process: frames, matrices and single rows.

Each takes ``ours``, and does the same work with fastlogreg if it is true, else with the peer.
"""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression as ScikitRegression
from sklearn.metrics import log_loss

from bench.files import LABEL, cached, cached_value
from bench.measure import Result, call, latencies, once_a_round
from bench.ours import default_model
from bench.peers import scikit, wabbit
from bench.synthetic import Log

TEST_ROWS = 20_000
STREAM_FRAME_ROWS = 1_000
DENSE_COLUMNS = 100


def _estimator(**options: Any) -> Any:
    from fastlogreg import LogisticRegression

    return LogisticRegression(**options)


@cache
def _frame(log: Log) -> pd.DataFrame:
    return log.table().to_pandas()


def _with_frame_loss(result: Result, model: Any, log: Log, ours: bool) -> Result:
    test = _frame(log.held_out(TEST_ROWS))
    chances = model.predict_proba(test if ours else scikit.hashed(test))
    return replace(result, loss=log_loss(test[LABEL], chances))


@once_a_round
def _fit_frame(log: Log, ours: bool) -> tuple[Result, Any]:
    frame = _frame(log)
    if ours:
        return call(partial(_estimator().fit, frame, LABEL))
    return call(lambda: scikit.sgd().fit(scikit.hashed(frame), frame[LABEL]))


def fit_frame(log: Log, ours: bool) -> Result:
    return _with_frame_loss(*_fit_frame(log, ours), log, ours)


def predict_frame(log: Log, ours: bool) -> Result:
    frame, (_, model) = _frame(log), _fit_frame(log, ours)
    result, _ = call(lambda: model.predict_proba(frame if ours else scikit.hashed(frame)))
    return _with_frame_loss(result, model, log, ours)


def partial_fit(log: Log, ours: bool) -> Result:
    """Learn the log as a stream of small frames."""
    whole, model = _frame(log), _estimator() if ours else scikit.sgd()
    frames = [whole[at : at + STREAM_FRAME_ROWS] for at in range(0, log.rows, STREAM_FRAME_ROWS)]

    def learn() -> None:
        for frame in frames:
            X, y = (frame, LABEL) if ours else (scikit.hashed(frame), frame[LABEL])
            model.partial_fit(X, y, classes=[0, 1])

    return _with_frame_loss(call(learn)[0], model, log, ours)


@cache
def _matrix(layout: str, log: Log, bits: int = 22) -> tuple[scikit.Matrix, np.ndarray]:
    """The hashed log if ``sparse``; if ``dense``, as many rows of correlated normal columns."""
    if layout == "dense":
        weights = np.random.default_rng(0).normal(0, 0.15, DENSE_COLUMNS)
        rng = np.random.default_rng(log.seed)
        X = rng.standard_normal((log.rows, DENSE_COLUMNS))
        X += 0.5 * rng.standard_normal((log.rows, 1))
        return X, (rng.random(log.rows) < expit(X @ weights - 1)).astype(np.int64)

    def write(path: Any) -> None:
        blocks = [scikit.hashed(table.to_pandas(), bits) for table in log.tables()]
        sparse.save_npz(path, sparse.vstack(blocks), compressed=False)

    X = sparse.load_npz(cached(f"{log.name}-{bits}bits.npz", write))
    return X, np.concatenate([table[LABEL] for table in log.tables()])


def one_epoch(log: Log, layout: str, penalty: str, ours: bool) -> Result:
    """One pass in order over a ready matrix, with ``l1`` or ``l2`` of 1; the best of three."""
    X, y = _matrix(layout, log)
    if ours:
        model = _estimator(epochs=1, shuffle=False, **{"l1": 0.0, "l2": 0.0, penalty: 1.0})
    else:
        model = scikit.sgd(scikit.RATES[layout], penalty=penalty, alpha=1 / log.rows)
    results = [call(partial(model.fit, X, y))[0] for _ in range(3)]
    result = min(results, key=lambda each: each.seconds)
    X, y = _matrix(layout, log.held_out(TEST_ROWS))
    return replace(result, loss=log_loss(y, model.predict_proba(X)))


def converge(log: Log, layout: str, ours: bool) -> Result:
    """Fit to the optimum with ``l2`` of 1. The loss reported is the objective for each row."""
    X, y = _matrix(layout, log, bits=18)
    if ours:
        model = _estimator(optimizer="lbfgs", l1=0.0, l2=1.0)
    else:
        search = partial(scikit.fastest_solver, X, y)
        model = ScikitRegression(**cached_value(f"{log.name}-{layout}-solver.json", search))
    result, _ = call(partial(model.fit, X, y))
    return replace(result, loss=scikit.objective(model, X, y))


@once_a_round
def _row_latencies(log: Log, ours: bool) -> tuple[np.ndarray, float]:
    if ours:
        import fastlogreg

        score = fastlogreg.load(default_model(log)).predict_proba_one
    else:
        score = wabbit.row_scorer(log)
    test = log.held_out(TEST_ROWS).table()
    rows = test.drop_columns(LABEL).to_pylist()
    latencies(score, rows[:1000])
    seconds, chances = latencies(score, rows)
    return seconds, log_loss(test[LABEL], chances)


def score_one(log: Log, percentile: float, ours: bool) -> Result:
    """That percentile of the time from a dict to its probability."""
    seconds, loss = _row_latencies(log, ours)
    return Result(float(np.percentile(seconds, percentile)), loss=loss)
