from datetime import UTC, datetime

import pyarrow as pa
import pytest

from fastlogreg.features.cells import times
from fastlogreg.features.cells.columns import Column
from fastlogreg.features.cells.spelling import Spelling
from fastlogreg.features.cells.time_text import readings

COLUMN = Column("x", "time", spelling=Spelling())


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-26 15:29",
        "2026-3-26 3:29 pm",
        "2026.03.26 15:29:07,123",
        "2026-03-26 07:29:07.000 -0800",
        "2026-03-26 16:29:07 +0100 CET",
        "2026-03-26T16:29:07+01:00[Europe/Paris]",
        "2026-03-26 15:29:07 America/New_York",
        "2026-03-26-15.29.07.000000",
        "20260326T152907Z",
        "20260326 15:29:07",
        "20260326-15:29:07",
        "2026-03-26t15:29:07z",
        "26/03/2026 - 15:29",
        "3/26/26 3:29 P.M.",
        "26.3.2026, 15:29",
        "26-MAR-26 03.29.07.000000 PM",
        "26MAR2026:15:29:07",
        "Mar 26 2026  3:29PM",
        "Thursday, March 26th, 2026 3:29 PM",
        "Thu Mar 26 2026 20:59:07 GMT+0530 (India Standard Time)",
        "Thu Mar 26 15:29:07 +0000 2026",
        "15:29 26/03/2026",
        "2026年3月26日 15:29",
    ],
)
def test_usual_spellings(text):
    expected = datetime(2026, 3, 26, 15, 29, tzinfo=UTC).timestamp() // 60
    assert times.seconds_of_text(text, COLUMN) // 60 == expected
    assert times.seconds(pa.array([text]), COLUMN)[0] // 60 == expected


@pytest.mark.parametrize("text", ["0000-00-00", "2026-02-30 10:00", "31/31/2026", "1/2/26 25:00"])
def test_impossible_times(text):
    assert readings(text) == {}


@pytest.mark.parametrize(
    "text",
    ["noon", "10.0.0.1", "1.2.3", "2026-03", "123-45-6789", "555-123-4567", "v 2026", "12345"],
)
def test_other_text(text):
    assert readings(text) is None


def test_a_long_text_is_not_searched():
    assert readings(f"26 Mar{' ' * 100}2026") is None
