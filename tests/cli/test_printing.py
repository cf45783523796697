import csv
import json

import pytest

from fastlogreg import LogisticRegression
from fastlogreg.cli.main import main
from fastlogreg.cli.printing import print_facts, print_json, print_table, shown, write_table

ESCAPES = "a\x1b[2J\x9b\u202e[bold]b"


@pytest.fixture
def awkward(tmp_path, monkeypatch):
    """A model and its data, in the current folder."""
    monkeypatch.chdir(tmp_path)
    rows = [["=1+1", 1], [ESCAPES, 0], ["@SUM(A1)", 1], ["plain", 0]] * 30
    with open("log.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["+site\x1b[1m", "click"], *rows])
    LogisticRegression().fit("log.csv", "click").save("m.model")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (True, "yes"),
        (1234567, "1,234,567"),
        (0.123456789, "0.123457"),
        (None, "-"),
        ({"a\n": [1, None]}, "a\\n=[1, -]"),
    ],
)
def test_values_as_shown(value, text):
    assert shown(value) == text


def test_a_table_lines_up_wide_and_combining_characters(capsys):
    values = [None, "ニュース", "e\N{COMBINING ACUTE ACCENT}"]
    print_table([{"site": value, "rows": 10**power} for power, value in enumerate(values)])
    print_table([])
    assert capsys.readouterr().out.splitlines() == [
        "site      rows",
        "-            1",
        "ニュース    10",
        "e\N{COMBINING ACUTE ACCENT}          100",
    ]


def test_facts_line_up(capsys):
    print_facts({"rows": 1000, "log_loss": 0.5})
    assert capsys.readouterr().out == "rows      1,000\nlog_loss  0.5\n"


def test_json_keeps_values_exact(capsys):
    print_json([ESCAPES, None])
    out = capsys.readouterr().out
    assert out.strip().isprintable()
    assert json.loads(out) == [ESCAPES, None]


@pytest.mark.parametrize(
    "command",
    [
        ["features", "m.model"],
        ["features", "m.model", "--by-column"],
        ["info", "m.model"],
        ["evaluate", "m.model", "log.csv", "--by", "+site\x1b[1m"],
    ],
)
def test_escape_codes_do_not_reach_the_terminal(command, awkward, capsys):
    assert main(command) == 0
    out, err = capsys.readouterr()
    assert "\\x1b[" in out
    assert (out + err).replace("\n", "").isprintable()


def test_a_feature_table_has_no_formulas(awkward):
    assert main(["features", "m.model", "-o", "table.csv"]) == 0
    with open("table.csv", newline="", encoding="utf-8") as file:
        rows = {row["value"]: row for row in csv.DictReader(file)}
    assert set(rows) == {"'=1+1", "'@SUM(A1)", "plain", ESCAPES}
    assert rows["plain"]["column"].startswith("'+site")
    assert float(rows["plain"]["weight"]) < 0


def test_formulas_cannot_hide_behind_a_blank_or_a_semicolon(tmp_path):
    values = [" =1", "\t-1", "a;=1", "caf\udce9", -1.5]
    write_table([{"v": value} for value in values], ["v"], tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert lines == ['"v"', '"\' =1"', '"\'\t-1"', '"a;=1"', '"caf\\udce9"', "-1.5"]
