"""From the X, y and sample_weight of an estimator's method to what the jobs take."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d

from fastlogreg.errors import DataError, OptionError
from fastlogreg.features.data import Data
from fastlogreg.features.table_featurizer import TableFeaturizer
from fastlogreg.io.formats import is_table
from fastlogreg.io.frames import is_records
from fastlogreg.io.paths import is_paths
from fastlogreg.options import TABLE_OPTIONS
from fastlogreg.state.spec import ModelSpec

FEW_ROWS = 20


def source(estimator: Any, X: Any, spec: ModelSpec | None, y: Any = None) -> Any:
    """A table as it is; anything else as a checked matrix."""
    if spec and isinstance(spec.featurizer, TableFeaturizer):
        return X
    is_frame = isinstance(X, pd.DataFrame)
    if is_table(X) and not (is_frame and (spec or _is_wrapped_matrix(estimator, X, y))):
        return X
    matrix = check_array(
        X, accept_sparse="csr", ensure_all_finite=False, estimator=estimator, input_name="X"
    )
    if spec and matrix.shape[1] != spec.featurizer.n_inputs:
        raise DataError(
            f"X has {matrix.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{spec.featurizer.n_inputs} features as input"
        )
    return matrix


def _is_wrapped_matrix(estimator: Any, frame: pd.DataFrame, y: Any) -> bool:
    """Finite floats with no column names are an array in a frame, as scikit-learn has it too.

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


def _is_name(y: Any) -> bool:
    return isinstance(y, str | int | np.integer)


def data(estimator: Any, X: Any, y: Any, sample_weight: Any, spec: ModelSpec | None) -> Data:
    """The three arguments, checked, as one input."""
    X = source(estimator, X, spec, y)
    if y is None and not (spec and spec.featurizer.label):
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


def _weights(sample_weight: Any) -> np.ndarray:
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


def held_out(estimator: Any, validation: Any, training: Data) -> Data | None:
    """The `validation` argument as an input like the training data."""
    if validation is None:
        return None
    if _is_pair(validation, training.y):
        X, y, weights = (*validation, None)[:3]
    else:
        X = validation
        y = training.label_column
        weights = None
    if not is_table(training.source):
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False)
        if X.shape[1] != training.source.shape[1]:
            raise DataError(
                f"validation has {X.shape[1]} features, but X has {training.source.shape[1]}"
            )
    return Data(X) if y is None else data(estimator, X, y, weights, None)


def _is_pair(validation: Any, label: Any) -> bool:
    """Whether it is like `X` and `y`, perhaps with weights, rather than one table."""
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        return False
    if is_records(validation):
        return False
    # Two paths are two files, unless the second is the label's name.
    return not is_paths(validation) or validation[1] == label
