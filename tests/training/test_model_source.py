import gc
import os
import weakref

import pytest

import fastlogreg
from fastlogreg import LogisticRegression
from fastlogreg.cli.main import main
from fastlogreg.persistence import model_file
from fastlogreg.training.checkpoints import Checkpointer
from tests.helpers import same


def train(day, *options, resume="m", output="m"):
    arguments = [f"{day}.csv", "--resume", resume, "-o", output, "--checkpoint-seconds", "0"]
    return main(["train", *arguments, *options])


def learned(path="m"):
    return [entry["name"] for entry in fastlogreg.load(path).info()["files"]]


@pytest.fixture(autouse=True)
def _days(clicks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, day in enumerate(["mon", "tue", "wed"]):
        clicks(6000, seed).to_csv(f"{day}.csv", index=False)
    clicks(6000, 3).assign(click=0).to_csv("bad.csv", index=False)
    LogisticRegression(bits=16, epochs=1).fit("mon.csv", "click").save("m")


@pytest.fixture
def meanwhile(monkeypatch):
    """Calls a function once, when the next run has saved so many rows in a checkpoint."""
    save_if_due, events = Checkpointer.save_if_due, []

    def save_and_call(self, progress):
        save_if_due(self, progress)
        if events and progress.rows > events[-1][1]:
            events.pop()[0]()

    monkeypatch.setattr(Checkpointer, "save_if_due", save_and_call)
    return lambda event, rows=3000: events.append((event, rows))


def kill():
    raise KeyboardInterrupt


def test_the_second_of_two_overlapping_runs_fails(meanwhile, capsys):
    meanwhile(lambda: train("wed"))
    assert train("tue", output="./m") == 1
    assert "m changed since it was loaded" in capsys.readouterr().err
    assert learned() == ["mon.csv", "wed.csv"]
    assert train("tue") == 0 and learned() == ["mon.csv", "wed.csv", "tue.csv"]
    assert not os.path.exists("m.checkpoint")


def test_a_run_removes_only_a_checkpoint_that_it_wrote_or_resumed(meanwhile):
    meanwhile(kill)
    assert train("tue") == 130
    assert train("wed", "--checkpoint-seconds=99", "--checkpoint=m.checkpoint", output="b") == 0
    assert train("tue", "--checkpoint-seconds=99", resume="m.checkpoint") == 0
    assert learned() == ["mon.csv", "tue.csv"] and not os.path.exists("m.checkpoint")


def test_a_checkpoint_does_not_undo_a_later_run(meanwhile, capsys):
    meanwhile(kill)
    assert (train("tue"), train("wed", "--checkpoint-seconds=99")) == (130, 0)
    assert train("tue", resume="m.checkpoint") == 1
    assert "m changed since the run in m.checkpoint loaded it" in capsys.readouterr().err
    assert learned() == ["mon.csv", "wed.csv"]
    assert train("tue", resume="m.checkpoint", output="b") == 0
    assert learned("b") == ["mon.csv", "tue.csv"]


def test_a_checkpoint_does_not_undo_an_overlapping_run(meanwhile, capsys):
    meanwhile(kill, rows=1000)
    assert train("tue") == 130
    meanwhile(lambda: train("wed"))
    assert train("tue", resume="m.checkpoint") == 1
    assert "m changed since it was loaded" in capsys.readouterr().err


def test_a_checkpoint_is_judged_against_the_model_that_its_run_started_from(meanwhile, capsys):
    meanwhile(kill)
    assert train("bad") == 130 and train("bad") == 1
    verdict = capsys.readouterr().err.splitlines()[-1]
    meanwhile(kill)
    assert train("bad") == 130 and train("bad", resume="m.checkpoint") == 1
    assert capsys.readouterr().err.splitlines()[-1] == verdict and learned() == ["mon.csv"]


def test_a_run_lets_go_of_the_loaded_file(meanwhile, monkeypatch):
    verified_parts, files, held = model_file._verified_parts, [], []

    def spy(*arguments):
        parts = verified_parts(*arguments)
        files.append(weakref.ref(parts[-1].base))
        return parts

    monkeypatch.setattr(model_file, "_verified_parts", spy)
    meanwhile(lambda: (gc.collect(), held.extend(file() is not None for file in files)))
    assert train("tue") == 0 and held == [False]


def test_a_checkpoint_in_a_store_is_resumed_and_removed(meanwhile, bucket):
    fastlogreg.load("m").save(url := f"{bucket.url}/m")
    meanwhile(kill)
    assert train("tue", resume=url, output=url) == 130
    assert train("tue", resume=f"{url}.checkpoint", output=url) == 0
    assert learned(url) == ["mon.csv", "tue.csv"] and bucket.files() == ["m"]


@pytest.mark.parametrize("flags", [[], ["--add-column", "b*"], ["--add-column", "bid"]])
def test_an_interrupted_change_finishes_as_an_unbroken_one(meanwhile, clicks, capsys, flags):
    day = clicks(6000, 4).assign(bid=lambda day: day.price.round() / 7).drop(columns="site")
    day.to_csv("thu.csv", index=False)
    others = ["--drop-column", "site", "--add-cross", "mobile:visits", "--l2", "2", "--change"]
    assert train("thu", "--add-column", "bid", *others, output="whole") == 0
    meanwhile(kill)
    assert train("thu", "--add-column", "bid", *others) == 130
    assert not fastlogreg.load("m").info()["changes"]
    assert train("thu", "--drop-column", "user", resume="m.checkpoint") == 2
    assert "finish it first" in capsys.readouterr().err
    assert train("thu", *flags, *others * bool(flags), resume="m.checkpoint") == 0
    assert "warning" not in capsys.readouterr().err
    whole, finished = fastlogreg.load("whole"), fastlogreg.load("m")
    assert same(finished, whole) and len(finished.info()["changes"]) == 4
    assert finished.column_importance().equals(whole.column_importance())


def test_the_guard_judges_a_changing_run_too(meanwhile, capsys):
    meanwhile(kill)
    assert train("bad", "--drop-column", "price") == 130
    assert train("bad", resume="m.checkpoint") == train("bad", "--drop-column", "price") == 1
    assert capsys.readouterr().err.count("are their labels broken?") == 2
    assert not fastlogreg.load("m").info()["changes"]
