import copy

import numpy as np
import pandas as pd
import pytest

import fastlogreg
from fastlogreg import DataError, LogisticRegression, OptionError
from fastlogreg.persistence.model_file import to_bytes
from tests.helpers import loss, outcomes

ONE_PASS = {"multiclass": True, "learning_rate": 0.1, "epochs": 1}


def late_classes(rows=20_000, classes=20):
    """Mixed rows in which the classes appear one by one, the last of them at 90%."""
    frame = outcomes(rows, classes)
    first = frame.kind.str[4:].astype(int) * 7 % classes
    return frame[(first < 3) | (frame.index > first * rows * 0.9 / classes)]


def test_a_third_value_is_an_error_that_names_both_ways_out(clicks):
    frame = clicks(200)
    frame.loc[150, "click"] = 2
    with pytest.raises(DataError, match=r"--positive.*--multiclass"):
        LogisticRegression().fit(frame, "click")


def test_none_is_an_outcome_and_null_is_a_gap():
    frame = pd.DataFrame({"x": list("abc") * 9, "y": ["none", "click", "purchase"] * 9})
    with pytest.raises(DataError, match=r"'none'.*--positive.*--multiclass"):
        LogisticRegression().fit(frame, "y")
    assert LogisticRegression(positive="click").fit(frame, "y").info()["mean_label"] == 1 / 3
    with pytest.raises(DataError, match=r"'NULL'.*label missing"):
        LogisticRegression(multiclass=True).fit(frame.replace("none", "NULL"), "y")


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["b", " b", "B", "a", "c "], ["B", "a", "b", "c"]),
        (["none", "click", "purchase"], ["click", "none", "purchase"]),
        (["None", "yes", "no", "1_0", "10"], ["10", "1_0", "None", "no", "yes"]),
        (["1" * 20, "1" * 19 + "2", "3"], ["1" * 20, "1" * 19 + "2", "3"]),
        (["10", "2", "2.0", "-1"], [-1, 2, 10]),
        (["09", "10", "01"], ["01", "09", "10"]),
        (["401.9", "008.45", "V45.81", "401.90"], ["008.45", "401.9", "V45.81"]),
        (["yes", "Yes", "1", "no", "0"], ["0", "1", "Yes", "no", "yes"]),
        (["inf", "3", "x"], ["3", "inf", "x"]),
        ([2**62 + 1, 2**62, 1], [1, 2**62, 2**62 + 1]),
    ],
)
def test_classes_as_files_spell_them(tmp_path, cells, classes):
    (path := tmp_path / "log.csv").write_text("x,y\n" + "".join(f"u,{y}\n" for y in cells * 5))
    assert LogisticRegression(**ONE_PASS).fit(path, "y").classes_.tolist() == classes


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.arange(30_000), "over 10,000 classes"),
        (np.arange(3000), "look like ids"),
        (np.arange(3000) / 7, "continuous"),
        (np.zeros(50, int), "only one class"),
    ],
)
@pytest.mark.parametrize("as_array", [False, True])
def test_ids_amounts_and_constants_are_refused(labels, message, as_array):
    frame = pd.DataFrame({"x": np.arange(len(labels)) % 3, "y": labels})
    y = frame.pop("y").to_numpy() if as_array else "y"
    with pytest.raises(fastlogreg.errors.FastlogregError, match=message):
        LogisticRegression(multiclass=True, on_bad_rows="skip").fit(frame, y)


@pytest.mark.parametrize("options", [{}, {"optimizer": "sgd", "batch_size": 64}])
def test_late_classes_give_one_model_however_the_rows_are_cut(all_are_large, tmp_path, options):
    frame, models = late_classes(), []
    for rows in 100_000, 700:
        frame.to_parquet(path := tmp_path / "log.parquet", row_group_size=rows)
        model = LogisticRegression(shuffle=False, n_jobs=1 + (rows < 1000), **ONE_PASS | options)
        models.append(model.fit(path, "kind"))
    first, second = (model.predict_proba(frame[-50:]) for model in models)
    assert (first == second).all() and models[0].classes_.tolist() == sorted(set(frame.kind))
    assert loss(models[0], outcomes(3000, 20, seed=1)) < 0.95 * np.log(20)


def test_a_file_sorted_by_class_is_as_good_as_a_mixed_one(all_are_large):
    frame, test = outcomes(30_000, 20), outcomes(5000, 20, seed=1)
    mixed, ordered = (
        loss(LogisticRegression(multiclass=True).fit(rows, "kind"), test)
        for rows in (frame, frame.sort_values("kind", ascending=False))
    )
    assert ordered == pytest.approx(mixed, rel=0.005)


