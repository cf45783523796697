import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from fastlogreg.models.rank_sums import RankSums, rank_sums


def figures(keys, scores, labels, cuts):
    rows = pd.DataFrame({"key": keys, "score": -scores, "no": 1 - labels, "yes": labels})
    table = rows.groupby(["key", "score"]).sum().reset_index().to_numpy(float)
    sums = RankSums(*np.hstack(list(rank_sums(np.array_split(table, cuts)))))
    return np.c_[sums.auc(), sums.average_precision(), sums.ndcg()]


@pytest.mark.parametrize("parts", [1, 7, 100])
def test_each_key_has_scikit_learns_figures_wherever_the_stream_is_cut(parts):
    random = np.random.default_rng(0)
    keys, scores = random.integers(12, size=600), random.normal(size=600).round(1)
    labels = (random.logistic(size=600) < scores).astype(int)
    for key, found in enumerate(figures(keys, scores, labels, parts)):
        y, score = labels[keys == key], scores[keys == key]
        expected = metrics.roc_auc_score(y, score), metrics.average_precision_score(y, score)
        assert found == pytest.approx([*expected, metrics.ndcg_score([y], [score])], rel=1e-12)


def test_a_very_long_list():
    random = np.random.default_rng(0)
    scores = random.normal(size=50_000)
    labels = (random.logistic(size=len(scores)) < scores - 2).astype(int)
    [[*_, ndcg]] = figures(scores * 0, scores, labels, 3)
    assert ndcg == pytest.approx(metrics.ndcg_score([labels], [scores]), abs=1e-6)


def test_one_class_leaves_figures_undefined():
    found = figures(np.array([0, 0, 1, 1]), np.arange(4.0), np.array([0, 0, 1, 1]), 1)
    np.testing.assert_equal(found, [[np.nan] * 3, [np.nan, 1, 1]])
