"""From the X, y and sample_weight of an estimator's method to what the jobs take."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.utils import check_array, column_or_1d

from fastlogreg.errors import DataError, OptionError
from fastlogreg.estimators.fitted import Fitted
from fastlogreg.features.batches.data import Data, Source
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.io.formats import is_table
from fastlogreg.io.frames import is_records
from fastlogreg.io.paths import is_paths
from fastlogreg.options import TABLE_OPTIONS, RunOptions
from fastlogreg.scoring.fixed_columns import check_fixed, with_fixed
from fastlogreg.state.spec import ModelSpec

FEW_ROWS = 20

Target = str | ArrayLike | None  # a column's name, or the labels


def source(estimator: Fitted, X: Source, spec: ModelSpec | None, y: object = None) -> Source:
    """A table as it is, and an array that holds text as a table; anything else as a matrix."""
    if spec and isinstance(spec.featurizer, TableFeaturizer):
        return _as_fitted_table(estimator, X)
    if not spec and _holds_text(X):
        return pd.DataFrame(X).infer_objects()
    is_frame = isinstance(X, pd.DataFrame)
    if is_table(X) and not (is_frame and (spec or _is_wrapped_matrix(estimator, X, y))):
        return X
    matrix = check_array(
        X, accept_sparse="csr", ensure_all_finite=False, estimator=estimator, input_name="X"
    )
    if spec:
        _check_width(estimator, matrix.shape[1], spec.featurizer.n_inputs)
    return matrix


def _holds_text(X: object) -> bool:
    """Whether this is an array or list of rows with text in it, as a `ColumnTransformer` gives."""
    if isinstance(X, list) and X and isinstance(X[0], list | tuple):
        X = np.array(X, object)
    if not isinstance(X, np.ndarray) or X.ndim != 2:
        return False
    return X.dtype.kind in "US" or (X.dtype == object and any(isinstance(x, str) for x in X.flat))


def _as_fitted_table(estimator: Fitted, X: Source) -> Source:
    """An array as a frame with `fit`'s columns. If those had names, it must hold text."""
    names = getattr(estimator, "feature_names_in_", None)
    is_numbered = all(name.isdigit() for name in estimator._input_columns())
    is_array = isinstance(X, np.ndarray) and X.ndim == 2
    if not ((is_array and is_numbered) or ((is_numbered or names is not None) and _holds_text(X))):
        return X
    frame = pd.DataFrame(X).infer_objects()
    _check_width(estimator, frame.shape[1], estimator.n_features_in_)
    return frame if names is None else frame.set_axis(names, axis=1)


def _check_width(estimator: Fitted, width: int, expected: int) -> None:
    if width != expected:
        raise DataError(
            f"X has {width} features, but {type(estimator).__name__} is expecting "
            f"{expected} features as input"
        )


def row(estimator: Fitted, given: Source, fixed: Mapping[str, object] | None) -> Mapping[Any, Any]:
    """A dict, a series, or a table of one row, as a dict with the fixed values in it."""
    if isinstance(given, np.ndarray):
        given = _as_fitted_table(estimator, np.atleast_2d(given))
    if hasattr(given, "shape") and len(given.shape) == 2:
        if given.shape[0] != 1:
            raise DataError(f"expected one row, but the table has {given.shape[0]:,}")
        is_arrow = hasattr(given, "__arrow_c_stream__") and not isinstance(given, pd.DataFrame)
        [given] = (
            pa.table(given).to_pylist() if is_arrow else pd.DataFrame(given).to_dict("records")
        )
    if not hasattr(given, "keys"):
        raise DataError("a row is a dict, a series, or a data frame of one row")
    if not (fixed := estimator.fixed if fixed is None else fixed):
        return given
    run = RunOptions.of({"fixed": fixed})
    check_fixed([estimator.model_], run)
    return with_fixed(dict(given), run.fixed or {})


def _is_wrapped_matrix(estimator: Fitted, frame: pd.DataFrame, y: object) -> bool:
    """Whether a frame is only an array, as scikit-learn has it: finite floats with no names.

    So are whole numbers, if there are too few rows to learn anything of them as ids.
    """
    if not isinstance(frame.columns, pd.RangeIndex) or _is_name(y):
        return False
    if any(getattr(estimator, option) for option in TABLE_OPTIONS):
        return False
    kinds = "fiu" if len(frame) < FEW_ROWS else "f"
    if any(dtype.kind not in kinds for dtype in frame.dtypes):
        return False
    return bool(np.isfinite(frame).all(axis=None))


def _is_name(y: object) -> bool:
    return isinstance(y, str | int | np.integer)


def data(
    estimator: Fitted, X: Source, y: Target, sample_weight: ArrayLike | None, spec: ModelSpec | None
) -> Data:
    """The three arguments, checked, as one input."""
    X = source(estimator, X, spec, y)
    if y is None and not (is_paths(X) or (spec and spec.featurizer.label)):
        raise OptionError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None; "
            "name the label column, or pass the labels"
        )
    weights = None if sample_weight is None else _weights(sample_weight)
    if y is None or _is_name(y):
        return Data(X, y if y is None else str(y), weights)
    name = y.columns[0] if isinstance(y, pd.DataFrame) else getattr(y, "name", None)
    labels = np.asarray(y)
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if labels.dtype.kind == "c":
        raise DataError("Complex data not supported")
    return Data(X, labels, weights, None if name in (None, "") else str(name))


def _weights(sample_weight: ArrayLike) -> np.ndarray:
    weights = np.array(np.asarray(sample_weight), np.float64, order="C")
    if weights.ndim != 1:
        raise DataError("sample_weight must have one number for each row")
    bad = ~(np.isfinite(weights) & (weights >= 0))
    if bad.any():
        row = int(bad.argmax())
        raise DataError(
            f"sample_weight of row {row + 1} is {weights[row]}; it cannot be negative or missing"
        )
    return weights


def held_out(estimator: Fitted, validation: Source, training: Data) -> Data | None:
    """The `validation` argument as an input like the training data."""
    if validation is None:
        return None
    if _is_pair(validation, training.y):
        X, y, weights = (*validation, None)[:3]
    else:
        X, y, weights = validation, training.label_column, None
    if _holds_text(X):
        X = pd.DataFrame(X).infer_objects()
    elif not is_table(training.source) and not is_paths(X):
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False)
        if X.shape[1] != training.source.shape[1]:
            raise DataError(
                f"validation has {X.shape[1]} features, but X has {training.source.shape[1]}"
            )
    return Data(X) if y is None else data(estimator, X, y, weights, None)


def _is_pair(validation: Source, label: object) -> bool:
    """Whether it is like `X` and `y`, perhaps with weights, rather than one table."""
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        return False
    if is_records(validation):
        return False
    # Two paths are two files, unless the second is the label's name.
    return not is_paths(validation) or validation[1] == label
