import warnings

import numpy as np
import pandas as pd
import pytest

from bench.synthetic import Log
from fastlogreg import LinearRegression, LogisticRegression
from fastlogreg.cli.main import main
from fastlogreg.io.csv import reader as csv_reader

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def sampled(frame, rate=0.1):
    return frame[(frame.click == 1) | (np.random.default_rng(0).random(len(frame)) < rate)]


def dead(frame, start, stop=1.0):
    at = np.arange(len(frame)) / len(frame)
    return frame.assign(click=frame.click.mask((start <= at) & (at < stop), 0))


def shuffled_labels(frame):
    return frame.assign(click=frame.click.to_numpy()[::-1])


@pytest.fixture
def resume(clicks, tmp_path, capsys):
    """Resumes a good model on some frames. Returns the exit status and the messages."""
    model = tmp_path / "m"
    LogisticRegression(bits=16, epochs=1).fit(clicks(10_000), "click").save(model)

    def run(*days, options=()):
        before, paths = model.read_bytes(), [tmp_path / f"{n}.csv" for n in range(len(days))]
        for day, path in zip(days, paths, strict=True):
            day.to_csv(path, index=False)
        arguments = ["train", *paths, "--resume", model, "-o", model, "--quiet", *options]
        status = main([*map(str, arguments), "--checkpoint-seconds", "0"])
        assert (model.read_bytes() == before) == bool(status)
        assert not (tmp_path / "m.checkpoint").exists()
        return status, capsys.readouterr().err

    return run


BROKEN = {
    "no clicks": (lambda day: day.assign(click=0), "rate of positives is 0, but"),
    "only clicks": (lambda day: day.assign(click=1), "rate of positives is 1, but"),
    "sampled": (sampled, "--negative-rate"),
    "sampled and sorted": (lambda day: sampled(day).sort_values("click"), "--negative-rate"),
    "the end": (lambda day: dead(day, 0.7), "in a stretch of"),
    "the middle": (lambda day: dead(day, 0.2, 0.7), "in a stretch of"),
    "empty": (lambda day: day.assign(price=None), "'price' is missing in every row"),
    "words": (lambda day: day.assign(price=day.price.map("{} kg".format)), "'price' is mostly"),
    "codes": (lambda day: day.assign(site=day.site.factorize()[0]), "'site' is numbers instead"),
}


