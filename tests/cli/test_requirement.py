import json

import pytest

from fastlogreg import LogisticRegression
from fastlogreg.cli.main import main


@pytest.fixture(scope="module")
def folder(clicks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    LogisticRegression(bits=12).fit(clicks(), "click").save(folder / "good")
    LogisticRegression(bits=12, ignore="site,price").fit(clicks(), "click").save(folder / "poor")
    clicks(seed=1).assign(day=7).to_csv(folder / "rows.csv", index=False)
    return folder


@pytest.mark.parametrize(
    ("arguments", "verdict", "statuses"),
    [
        ("poor good", "better", [0, 0, 0]),
        ("good good", "same", [0, 0, 3]),
        ("good poor", "worse", [0, 3, 3]),
        ("good poor --group day", "same", [0, 3, 3]),
    ],
)
def test_the_status_follows_the_verdict(folder, monkeypatch, capsys, arguments, verdict, statuses):
    monkeypatch.chdir(folder)
    for flag, status in zip(["", "--require no-worse", "--require better"], statuses, strict=True):
        assert main(f"compare {arguments} rows.csv --json {flag}".split()) == status
        printed = capsys.readouterr()
        assert json.loads(printed.out)["verdict"] == verdict
        assert ("is not met" in printed.err) == bool(status)


def test_a_pipe_is_read_once_and_printed_as_tables(folder, cli):
    arguments = folder / "good", folder / "poor", "-", "--by", "mobile", "--require", "better"
    done = cli("compare", *arguments, input=(folder / "rows.csv").read_text(), status=3)
    lines = [line.split() for line in done.stdout.splitlines()]
    assert ["verdict", "worse"] in lines and lines[-1][0] == "True"
    assert lines[-3] == ["value", "rows", "old", "new", "difference", "low", "high", "verdict"]
