import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression as Reference
from sklearn.metrics import log_loss

from fastlogreg import LogisticRegression
from fastlogreg.training.auto.penalties import PenaltyEstimator
from tests.helpers import loss


def texts(rows):
    """Each has common words, and some of its topic's. Half the topics are positive."""
    random = np.random.default_rng(0)
    topics, shape = random.integers(100, size=(rows, 1)), (rows, 8)
    own, common = random.zipf(1.5, shape) + topics * 37, random.zipf(1.2, shape)
    words = np.where(random.random(shape) < 0.4, own, common) % 5000
    cells = [" ".join(f"w{word}" for word in each) for each in words]
    return pd.DataFrame({"text": cells, "y": topics[:, 0] % 2})


def test_nearly_separable_texts_match_a_tuned_reference():
    frame = texts(6000)
    train, test = frame[:4000], frame[4000:]
    X = TfidfVectorizer().fit_transform(frame.text)
    fits = (Reference(C=C, max_iter=500).fit(X[:4000], train.y) for C in (10, 30, 100))
    best = min(log_loss(test.y, fit.predict_proba(X[4000:])) for fit in fits)
    assert loss(LogisticRegression().fit(train, "y"), test) < 1.03 * best


def test_one_epoch_on_words_tries_longer_steps():
    assert LogisticRegression(epochs=1).fit(texts(4000), "y").choices_["learning_rate"] > 2


def test_the_bayes_fit_stays_where_it_is_better():
    frame, random = texts(3000), np.random.default_rng(1)
    users = random.integers(50, size=3000)
    noise = {f"n{k}": random.integers(500, size=3000).astype(str) for k in range(8)}
    frame = frame.assign(user=users.astype(str), **noise)
    frame["y"] = 0.3 * frame.y + 2 * np.sin(users) > random.logistic(size=3000)
    assert LogisticRegression(categorical="[nu]*").fit(frame, "y").choices_["l2"] > 0


def test_rare_pairs_do_not_swamp_the_measure_of_overlap(monkeypatch):
    measure, found = PenaltyEstimator.measure_overlap, []

    def compared(self, at, passes, crosses):
        with monkeypatch.context() as patch:
            patch.setattr("fastlogreg.training.auto.penalties.OVERLAP_TOLERANCE", 1e-12)
            measure(self, at, 200, crosses)
        exact = self.overlap
        measure(self, at, passes, crosses)
        found.append(abs(self.overlap - exact).max())

    monkeypatch.setattr(PenaltyEstimator, "measure_overlap", compared)
    LogisticRegression().fit(texts(4000), "y")
    assert max(found) < 0.3
