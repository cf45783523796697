import pytest

from fastlogreg import LogisticRegression


@pytest.fixture(scope="module")
def model(clicks):
    return LogisticRegression().fit(clicks(), "click")
