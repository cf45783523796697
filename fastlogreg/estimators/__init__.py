"""The scikit-learn estimators: a thin layer over the jobs."""

from fastlogreg.estimators.base import Estimator
from fastlogreg.estimators.regressions import LinearRegression, LogisticRegression, load, tune

__all__ = ["Estimator", "LinearRegression", "LogisticRegression", "load", "tune"]
