"""Logistic regression for click logs larger than memory."""

from importlib import import_module
from typing import TYPE_CHECKING

from fastlogreg.errors import DataError, FastlogregError, OptionError, TrainingError

if TYPE_CHECKING:
    from fastlogreg.estimators import LinearRegression, LogisticRegression, load, tune
    from fastlogreg.functions import compare, evaluate, predict, train

__version__ = "0.2.0"
__all__ = [
    "DataError",
    "FastlogregError",
    "LinearRegression",
    "LogisticRegression",
    "OptionError",
    "TrainingError",
    "compare",
    "evaluate",
    "load",
    "predict",
    "train",
    "tune",
]


def __getattr__(name: str) -> object:
    # Lazy, so that commands and scripts never pay for importing scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module 'fastlogreg' has no attribute {name!r}")
    is_command = name in ("compare", "evaluate", "predict", "train")
    return getattr(import_module(f"fastlogreg.{'functions' if is_command else 'estimators'}"), name)


def __dir__() -> list[str]:
    return __all__
