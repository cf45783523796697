"""The header is found below a long preamble, and the rule under it is no row."""

import pytest

from fastlogreg.errors import DataError

NAMES = ["event", "site", "n", "click"]
ROWS = [[["view", "click"][n % 2], f"s{n % 7}", str(n), str(n % 3 % 2)] for n in range(80)]


def lines(rows, form="{}", separator=","):
    return "".join(form.format(separator.join(row)) + "\n" for row in rows)


@pytest.mark.parametrize("count", [1, 35, 400])
@pytest.mark.parametrize("rows", [3, 80])
@pytest.mark.parametrize(
    "line",
    [
        "Setting {},value",
        "# note {}: a, b; c",
        "Title {},,,",
        "Sort by,click",
        '"Best {}',
        "a,b,c,{}",
    ],
)
def test_a_preamble_of_any_shape(read, count, rows, line):
    preamble = "".join(line.format(n) + "\n" for n in range(count))
    table = [NAMES, *ROWS[:rows]]
    assert read((preamble + lines(table)).encode(), expected=["click"]) == table


def test_a_long_preamble_is_found_without_names(read):
    assert read(("Setting,value\n" * 100 + lines([NAMES, *ROWS])).encode()) == [NAMES, *ROWS]


def test_a_table_above_a_wider_one_is_no_preamble(read):
    data = lines([NAMES[2:], *(row[2:] for row in ROWS), NAMES, *ROWS])
    with pytest.raises(DataError, match="expected 2 fields but found 4"):
        read(data.encode(), expected=["click"])


@pytest.mark.parametrize("rule", ["-----,----,-,-----", "=" * 30, "---- ---- ----"])
def test_a_rule_under_each_header(read_every_way, rule):
    part = lines([NAMES]) + f"{rule}\n" + lines(ROWS)
    assert read_every_way(2 * part.encode(), ["click"]) == [NAMES, *ROWS, *ROWS]


def test_a_rule_under_short_names_but_not_a_row_of_dashes(read):
    assert read(b"id,x\n--,-\n1,2\n") == [["id", "x"], ["1", "2"]]
    assert read(b"id,site\n-,-\n1,2\n", header=True)[1] == ["-", "-"]


BORDER = "+------+---+\n"


@pytest.mark.parametrize(
    "text",
    [
        lines([NAMES], " {}", " | ") + "---+---\n" + lines(ROWS, " {}", " | ") + "(80 rows)\n\n",
        BORDER + lines([NAMES], "| {} |", " | ") + BORDER + lines(ROWS, "| {} |", " | ") + BORDER,
    ],
    ids=["psql", "mysql"],
)
def test_a_database_shells_table(read_every_way, text):
    found = read_every_way(text.encode(), ["click"])
    assert [[cell.strip() for cell in row[-4:]] for row in found] == [NAMES, *ROWS]
