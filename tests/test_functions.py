import json
import os
import subprocess
import sys

import pytest

import fastlogreg
from fastlogreg.cli.main import main

SCRIPT = """
import fastlogreg, gc, os, sys
environment = dict(os.environ)
fastlogreg.train("old.csv", "click", "m", bits=12)
fastlogreg.predict("m", "new.csv", "scores.parquet", keep="site", fixed={"price": 1.5})
fastlogreg.evaluate("m", "new.csv", by="site", group="user")
fastlogreg.compare("m", "m", "new.csv")
assert not {"pandas", "sklearn"} & set(sys.modules)
assert gc.isenabled() and os.environ == environment
"""


@pytest.fixture(autouse=True)
def folder(clicks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["old.csv", "new.csv"]):
        clicks(600, seed).to_csv(name, index=False)


def test_each_returns_what_its_command_prints(capsys, tmp_path):
    def printed(command):
        assert main([*command.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out) | {"seconds": 0}

    calls = {
        "train old.csv --label click -o a --bits 12 --cross site:mobile": lambda: fastlogreg.train(
            tmp_path / "old.csv", "click", tmp_path / "A", bits=12, crosses="site:mobile"
        ),
        "train new.csv --resume a -o b": lambda: fastlogreg.train(
            ["new.csv"], output="B", resume="A", scheduler=None
        ),
        "predict b new.csv -o b.csv --keep site": lambda: fastlogreg.predict(
            "B", "new.csv", "B.csv", keep="site"
        ),
        "evaluate a new.csv --by mobile --by site --group user": lambda: fastlogreg.evaluate(
            "A", "new.csv", by=["mobile", "site"], group="user"
        ),
    }
    for command, call in calls.items():
        assert call() | {"seconds": 0} == printed(command)
    assert (tmp_path / "b.csv").read_text() == (tmp_path / "B.csv").read_text()
    with pytest.warns(UserWarning, match="the new model has learned new.csv"):
        result = fastlogreg.compare("A", "B", "new.csv", by="mobile")
    assert result | {"seconds": 0} == printed("compare a b new.csv --by mobile")
    assert len(result["warnings"]) == 1


def test_they_import_neither_pandas_nor_scikit_learn(request):
    env = os.environ | {"PYTHONPATH": str(request.config.rootpath)}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_misuse_is_named(clicks):
    with pytest.raises(TypeError, match="unexpected option 'bit'"):
        fastlogreg.train("old.csv", "click", "m", bit=12)
    with pytest.raises(fastlogreg.OptionError, match="--bits must be a whole number"):
        fastlogreg.train("old.csv", "click", "m", bits="many")
    with pytest.raises(fastlogreg.OptionError, match="loss must be logistic or squared"):
        fastlogreg.train("old.csv", "click", "m", loss="hinge")
    with pytest.raises(fastlogreg.OptionError, match="data must be paths"):
        fastlogreg.train(clicks(), "click", "m")
    with pytest.raises(fastlogreg.OptionError, match="where to save"):
        fastlogreg.train("old.csv", "click")
    with pytest.raises(fastlogreg.FastlogregError, match=r"old\.csv"):
        fastlogreg.train("old.csv", "click", "old.csv")
    assert sorted(os.listdir()) == ["new.csv", "old.csv"]