@pytest.mark.parametrize(("spoil", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_day_is_refused_unless_forced(resume, clicks, spoil, cause):
    day = spoil(clicks(8000, seed=1))
    status, line = resume(day)
    assert status == 1 and cause in line and "--force" in line and line.count("\n") == 1
    status, line = resume(day, options=["--force"])
    assert status == 0 and cause in line and line.startswith("warning")


@pytest.mark.parametrize(("spoil", "cause"), BROKEN.values(), ids=BROKEN)
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_partial_fit_learns_and_warns(clicks, spoil, cause, first):
    model = getattr(LogisticRegression(bits=16, epochs=1), first)(clicks(10_000), "click")
    with pytest.warns(UserWarning, match=cause):
        model.partial_fit(day := spoil(clicks(8000, seed=1)))
    assert model.info()["rows"] == 10_000 + len(day)


def test_the_last_of_several_files_is_judged_too(resume, clicks):
    status, line = resume(clicks(4000, 1), clicks(4000, 2), clicks(4000, 3).assign(click=0))
    assert status == 1 and "in a stretch of" in line


def test_the_verdict_is_the_same_for_any_threads_and_chunks(resume, clicks, monkeypatch):
    day, lines = dead(clicks(30_000, seed=1), 0.7), set()
    for threads, size in (1, 1 << 22), (3, 20_000):
        monkeypatch.setattr(csv_reader, "BLOCK_BYTES", size)
        lines.add(resume(day, options=["--threads", threads]))
    assert len(lines) == 1 and lines.pop()[0] == 1


def test_a_worse_validation_loss_is_refused(resume, clicks, tmp_path):
    clicks(5000, seed=2).to_csv(tmp_path / "valid.csv", index=False)
    options = ["--validation", tmp_path / "valid.csv"]
    status, line = resume(shuffled_labels(clicks(20_000, seed=1)), options=options)
    assert status == 1 and "validation loss from" in line
    assert resume(clicks(5000, seed=1), options=options) == (0, "")


@pytest.mark.parametrize(
    "change",
    [
        lambda day: day.head(30).assign(click=0),
        lambda day: day[(day.click == 0) | (day.index % 2 == 0)],
        lambda day: day.sort_values("click"),
        lambda day: dead(day, 0.99),
        lambda day: day.assign(price=day.price.map("${}".format)),
    ],
    ids=["a tiny file", "a quiet hour", "sorted", "clicks yet to come", "another spelling"],
)
def test_an_ordinary_day_passes(resume, clicks, change):
    assert resume(change(clicks(8000, seed=1))) == (0, "")


def test_a_declared_sample_passes(resume, clicks):
    assert resume(sampled(clicks(8000, seed=1)), options=["--negative-rate", 0.1]) == (0, "")


def test_new_ids_and_new_columns_are_only_mentioned(resume, clicks):
    day = clicks(8000, seed=1)
    status, lines = resume(day.assign(site="new" + day.site, country="de"))
    assert status == 0 and "'site' is all but wholly unseen" in lines
    assert "ignoring 'country'" in lines


def test_a_missing_column_is_refused_only_if_it_matters(resume, clicks, tmp_path):
    def make(seed):
        day = clicks(20_000, seed)
        return day.assign(noise=np.arange(len(day)) % 7, site=day.site.where(day.index % 3 == 0))

    LogisticRegression(bits=16, epochs=1).fit(make(0), "click").save(tmp_path / "m")
    assert resume(make(1).assign(site=None))[0] == 1
    status, line = resume(make(1).assign(noise=None))
    assert status == 0 and "'noise' is missing in every row" in line


def test_a_young_model_passes(clicks):
    first = clicks(3000, intercept=-4).query("click == 0").head(60)
    model = LogisticRegression(bits=16).partial_fit(first, "click", classes=[0, 1])
    assert model.partial_fit(clicks(20_000, 1, intercept=-4)).info()["runs"] == 2


def weighted(day):
    return day.assign(weight=np.random.default_rng(0).lognormal(5, 1, len(day)))


def aggregated(day):
    return day.groupby("site", as_index=False).agg(click=("click", "sum"), shown=("click", "size"))


@pytest.mark.parametrize(
    ("kind", "options", "prepare"),
    [
        (LogisticRegression, {"class_weight": {1: 20}}, pd.DataFrame.copy),
        (LogisticRegression, {"class_weight": "balanced"}, pd.DataFrame.copy),
        (LogisticRegression, {"negative_rate": 0.1}, sampled),
        (LogisticRegression, {"weight_column": "weight"}, weighted),
        (LogisticRegression, {"impressions_column": "shown"}, aggregated),
        (LinearRegression, {}, lambda day: day.assign(click=day.click * day.price)),
        (LinearRegression, {}, lambda day: day.assign(click=day.click - 50 * day.click.any())),
    ],
)
def test_every_kind_of_label_and_weight_is_judged(clicks, kind, options, prepare):
    days = [clicks(20_000, seed, intercept=-3) for seed in range(3)]
    model = kind(bits=16, epochs=1, **options).fit(prepare(days[0]), "click")
    model.partial_fit(prepare(days[1]))
    with pytest.warns(UserWarning, match="is 0, but the model expects"):
        model.partial_fit(prepare(days[2].assign(click=0)))


def test_a_matrix_is_judged(matrix):
    X, y = matrix
    model = LogisticRegression().partial_fit(X, y).partial_fit(X, y)
    with pytest.warns(UserWarning, match="rate of positives is 0, but"):
        model.partial_fit(X, 0 * y)


def in_slices(frame, label, count, validation=None):
    """The runs of a model that has learned the slices in turn, with no cause to refuse one."""
    model = LogisticRegression(bits=18)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*wholly unseen")
        for rows in np.array_split(np.arange(len(frame)), count):
            learn = model.partial_fit if rows[0] else model.fit
            learn(frame.iloc[rows], label, validation=validation if rows[0] else None)
    return model.info()["runs"]


def test_a_drifting_log_passes():
    log = Log(100_000, drift=10, click_rate=0.03, counts=4, categories=6)
    assert in_slices(log.table().to_pandas(), "click", 10) == 10


@pytest.mark.parametrize("count", [2, 3, 5, 10, 20])
def test_bank_in_order_passes(shared, count):
    assert in_slices(pd.read_csv(shared / "tables/bank-full.csv.gz", sep=";"), "y", count) == count


def test_bank_passes_with_validation_rows_that_are_unlike_the_others(shared):
    bank = pd.read_csv(shared / "tables/bank-full.csv.gz", sep=";")
    assert in_slices(bank[:-4500], "y", 9, bank[-4500:]) == 9


def test_kuairand_in_slices_passes(shared):
    train, valid = (pd.read_csv(shared / f"tables/kuairand-{n}.csv.gz") for n in ("train", "valid"))
    assert in_slices(train, "label", 14, valid) == 14
