"""Logistic regression for click logs larger than memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastlogreg.errors import DataError, FastlogregError, OptionError, TrainingError

if TYPE_CHECKING:
    from fastlogreg.estimators import LinearRegression, LogisticRegression, load, tune

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "FastlogregError",
    "LinearRegression",
    "LogisticRegression",
    "OptionError",
    "TrainingError",
    "load",
    "tune",
]


def __getattr__(name: str) -> Any:
    # Lazy, so that the command line never pays for importing scikit-learn.
    if name in __all__:
        return getattr(import_module("fastlogreg.estimators"), name)
    raise AttributeError(f"module 'fastlogreg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
