import pytest

from fastlogreg import LogisticRegression
from fastlogreg.io import chunk
from fastlogreg.io.csv import reader as csv_reader
from fastlogreg.persistence import model_file
from tests.helpers import same

pytestmark = pytest.mark.usefixtures("crossed_are_short")


def crossed(**options):
    return LogisticRegression(crosses="all", bits=16, **options)


def test_a_short_table_gets_epochs_and_the_same_bits_from_any_source(clicks, tmp_path, monkeypatch):
    frame = clicks(3000)
    frame.to_csv(tmp_path / "log.csv", index=False)
    frame.to_parquet(tmp_path / "log.parquet", row_group_size=700)
    expected = crossed(n_jobs=1).fit(frame, "click")
    assert expected.choices_["epochs"] > 1 and expected.choices_["shuffle"]
    for name in "log.csv", "log.parquet":
        files = set()
        for threads, size in (1, 1 << 22), (2, 20_000), (4, 3001):
            monkeypatch.setattr(csv_reader, "BLOCK_BYTES", size)
            monkeypatch.setattr(chunk, "CHUNK_CELLS", size)
            model = crossed(n_jobs=threads).fit(tmp_path / name, "click")
            files.add(model_file.to_bytes(model.model_))
        assert len(files) == 1 and same(model, expected)


@pytest.mark.parametrize(
    ("method", "rows", "options"),
    [
        ("partial_fit", 3000, {}),
        ("fit", 3000, {"learning_rate": 0.1}),
        ("fit", 3000, {"shuffle": False}),
        ("fit", 3000, {"l2": 1}),
        ("fit", 3000, {"optimizer": "sgd"}),
        ("fit", 6000, {}),
    ],
)
def test_other_crossed_tables_get_one_pass_in_order(clicks, method, rows, options):
    model = getattr(crossed(**options), method)(clicks(rows), "click")
    assert (model.choices_["epochs"], model.choices_["shuffle"]) == (1, False)
