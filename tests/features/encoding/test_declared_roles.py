import numpy as np
import pandas as pd
import pytest

from fastlogreg import DataError, LogisticRegression, OptionError
from tests.helpers import FIXED

NAMES = ["e1", "E2", "e[3]", "event", "u1", "u2", "x*", "xy"]


def spec_of(**options):
    frame = pd.DataFrame(np.random.default_rng(0).integers(5, size=(200, 8)), columns=NAMES)
    model = LogisticRegression(**FIXED, **options).fit(frame.assign(event=frame.event % 2), "event")
    return model.model_.spec.featurizer.feature_spec


def having(role, **options):
    return [column.name for column in spec_of(**options).columns if column.role == role]


def test_a_pattern_matches_any_case_but_never_the_label():
    assert having("numeric", numeric="e*") == ["e1", "E2", "e[3]"]
    assert having("text", categorical=["[eu]?"]) == ["e1", "E2", "u1", "u2"]
    assert spec_of(ignore="[eu]*").names == ["x*", "xy"]


def test_a_real_name_wins():
    assert having("numeric", numeric=["x*", "e[3]"]) == ["e[3]", "x*"]
    assert having("numeric", numeric="e*", ignore="e1", categorical="e2") == ["e[3]"]


def test_patterns_in_crosses():
    assert spec_of(crosses="e?:u1").crosses == [["e1", "u1"], ["E2", "u1"]]
    assert spec_of(crosses="u*:u?").crosses == [["u1", "u2"]]


def test_a_pattern_that_matches_nothing_or_conflicts_is_an_error():
    with pytest.raises(DataError, match=r"no column matches 'z\*'"):
        spec_of(numeric="z*")
    with pytest.raises(OptionError, match="'e1' is named by both"):
        spec_of(numeric="e*", categorical="*1")
