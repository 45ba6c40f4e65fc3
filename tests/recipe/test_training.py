"""How the recipe starts a network, when it stops, and what it does if the network falls behind its FM."""

import itertools
import warnings

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import keras_ctr as kc
from keras_ctr.engine.encoding import encode
from keras_ctr.recipe import defaults
from keras_ctr.recipe.plan import Pace, Start
from keras_ctr.recipe.start import set_start
from keras_ctr.recipe.trial import Trial
from keras_ctr.regularization import L2
from keras_ctr.statistics.orders import LeakFree
from keras_ctr.tasks import Binary, MultiTask


def trial_of(*losses, rate_decay=1.0):
    trial = Trial("trial", Pace(L2(0, 0, 0), 32, 20, 30, rate_decay))
    for loss in losses:
        trial.add(loss, 0.5, [])
    return trial


@pytest.mark.parametrize(
    "losses, stalled, overfitting",
    [
        ((0.6, 0.5, 0.51, 0.51, 0.51), False, False),
        ((0.6, 0.5, 0.51, 0.51, 0.51, 0.51), True, False),
        ((0.6, 0.5, 0.54, 0.53, 0.52, 0.51), False, False),  # catching up
        ((0.5, 0.49999, 0.49998, 0.49997, 0.49996), True, False),
        ((0.6, 0.5, 0.51, 0.52), False, True),
        ((0.6, 0.5, 0.5001, 0.5002), False, False),  # resting
    ],
)
def test_when_a_trial_ends(losses, stalled, overfitting):
    trial = trial_of(*losses)
    assert (trial.has_stalled(), trial.is_overfitting()) == (stalled, overfitting)
    assert trial.loss == min(losses)


def test_a_falling_rate_gets_more_room_to_recover():
    assert trial_of(0.6, 0.5, 0.501, 0.502).is_overfitting()
    assert not trial_of(0.6, 0.5, 0.501, 0.502, rate_decay=0.9).is_overfitting()
    assert trial_of(0.6, 0.5, 0.501, 0.504, rate_decay=0.9).is_overfitting()


def tastes(rows):
    """Users and items with effects of their own, and two dimensions of taste."""
    rng = np.random.default_rng(0)
    users, items = rng.normal(size=(200, 3)), rng.normal(size=(100, 3))
    user, item = rng.integers(200, size=rows), rng.integers(100, size=rows)
    logit = 0.5 * users[user, 0] + items[item, 0] + 0.6 * (users[user, 1:] * items[item, 1:]).sum(axis=1) - 1
    return pd.DataFrame({"user": user, "item": item}).astype(str), (rng.logistic(size=rows) < logit).astype(int)


def test_the_first_layer_starts_with_what_the_fms_pair_term_is_made_of():
    X, y = tastes(500)
    X["site"] = np.arange(500) % 3
    encoder = kc.FieldEncoder().fit(X)
    fm, fnn = kc.models.FM(encoder, 4, stddev=0.3), kc.models.FNN(encoder, 4, (16,), "linear")
    fm.fit(X, y, verbose=0)
    set_start(fnn, Start(1.0, with_weights=True, with_sums=True), fm, encode(encoder, X, y, task=Binary()).moments)

    inputs, network = encoder.transform(X[:5]), fnn.parts.network
    first = next(layer for layer in network.layers if isinstance(layer, keras.layers.Dense))
    units = keras.Model(network.inputs, first.output)(list(fnn.look_up(inputs))).numpy() / defaults.SUM_WEIGHT
    vectors = fm.get_table()[inputs["ids"] + encoder.layout.offsets, 1:]
    pairs = sum((vectors[:, i] * vectors[:, j]).sum(axis=1) for i, j in itertools.combinations(range(3), 2))
    np.testing.assert_allclose(((units[:, :4] ** 2).sum(axis=1) - (vectors**2).sum(axis=(1, 2))) / 2, pairs, atol=1e-5)
    np.testing.assert_allclose(units[:, 4:8], -units[:, :4], atol=1e-6)


