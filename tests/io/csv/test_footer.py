"""Totals, row counts and notes below a table are passed over; data that resembles them is not."""

import pytest

from fastlogreg import LogisticRegression
from fastlogreg.errors import DataError

ROWS = [
    [f"kw{n}", ["broad", "exact"][n % 2], str(900 + n * 37 % 100), str(n % 9)] for n in range(60)
]
REPORT = [["Keyword", "Match", "Impr.", "Clicks"], *ROWS]
SUMS = ",".join(str(sum(int(row[at]) for row in ROWS)) for at in (2, 3))
TEXT = "".join(",".join(row) + "\n" for row in REPORT)


@pytest.mark.parametrize(
    "footer",
    [
        f"Total,,{SUMS}\n",
        f"TOTAL,All,{SUMS}",
        f"Grand Total,,{SUMS}\n,,,\n\n",
        f",Total,{SUMS}\n",
        f"All,,{SUMS}\n",
        f"Gesamt,-,{SUMS}\n",
        f"Total,{SUMS}\n",
        'Total: Keywords, --,"276,030","14,111"\nTotal: Display,,"900,000",700\nTotal: X,x,0,0\n',
        f"Total - Search,broad,5,1\nTotal for the account,broad,{SUMS}\n",
        "Total: Filtered keywords,--,900,2\n",
        f'\n-----,-----,-----,-----\nTotal,,{SUMS}\n\n"Made on March 2, 2026"\n',
        "\n(60 rows affected)\n\nCompletion time: 2026-03-02T10:00:00\n",
        "(60 rows)\n",
        "60 rows selected.\n",
        "60 rows in set (0.01 sec)\n",
        "Total rows: 60,,,\n",
        "Row count,60\n",
        "```\n",
        "\x1a",
    ],
)
def test_a_footer_is_passed_over(read_every_way, footer):
    found = read_every_way((TEXT + footer).encode(), ["Clicks"])
    assert [row for row in found if any(row)] == REPORT


@pytest.mark.parametrize(
    "last",
    ["Total,broad,950,3", "total gym,exact,5000,90", "Total: Recall,broad,950,3", "kw,all,950,3",
     "Total,,950,3", "10 rows,broad,950,3"],
)  # fmt: skip
@pytest.mark.parametrize("footer", ["", f"Total,,{SUMS}\n"])
def test_a_value_that_happens_to_be_total_is_data(read_every_way, last, footer):
    if footer and last.startswith("Total:"):
        footer = "(61 rows)\n"
    found = read_every_way(f"{TEXT}{last}\n{footer}".encode(), ["Clicks"])
    assert found == [*REPORT, last.split(",")]


@pytest.mark.parametrize("label", ["", ",1"])
def test_an_id_that_counts_up_is_no_sum(read_every_way, label):
    rows = "".join(f"{n**4},b{n % 3}{label and f',{n % 2}'}\n" for n in range(99))
    data = f"id,brand{label and ',click'}\n{rows}{10**12},Total{label}\n"
    assert len(read_every_way(data.encode(), ["brand"])) == 101


def test_a_footers_words_inside_a_field_are_data(read_every_way):
    data = TEXT + 'kw,broad,5,"1\n\n(60 rows)\nx"\n'
    assert read_every_way(data.encode(), ["Clicks"])[-1][-1] == "1\n\n(60 rows)\nx"


@pytest.mark.parametrize("end", ["kw6", "(60 rows)\nkw,broad,5,1\n"])
def test_a_lone_field_that_is_no_footer_is_a_bad_row(read, end):
    with pytest.raises(DataError, match="line 62: expected 4 fields but found 1"):
        read((TEXT + end).encode(), 50)


def test_each_file_of_a_folder_has_its_footer_counted_and_neither_learned_nor_scored(tmp_path):
    for name, footer in [("clean", ""), ("report", f"Total,,{SUMS}\n(60 rows)\nBy Ann\n")]:
        (tmp_path / name).mkdir()
        for day in "12":
            text = TEXT.replace("\n", "\n---,---,---,---\n", bool(footer))
            (tmp_path / name / day).write_text(text + footer)
    clean, model = (
        LogisticRegression(bits=10, epochs=1, impressions_column="Impr.").fit(path, "Clicks")
        for path in (tmp_path / "clean", tmp_path / "report")
    )
    assert model.info()["passed_over"] == {"rule": 2, "total row": 2, "row count": 2, "note": 2}
    scores = clean.predict_proba(tmp_path / "clean")
    assert model.predict_proba(tmp_path / "report").tolist() == scores.tolist()
