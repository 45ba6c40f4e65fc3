import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import label_ranking_average_precision_score, ndcg_score, recall_score

from keras_ctr.recommender import ranking_metrics


def tables(scores, relevant):
    users, items = np.indices(scores.shape).reshape(2, -1)
    lists = pd.DataFrame({"user": users, "item": items, "rank": (-scores).argsort().argsort().ravel() + 1})
    return lists, lists.loc[relevant.ravel(), ["user", "item"]]


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(1, 12))
def test_they_agree_with_scikit_learn(seed, k):
    rng = np.random.default_rng(seed)
    scores, one = rng.random((7, 12)), np.eye(12, dtype=bool)[rng.integers(12, size=7)]
    relevant, listed = one | (rng.random((7, 12)) < 0.25), (-scores).argsort().argsort() < k
    lists, events = tables(scores, relevant)
    ours = ranking_metrics(lists.sample(frac=1, random_state=0), pd.concat([events, events]).astype(str), k)["value"]
    assert ours["ndcg"] == pytest.approx(ndcg_score(relevant, scores, k=k))
    assert ours["recall"] == pytest.approx(recall_score(relevant, listed, average="samples"))
    assert ours["coverage"] == pytest.approx(listed.any(axis=0).mean())
    first_ranks = [1 + row[np.argsort(-score)].argmax() for row, score in zip(relevant, scores)]
    assert ours["mrr"] == pytest.approx(np.mean([(rank <= k) / rank for rank in first_ranks]))
    whole = ranking_metrics(*tables(scores, one), 12)["value"]
    assert whole["mrr"] == pytest.approx(label_ranking_average_precision_score(one, scores))


def test_the_intervals_are_as_wide_as_the_spread_between_samples_of_users():
    rng = np.random.default_rng(0)
    popularity = np.linspace(8, 0, 300)

    def sample():
        relevant = np.eye(300, dtype=bool)[rng.integers(60, size=100)]
        lists, events = tables(popularity + rng.gumbel(size=(100, 300)), relevant)
        return ranking_metrics(lists[lists["rank"] <= 10], events, catalogue=range(300))

    samples = pd.concat([sample() for _ in range(40)])
    widths = (samples["high"] - samples["low"]).groupby(level=0).mean()
    assert (widths / (2 * 1.96 * samples["value"].groupby(level=0).std())).between(0.7, 1.6).all()


def test_a_user_without_a_list_scores_nothing_and_one_without_events_does_not_count():
    lists = {"user": ["ann", "cy"], "item": [1, 2], "rank": [1, 1]}
    values = ranking_metrics(lists, {"user": ["ann", "bob"], "item": [1, 1]}, catalogue=range(10))["value"]
    assert values.tolist() == [0.5, 0.5, 0.5, 0.1]


@pytest.mark.parametrize(
    "items, ranks, message",
    [
        ([1, 2], [0, 1], "'rank' has the value '0'"),
        ([1, 2], [1, 1], "'rank'.*twice"),
        ([1, 1], [1, 2], "'item'.*twice"),
    ],
)
def test_lists_that_would_inflate_the_scores_are_refused(items, ranks, message):
    with pytest.raises(ValueError, match=message):
        ranking_metrics({"user": ["a", "a"], "item": items, "rank": ranks}, {"user": ["a"], "item": [1]})
