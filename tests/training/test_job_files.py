import os

import pytest

from fastlogreg import DataError, LogisticRegression
from fastlogreg.cli.main import main

TRAIN = "train log.csv --label click --bits 16 --checkpoint-seconds 0"
RESUME = "train more.csv --resume mon --checkpoint-seconds 0"


@pytest.fixture
def files(clicks, tmp_path, monkeypatch):
    """Makes some files in the working folder. Returns what reads them all."""
    monkeypatch.chdir(tmp_path)
    clicks().to_csv("log.csv", index=False)
    clicks(seed=1).to_csv("more.csv", index=False)
    model = LogisticRegression(bits=16, epochs=1).fit("log.csv", "click")
    for name in "mon", "kept.checkpoint":
        model.save(name)
    os.link("log.csv", "linked.checkpoint")
    (tmp_path / "notes").write_text("mine")
    return lambda: {path.name: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        (f"{TRAIN} -o a --checkpoint ./a", "both the checkpoint and the output"),
        (f"{TRAIN} -o a --checkpoint ./log.csv", "both an input and the checkpoint"),
        (f"{TRAIN} -o a --validation more.csv --checkpoint more.csv", "both an input and"),
        (f"{TRAIN} -o linked", "both an input and the checkpoint"),
        (f"{TRAIN} -o a --checkpoint notes", "notes is not a checkpoint"),
        (f"{TRAIN} -o kept", "kept.checkpoint is not a checkpoint"),
        (f"{RESUME} -o tue --checkpoint mon", "mon is not a checkpoint"),
        ("train log.csv more.csv --resume mon -o log.csv", "both an input and the output"),
    ],
)
def test_a_command_destroys_no_file(files, capsys, command, problem):
    before = files()
    assert main(command.split()) == 1 and problem in capsys.readouterr().err
    assert files() == before


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("checkpoint", ["./log.csv", "more.csv", "mon", "notes"])
def test_an_estimator_destroys_no_file(files, method, checkpoint):
    before, model = files(), LogisticRegression(checkpoint=checkpoint, checkpoint_seconds=0)
    with pytest.raises(DataError, match=r"both an input and the checkpoint|is not a checkpoint"):
        getattr(model, method)("l*.csv", "click", validation="more.csv")
    assert files() == before


@pytest.mark.parametrize(
    ("command", "target"),
    [
        ("predict mon log.csv", "log.csv"),
        ("predict mon log.csv", "mon"),
        ("evaluate mon log.csv", "log.csv"),
        ("info mon", "mon"),
        ("features mon", "mon"),
        (f"{RESUME} -o tue --json", "mon"),
    ],
)
def test_standard_output_is_not_added_to_an_input(files, capsys, monkeypatch, command, target):
    before = files()
    with open(target, "a") as stream, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", stream)
        assert main(command.split()) == 1
    assert f"{target} is both" in capsys.readouterr().err and files() == before


@pytest.mark.parametrize("checkpoint", ["empty", os.devnull])
def test_a_file_that_holds_nothing_may_take_a_checkpoint(files, tmp_path, checkpoint):
    (tmp_path / "empty").touch()
    assert main(f"{RESUME} -o tue --checkpoint {checkpoint}".split()) == 0
    assert os.path.exists(os.devnull)
