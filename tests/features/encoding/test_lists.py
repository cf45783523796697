import pytest

from fastlogreg import DataError, LogisticRegression
from tests.helpers import FIXED


def rows(members):
    lists = [["a"], ["b"], list(map(str, range(members))), ["c"]]
    return [{"tags": tags, "site": f"s{n}", "click": n % 2} for n, tags in enumerate(lists)]


def test_lists_and_their_crosses_count_towards_the_limit():
    model = LogisticRegression(**FIXED).fit(rows(64_999), "click")
    with pytest.raises(DataError, match="row 3: the 65,000 members of 'tags' make 65,001 features"):
        model.predict(rows(65_000))
    with pytest.raises(DataError, match="the limit is 65,000"):
        model.predict_proba_one(rows(65_000)[2])
    crossed = LogisticRegression(crosses="site:tags", **FIXED)
    with pytest.raises(DataError, match=r"row 3: .* make 80,001 features"):
        crossed.fit(rows(40_000), "click")
    with pytest.warns(UserWarning, match="1 "):
        assert crossed.set_params(on_bad_rows="skip").fit(rows(40_000), "click").info()["rows"] == 3


def test_a_huge_cell_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text(f"tags,click\na,0\n{'b|' * 2_000_000},1\n")
    with pytest.raises(DataError, match="line 3: the 2,000,000 members of 'tags'"):
        LogisticRegression(multi_valued={"tags": "|"}).fit(tmp_path / "a.csv", "click")
