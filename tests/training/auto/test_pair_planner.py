"""Interactions as a user meets them, from the options to every use of the model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastlogreg
from fastlogreg import LinearRegression, LogisticRegression
from fastlogreg.errors import OptionError
from fastlogreg.persistence import model_file
from fastlogreg.training.checkpoints import Checkpointer
from tests.helpers import loss, planted_pair

KINDS = "fm", "fwfm", "ffm"
GIVEN = {"bits": 14, "learning_rate": 0.1, "factor_rate": 0.3, "factor_l2": 0.003, "epochs": 1}


@pytest.fixture(scope="module")
def rows():
    return planted_pair(12_000)


@pytest.fixture(scope="module")
def unseen():
    return planted_pair(6000, seed=1)


def scores(model, rows):
    return model.decision_function(rows).tobytes()


@pytest.mark.parametrize("kind", [*KINDS, "auto"])
def test_a_planted_pair_is_learned_untuned(kind, rows, unseen, capsys):
    model = LogisticRegression(interactions=kind, bits=14, verbose=True).fit(rows, "click")
    assert loss(model, unseen) < 0.9 * loss(LogisticRegression(bits=14).fit(rows, "click"), unseen)
    assert model.evaluate(unseen)["calibration"] == pytest.approx(1, abs=0.05)
    chosen = model.choices_["interactions"]
    assert chosen in KINDS and kind in (chosen, "auto")
    assert (f"interactions={chosen}" in capsys.readouterr().err) == (kind == "auto")
    assert model.info()["settings"]["interactions"] == chosen


def test_auto_is_the_linear_model_where_no_pair_helps(clicks, capsys):
    rows = clicks(5000)
    model = LogisticRegression(interactions="auto", bits=14, verbose=True).fit(rows, "click")
    assert "interactions=none" in capsys.readouterr().err and model.choices_["interactions"] is None
    assert scores(model, rows) == scores(LogisticRegression(bits=14).fit(rows, "click"), rows)
    assert model.partial_fit(rows).info()["rows"] == 10_000


def test_copies_of_rows_are_not_taken_for_interactions(clicks):
    rows = pd.concat([clicks(600)] * 12).sample(frac=1, random_state=0)
    model = LogisticRegression(interactions="auto", bits=14).fit(rows, "click")
    assert model.choices_["interactions"] is None


def test_auto_chooses_alike_on_any_number_of_threads(rows):
    models = [LogisticRegression(interactions="auto", bits=14, n_jobs=n) for n in (1, 3)]
    assert len({scores(model.fit(rows, "click"), rows) for model in models}) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_resuming_and_partial_fit_are_exact(kind, rows, tmp_path):
    def started():
        return LogisticRegression(interactions=kind, **GIVEN).fit(rows[:5003], "click")

    whole = LogisticRegression(interactions=kind, **GIVEN).fit(rows, "click")
    started().partial_fit(rows[5003:5010]).save(tmp_path / "m")
    parts = fastlogreg.load(tmp_path / "m").partial_fit(rows[5010:5011])
    parts = pickle.loads(pickle.dumps(parts)).partial_fit(rows[5011:])
    assert scores(parts, rows) == scores(whole, rows) != scores(started(), rows)


@pytest.mark.parametrize("kind", KINDS)
def test_every_checkpoint_ends_as_its_run_does(kind, rows, tmp_path, monkeypatch):
    rows.assign(tags=rows.site + "|" + rows.hour).to_csv(path := tmp_path / "log.csv", index=False)
    saved, save = [], Checkpointer.save_if_due

    def keep(self, progress):
        save(self, progress)
        saved.append((tmp_path / "checkpoint").read_bytes())

    options = GIVEN | {"epochs": 2, "multi_valued": {"tags": "|"}, "names": False}
    with monkeypatch.context() as patch:
        patch.setattr(Checkpointer, "save_if_due", keep)
        whole = LogisticRegression(interactions=kind, **options).fit(
            path, "click", checkpoint=str(tmp_path / "checkpoint"), checkpoint_seconds=0
        )
    assert len(saved) > 5
    for checkpoint in saved[3], saved[-2], saved[-1]:
        (tmp_path / "copy").write_bytes(checkpoint)
        resumed = fastlogreg.load(tmp_path / "copy").partial_fit(path)
        assert scores(resumed, path) == scores(whole, path)


def test_a_checkpoint_of_one_chosen_epoch_ends_as_its_run_does(rows, killed, tmp_path, monkeypatch):
    monkeypatch.setattr("fastlogreg.training.auto.pair_search.MIN_EPOCH_GAIN", 1)
    rows.to_csv(path := tmp_path / "log.csv", index=False)
    checkpoint, model = str(tmp_path / "checkpoint"), LogisticRegression(interactions="fm", bits=14)
    expected = scores(model.fit(path, "click"), path)
    assert model.choices_["epochs"] == 1
    with killed(lambda _, learned: learned > 5000):
        model.fit(path, "click", checkpoint=checkpoint, checkpoint_seconds=0)
    assert scores(fastlogreg.load(checkpoint).partial_fit(path), path) == expected


def test_a_model_that_holds_no_values_holds_no_rows(rows):
    model = LogisticRegression(interactions="ffm", names=False, **GIVEN)
    twin = LogisticRegression(interactions="ffm", **GIVEN)
    for part in rows[:5003], rows[5003:6000]:
        files = [
            model_file.to_bytes(each.partial_fit(part, "click").model_) for each in (model, twin)
        ]
        assert [b"state_pending" in file for file in files] == [False, True]
    assert (model.coef_ == twin.coef_).all()  # so taking the model did not disturb the state


def test_a_failed_partial_fit_changes_nothing(rows, monkeypatch):
    model, twin = (
        LogisticRegression(interactions="fwfm", **GIVEN).partial_fit(rows[:500], "click")
        for _ in range(2)
    )
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("fastlogreg.state.log.TrainingLog.end_run", lambda *_: 1 / 0)
        model.partial_fit(rows[500:900])
    assert scores(model.partial_fit(rows[900:]), rows) == scores(twin.partial_fit(rows[900:]), rows)


def test_validation_data_stops_the_run_at_its_best_epoch(rows, unseen):
    model = LogisticRegression(interactions="fwfm", bits=14).fit(rows, "click", validation=unseen)
    history = model.validation_history_
    assert 1 < model.choices_["epochs"] == np.argmin(history) + 1 < len(history)
    assert loss(model, unseen) == pytest.approx(min(history), rel=1e-5)


def test_sampled_negatives_and_impressions(rows, unseen):
    plain = loss(LogisticRegression(interactions="fm", bits=14).fit(rows, "click"), unseen)
    sampled = rows[(rows.click == 1) | (np.arange(len(rows)) % 2 == 0)]
    model = LogisticRegression(interactions="fm", bits=14, negative_rate=0.5).fit(sampled, "click")
    assert model.evaluate(unseen)["calibration"] == pytest.approx(1, abs=0.06)
    assert loss(model, unseen) < plain * 1.04
    grouped = rows.groupby(["user", "item"]).click.agg(["sum", "size"]).reset_index()
    model = LogisticRegression(interactions="fm", bits=14, impressions_column="size")
    probabilities = model.fit(grouped, "sum").predict_proba(unseen)[:, 1]
    assert -np.log(np.where(unseen.click, probabilities, 1 - probabilities)).mean() < plain * 1.06


@pytest.mark.parametrize("unit", [1e-50, 1e6])
def test_numeric_columns_interact_through_bins_in_any_unit(unit):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (6000, 2)), columns=["a", "b"])
    y = (frame.a * frame.b * unit).to_numpy()
    model = LinearRegression(interactions="fm", numeric=["a", "b"], bits=14).fit(frame, y)
    assert model.score(frame, y) > 0.9


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_fm_on_a_matrix_learns_products(form, tmp_path):
    X = np.random.default_rng(0).normal(size=(3000, 5)) * [1, 300, 1, 1, 1]
    y = X[:, 0] * X[:, 1] + X[:, 2]
    LinearRegression(interactions="auto").fit(form(X), y).save(tmp_path / "m")
    model = fastlogreg.load(tmp_path / "m")
    assert model.score(X, y) > 0.95
    np.testing.assert_allclose(model.predict(sparse.csr_array(X)), model.predict(X), atol=1e-2)


@pytest.mark.parametrize("kind", KINDS)
def test_one_row_scores_as_a_batch_does_and_a_new_value_adds_nothing(kind, rows):
    model = LogisticRegression(interactions=kind, **GIVEN).fit(rows, "click")
    some = rows[:50].to_dict("records")
    ones = [model.predict_proba_one(row) for row in some]
    np.testing.assert_allclose(ones, model.predict_proba(some)[:, 1], rtol=1e-12)
    for row in some[0], some[0] | {"user": "new"}:
        parts = model.explain(row)
        assert parts.contribution.sum() == pytest.approx(
            model.decision_function([row])[0], abs=1e-5
        )
        assert ("item * user" in set(parts.column)) == (row is some[0])
    assert not parts.contribution[parts.column.str.contains("user")].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interactions": "fm", "optimizer": "lbfgs"}, "lbfgs solves linear models only"),
        ({"interactions": "auto", "batch_size": 8}, "row by row"),
        ({"factors": 8}, "--factors needs --interactions"),
        ({"interactions": "fm", "factors": 129}, "--factors must be"),
        ({"interactions": "ffm"}, "for a matrix, use fm"),
    ],
)
def test_what_makes_no_sense_is_refused(options, message, matrix):
    with pytest.raises(OptionError, match=message):
        LogisticRegression(**options).fit(*matrix)


def test_tuning_and_too_many_columns_are_refused(rows):
    with pytest.raises(OptionError, match="tune compares linear models"):
        fastlogreg.tune(rows, "click", interactions="fm", l2=[1, 2])
    wide = pd.DataFrame(np.random.default_rng(0).integers(3, size=(40, 129))).add_prefix("c")
    with pytest.raises(OptionError, match="at most 128 columns, not 129"):
        LogisticRegression(interactions="fm").fit(wide, np.arange(40) % 2)