def test_training_rows_are_calibrated_on_the_rates_of_all_other_rows():
    X, y = tastes(300)
    encoder = kc.FieldEncoder(statistics=True).fit(X, y)
    statistics, rows = encoder.statistics_, encode(encoder, X, y, task=Binary())
    found = LeakFree(statistics, rows).as_served(next(iter(rows)))
    key = statistics.names.index("item")
    for row in range(20):
        others = np.delete(y, row)[np.delete(X["item"], row) == X["item"][row]]
        rate = (others.sum() + statistics.priors[key] * y.mean()) / (len(others) + statistics.priors[key])
        expected = np.log(rate / (1 - rate) * (1 - y.mean()) / y.mean())
        assert found["statistics"][row, key] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("scale", [0.5, 1, 2])
def test_the_slope_after_a_refit_is_not_set_by_rows_that_are_never_clicked(scale):
    before = np.random.default_rng(0).normal(-4, 2, 20_000)
    after = scale * np.where(before < -6, before - 10, before)
    assert after.std() > 2 * scale * before.std()
    assert Binary().slope_to(after, before) == pytest.approx(1 / scale, rel=0.05)


def test_each_of_several_labels_gets_its_own_slope_after_a_refit():
    before = np.random.default_rng(0).normal(size=(20_000, 2))
    task = MultiTask.of({"click": "binary", "spend": "regression"})
    assert task.slope_to(before * [2, 0.5] + 1, before) == pytest.approx([0.5, 2], rel=0.02)


@pytest.mark.slow
def test_a_network_that_loses_the_fms_pairs_is_trained_again_under_a_wider_prior():
    X, y = tastes(30_000)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The FM validated better")
        classifier = kc.CTRClassifier(random_state=0).fit(X[:15_000], y[:15_000])
    assert list(classifier.trials_.index) == ["FM", "network", "network, wider prior"]
    assert classifier.model_.penalty.vector < defaults.NETWORK_PRIOR / 15_000
    additive = sum(X[name].map(pd.Series(y[:15_000]).groupby(X[name]).mean()) for name in X)
    ours = classifier.predict_proba(X[15_000:])[:, 1]
    assert roc_auc_score(y[15_000:], ours) > roc_auc_score(y[15_000:], additive[15_000:]) + 0.015


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The FM validated better")
def test_a_large_table_keeps_its_statistics_and_the_fms_pairs():
    rows = 300_000
    X, y = tastes(rows + 20_000)
    classifier = kc.CTRClassifier(random_state=0, max_epochs=2).fit(X[:rows], y[:rows])
    assert classifier.model_.encoder.statistics_ is not None
    additive = sum(X[name].map(pd.Series(y[:rows]).groupby(X[name]).mean()) for name in X)
    ours = classifier.predict_proba(X[rows:])[:, 1]
    assert roc_auc_score(y[rows:], ours) > roc_auc_score(y[rows:], additive[rows:]) + 0.03
    assert ours.mean() == pytest.approx(y[rows:].mean(), abs=0.01)


@pytest.mark.slow
def test_a_fit_that_is_split_by_time_validates_on_the_latest_rows_and_foretells_later_ones():
    rng = np.random.default_rng(0)
    day, site = np.arange(15_000) // 100, rng.integers(10, size=15_000)
    campaign = 4 * (day // 2) + rng.integers(4, size=15_000)  # each runs for two days, so its rate does not carry over
    y = rng.logistic(size=15_000) < rng.normal(size=10)[site] + 1.5 * rng.normal(size=300)[campaign]
    X = pd.DataFrame({"site": site, "campaign": campaign}).astype(str).radd("id ").assign(day=day)
    known, latest, later = rng.permutation(10_000), slice(9000, 10_000), slice(10_000, None)
    classifier = kc.CTRClassifier(random_state=0, max_epochs=5, split_by_time="day", ignore="day", refit=False)
    p = classifier.fit(X.iloc[known], y[known]).predict_proba(X)[:, 1]

    validated = classifier.validation_metrics_["auc"]
    assert validated == pytest.approx(roc_auc_score(y[latest], p[latest]), abs=1e-3)
    assert validated == pytest.approx(roc_auc_score(y[later], p[later]), abs=0.05)
    by_site = pd.Series(y[:9000]).groupby(site[:9000]).mean()[site[later]]
    assert roc_auc_score(y[later], p[later]) > roc_auc_score(y[later], by_site) - 0.01
    assert classifier.choices_["unknown_rate"] == [0.01, 0.01]  # the training rows meet their campaigns as new already