def test_a_later_run_adds_classes_and_a_failed_one_does_not(tmp_path):
    frame, test = outcomes(12_000, 6), outcomes(3000, 6, seed=1)
    first = frame[:4000][frame.kind[:4000] > "kind02"]
    model = LogisticRegression(**ONE_PASS).fit(first, "kind")
    with pytest.raises(DataError, match="not one of the model's 3 classes"):
        model.evaluate(test)
    before = to_bytes(copy.deepcopy(model).partial_fit(first, "kind").model_)
    model.partial_fit(first, "kind")  # so that it is a state, which the next run changes in place
    broken = [*frame[4000:].to_dict("records"), {"site": "a", "user": "b", "kind": None}]
    with pytest.raises(DataError, match="label missing"):
        model.partial_fit(broken, "kind")
    assert to_bytes(model.model_) == before
    model.save(tmp_path / "m")
    for either in model, fastlogreg.load(tmp_path / "m"):
        either.partial_fit(frame[4000:], "kind")
        assert either.classes_.tolist() == sorted(set(frame.kind))
    assert (model.predict_proba(test) == either.predict_proba(test)).all()
    assert loss(model, test) < 1.03 * loss(LogisticRegression(**ONE_PASS).fit(frame, "kind"), test)


def test_validation_adds_no_class():
    frame, test = outcomes(3000), outcomes(1000, seed=1).sort_values("kind", ascending=False)
    with pytest.warns(UserWarning, match="leaves out classes that training lacks: 'kind00'"):
        model = LogisticRegression(**ONE_PASS).fit(
            frame[frame.kind != "kind00"], "kind", validation=test
        )
    assert len(model.classes_) == 3
    [measured] = model.info()["validation_history"]
    assert measured == pytest.approx(loss(model, test[test.kind != "kind00"]), rel=1e-5)


def test_class_weights_are_row_weights_by_name(all_are_large):
    frame = late_classes()
    given = {"kind17": 3.0, "kind02": 0.5}
    by_name = LogisticRegression(class_weight=given, shuffle=True, **ONE_PASS).fit(frame, "kind")
    weights = frame.kind.map(given).fillna(1)
    by_row = LogisticRegression(shuffle=True, **ONE_PASS).fit(frame, "kind", weights)
    for _ in range(2):
        assert (by_name.predict_proba(frame[:20]) == by_row.predict_proba(frame[:20])).all()
        by_name.partial_fit(frame, "kind"), by_row.partial_fit(frame, "kind", sample_weight=weights)
    with pytest.raises(OptionError, match="'kind99', which is not a class"):
        LogisticRegression(class_weight={"kind99": 2}, **ONE_PASS).fit(frame, "kind")


@pytest.mark.parametrize("codes", [[8.45, 250, 401.9], [1 / 3, 20240101.1, 20240101.2]])
@pytest.mark.parametrize("form", ["array", "frame", "csv", "libsvm"])
@pytest.mark.filterwarnings("ignore:the model has learned")
def test_fractions_are_classes_if_classes_are_asked_for(tmp_path, codes, form):
    frame = pd.DataFrame({"x": list("abc") * 40, "y": codes * 40})
    source, y = (frame[["x"]], frame.y.to_numpy()) if form == "array" else (frame, "y")
    if form == "csv":
        frame.to_csv(source := tmp_path / "log.csv", index=False)
    elif form == "libsvm":
        lines = (f"{code!r} {at}:1\n" for at, code in enumerate(codes, 1))
        (source := tmp_path / "log.svm").write_text("".join(lines) * 40)
        y = None
    LogisticRegression(**ONE_PASS).fit(source, y).save(tmp_path / "m")
    model = fastlogreg.load(tmp_path / "m")
    assert model.classes_.tolist() == codes
    assert model.predict(source).tolist() == codes * 40
    assert model.evaluate(source, y)["accuracy"] == 1


def test_an_array_of_fractions_needs_the_option():
    with pytest.raises(DataError, match=r"Unknown label type.*squared.*multiclass=True"):
        LogisticRegression().fit(np.eye(3), np.array([8.45, 250, 401.9]))


@pytest.mark.parametrize("word", ["NA", "nan"])
def test_a_class_that_reads_as_missing_is_told_to_take_another_name(word):
    frame = pd.DataFrame({"x": list("abc") * 9, "y": ["EU", word, "AS"] * 9})
    with pytest.raises(DataError, match=f"'{word}'.*if it is a class, give it another name"):
        LogisticRegression(multiclass=True).fit(frame, "y")
    with pytest.raises(DataError, match="label missing; fix the row"):
        LogisticRegression(multiclass=True).fit(frame.replace(word, ""), "y")
