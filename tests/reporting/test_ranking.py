"""Logs of ranked lists: NDCG and MRR within each request, and the slot that a model predicts for."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

import keras_ctr as kc
from keras_ctr.exceptions import ModelWarning

requests = st.lists(st.tuples(st.booleans(), st.sampled_from([0.1, 0.5, 0.9])), min_size=2, max_size=5)


def reciprocal_rank(rows):
    """The mean over all orders of equal predictions."""
    orders = (sorted(order, key=lambda row: -row[1]) for order in itertools.permutations(rows))
    return np.mean([1 / (1 + [click for click, _ in order].index(True)) for order in orders])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(requests, min_size=1, max_size=4).filter(lambda lists: any(c for rows in lists for c, _ in rows)))
def test_ndcg_and_mrr_are_those_of_scikit_learn_and_of_a_plain_loop(lists):
    log = pd.DataFrame([(number, *row) for number, rows in enumerate(lists) for row in rows])
    log = log.sample(frac=1, random_state=0)
    metrics = kc.report(log[1], log[2], group=log[0]).metrics
    clicked = [rows for rows in lists if any(click for click, _ in rows)]
    assert metrics["ndcg"] == pytest.approx(np.mean([ndcg_score(*np.array(rows).T[:, None]) for rows in clicked]))
    assert metrics["mrr"] == pytest.approx(np.mean(list(map(reciprocal_rank, clicked))))


def test_they_have_intervals_and_stand_in_the_page_only_with_groups():
    X, y, truth = kc.datasets.make_clicks(1000)
    grouped, plain = (kc.report(y, truth, X, group, by="device", resamples=20) for group in (X.index // 10, None))
    value, low, high = grouped.intervals.loc["mrr"]
    assert low < value < high and "ndcg_low" in grouped.by("device") and "NDCG" in grouped._repr_html_()
    assert "ndcg" not in plain.metrics and "NDCG" not in plain._repr_html_()


@pytest.mark.slow
def test_a_model_says_which_slot_it_predicts_for_and_calibrating_moves_it_to_the_top():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"item": rng.integers(10, size=16_000), "slot": rng.integers(1, 4, 16_000)})
    y = rng.random(len(X)) < (0.2 + 0.04 * X["item"]) / X["slot"]
    encoder = kc.FieldEncoder(training_only=["slot"])
    classifier = kc.CTRClassifier("lr", encoder, max_epochs=5, random_state=0).fit(X[:10_000], y[:10_000])
    with pytest.warns(ModelWarning, match="'slot' is `training_only`.*slot drawn at random"):
        assert classifier.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)

    top = X[10_000:].query("slot == 1")
    with warnings.catch_warnings(action="error"):
        bids = classifier.calibrate(top, y[top.index]).predict_proba(top)[:, 1]
    assert np.abs(bids - (0.2 + 0.04 * top["item"])).mean() < 0.03
