import json

import pytest

import fastlogreg
from fastlogreg import LogisticRegression, OptionError
from fastlogreg.cli.main import main
from tests.helpers import FIXED, same


@pytest.fixture
def resume(clicks, tmp_path, monkeypatch, capsys):
    """Resumes a model on a day that has a new column. Returns what the command says."""
    monkeypatch.chdir(tmp_path)
    model = LogisticRegression(bits=16, ignore=["visits"], numeric=["price"], crosses="mobile:site")
    model.fit(clicks(500), "click").save("m")
    clicks(500, 1).assign(zone=lambda day: day.index % 7).to_csv("day.csv", index=False)

    def run(flags, fails=False, output="m"):
        capsys.readouterr()
        status = main(["train", "day.csv", "--resume", "m", "-o", output, *flags.split()])
        assert bool(status) == fails
        return capsys.readouterr().err

    return run


def changes(path="m"):
    return [f"{each['action']} {each['name']}" for each in fastlogreg.load(path).info()["changes"]]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--l1 2", ["set l1"]),
        ("--learning-rate 0.7 --half-life 900", ["set learning_rate", "set half_life"]),
        ("--cross user:site", ["add cross site:user"]),
        ("--cross zone:site --cross site:mobile", ["add column zone", "add cross site:zone"]),
        ("--ignore visits,site", ["drop column site", "drop cross mobile:site"]),
        ("--numeric zone", ["add column zone"]),
        ("--categorical price", ["drop column price", "add column price"]),
        (
            "--multi-valued site=.",
            [
                "drop column site",
                "drop cross mobile:site",
                "add column site",
                "add cross mobile:site",
            ],
        ),
    ],
)
def test_a_difference_is_an_error_until_it_is_meant(resume, tmp_path, flags, expected):
    before = (tmp_path / "m").read_bytes()
    [line] = resume(flags, fails=True).splitlines()
    assert "conflicts with the model" in line and "--change" in line
    assert (tmp_path / "m").read_bytes() == before
    assert "change: " in resume(f"{flags} --change") and changes() == expected
    for again in f"{flags} --change", flags, "":
        assert "change: " not in resume(f"{again} --repeat") and changes() == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--add-column ZONE --categorical zone", ["add column zone"]),
        ("--add-column z* --numeric zo*", ["add column zone"]),
        ("--add-column visits --ignore visits", ["add column visits"]),
        ("--add-column *", ["add column zone"]),
        ("--add-cross price:site", ["add cross price:site"]),
        ("--add-cross zone:*r", ["add column zone", "add cross user:zone"]),
        ("--drop-column Price --numeric price", ["drop column price"]),
        ("--drop-column m* --cross site:mobile", ["drop column mobile", "drop cross mobile:site"]),
        ("--drop-cross site:mobile --cross site:mobile", ["drop cross mobile:site"]),
        ("--categorical site,mobile --cross site:mobile --ignore zone", []),
    ],
)
def test_a_job_may_keep_its_flags(resume, flags, expected):
    resume(flags)
    assert changes() == expected
    assert "nothing new" in resume(flags) and changes() == expected
    assert "change: " not in resume(f"{flags} --repeat") and changes() == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--add-column zoen", "no column 'zoen'; did you mean 'zone'?"),
        ("--add-column q*", "no column matches 'q*'"),
        ("--add-column click", "'click' is the label, so it cannot be a feature"),
        ("--drop-column prise", "the model has no column 'prise'; did you mean 'price'?"),
        ("--drop-column site:mobile", "a cross goes with --drop-cross"),
        ("--drop-column click", "is the model's label"),
        ("--drop-column *", "no column would be left"),
        ("--drop-column site --add-column site", "both added and dropped"),
        ("--drop-column site --add-cross site:user", "'site' is both"),
        ("--drop-cross site:user", "has no cross site:user; it has mobile:site"),
        ("--bits 18 --change", "train a new model"),
        ("--optimizer sgd --change", "train a new model"),
        ("--decimal , --change", "train a new model"),
    ],
)
def test_a_bad_request_gets_one_line(resume, flags, message):
    [line] = resume(flags, fails=True).splitlines()
    assert message in line and not changes()


def test_messages_name_the_way_to_ask(resume, clicks):
    assert "ignoring 'zone'" in (said := resume("", output="other")) and "--add-column" in said
    assert "ignoring" not in resume("--ignore z*", output="other")
    clicks(500, 2).drop(columns="user").to_csv("day.csv", index=False)
    assert "if it is gone for good, give --drop-column user" in resume("", fails=True)
    clicks(5000, 2).assign(site=None).to_csv("day.csv", index=False)
    assert "give --drop-column site" in resume("", fails=True)
    assert "warning" not in resume("--drop-column site")


def test_a_change_needs_no_new_rows_and_info_lists_it(resume, capsys):
    resume("--half-life 900 --change")
    assert "nothing new" in resume("--half-life none --change --drop-column user")
    main(["info", "m"])
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("changes")]
    assert [line.partition("Z, ")[2] for line in lines] == [
        "after 500 rows: set half_life from none to 900",
        "after 1,000 rows: drop column user (whole numbers)",
        "after 1,000 rows: set half_life from 900 to none",
    ]
    main(["info", "m", "--json"])
    first = json.loads(capsys.readouterr().out)["changes"][0]
    assert first.items() >= {"rows": 500, "name": "half_life", "old": None, "new": 900}.items()


def test_an_estimator_follows_its_model(clicks):
    model = LogisticRegression(numeric="price", crosses="site:user", ignore="visits", **FIXED)
    model.fit(clicks(300), "click")
    day = clicks(300, 1).drop(columns="price")
    model.partial_fit(
        day, drop_columns="price,user", add_columns="visits", add_crosses="site:visits"
    )
    assert (model.numeric, model.ignore, model.crosses) == (None, None, [["site", "visits"]])
    assert list(model.feature_names_in_) == list(day) and model.partial_fit(day).info()["runs"] == 3
    with pytest.raises(OptionError, match="drop_crosses"):
        model.set_params(crosses=None).partial_fit(day, change=True)


def test_both_faces_make_the_same_change(resume):
    model = fastlogreg.load("m").set_params(l2=3)
    model.partial_fit("day.csv", add_columns=["zone"], drop_columns=["user"], change=True)
    fastlogreg.train(
        "day.csv", None, "f", resume="m", add_columns="zone", drop_columns="user", l2=3, change=True
    )
    resume("--add-column zone --drop-column user --l2 3 --change")
    assert same(fastlogreg.load("m"), fastlogreg.load("f"))
    assert (model.coef_ == fastlogreg.load("m").coef_).all()


def test_the_penalty_that_auto_reported_can_be_asked_for(resume):
    l2 = fastlogreg.load("m").choices_["l2"]
    resume(f"--l2 {l2!r}", output="same")
    resume(f"--l2 {l2!r} --change")
    assert (changes("same"), changes()) == ([], ["set l2"])
    assert fastlogreg.load("m").choices_["l2"] == l2 > 0
