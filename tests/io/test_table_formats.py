import pytest

from fastlogreg.errors import DataError
from fastlogreg.io.paths import find_files

MARKERS = {
    "Delta Lake": "_delta_log/00000000000000000000.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/00001-5f0c.metadata.json",
}


@pytest.fixture(params=["disk", "s3"])
def lake(request, tmp_path):
    """Makes files with the given names, and returns their folder."""
    bucket = request.getfixturevalue("bucket") if request.param == "s3" else None

    def make(*names):
        for name in names:
            if bucket:
                bucket.put(name, "x")
            else:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text("x")
        return bucket.url if bucket else tmp_path

    return make


@pytest.mark.parametrize("kind", MARKERS)
def test_a_table_is_refused_however_it_is_reached(lake, kind):
    root = lake(f"t/{MARKERS[kind]}", "t/data/day=1/a.parquet", "plain/a.parquet")
    for pattern in "", "t*", "t/data/day=1/", "t/data/*/*.parquet", "**/*.parquet":
        with pytest.raises(DataError, match=f"/t is an? {kind} table"):
            find_files(f"{root}/{pattern}")
    for pattern in "plain", "p*/*.parquet", "t/data/day=1/a.parquet":
        assert len(find_files(f"{root}/{pattern}")) == 1


def test_other_metadata_marks_no_table(lake):
    root = lake("metadata/clicks.metadata.json", "data/a.csv")
    assert len(find_files(f"{root}/data")) == 1


def test_a_link_into_a_table_is_refused(tmp_path):
    for folder in "t/_delta_log", "t/day=1":
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "t/day=1/a").touch()
    (tmp_path / "today").symlink_to(tmp_path / "t/day=1")
    with pytest.raises(DataError, match="Delta Lake"):
        find_files(tmp_path / "today")
