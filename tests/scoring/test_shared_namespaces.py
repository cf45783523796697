import pytest

import fastlogreg
from fastlogreg import DataError, LogisticRegression
from tests.helpers import loss, planted_pair


@pytest.fixture
def write(tmp_path):
    def written(name, form, seed=0):
        rows = planted_pair(400, seed).to_dict("records")
        (tmp_path / name).write_text("".join(form.format(**row) + "\n" for row in rows))
        return tmp_path / name

    return written


def test_models_with_other_namespaces_are_each_scored_as_alone(write):
    old = LogisticRegression().fit(write("old", "{click} |a {user} |A {site} |gone {item}"))
    new = LogisticRegression().fit(write("new", "{click} |a {user} |A {site} |added {site}"))
    test = write("test", "{click} 2 0.5 |a {user} |A {site} |added {site} |gone {item}", seed=1)
    found = fastlogreg.compare(old, new, test)
    losses = [found[name]["log_loss"] for name in ("old", "new")]
    assert losses == pytest.approx([loss(old, test), loss(new, test)])


def test_unless_one_may_have_learned_the_others_among_its_late_ones(write):
    early, late = write("early", "{click} |a {user}"), write("late", "{click} |a {user} |b {site}")
    old, new = LogisticRegression().fit([early, late]), LogisticRegression().fit(late)
    with pytest.raises(DataError, match="'b' is a column of one model"):
        fastlogreg.compare(old, new, write("test", "{click} |a {user} |b {site}", seed=1))
