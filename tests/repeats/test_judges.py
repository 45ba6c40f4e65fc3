"""What groups, copies and counts do to a report, a comparison and a check for drift."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import keras_ctr as kc
from keras_ctr.exceptions import RepeatWarning
from keras_ctr_cli import main

pytestmark = pytest.mark.filterwarnings("ignore::keras_ctr.exceptions.ModelWarning")


def report_of_equal_models(groups, seed):
    """Each model is better in some groups, by luck."""
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(groups), 60)
    logits = rng.normal(-1, 1.5, len(group))
    models = {name: expit(logits + rng.normal(0, rng.uniform(0, 3, groups)[group])) for name in "ab"}
    clicks = rng.logistic(size=len(group)) < logits
    return kc.report(clicks, models, pd.DataFrame({"user": group}), group="user", resamples=50, random_state=seed)


@pytest.mark.parametrize("groups", [1, 2, 3, 5])
def test_too_few_groups_give_no_verdict_and_no_narrow_interval(groups):
    report = report_of_equal_models(groups, seed=0)
    assert report.verdict.startswith("There are too few groups for a verdict.")
    assert (report.intervals["high"] - report.intervals["low"] == np.inf).all()
    assert (report.behind_best()["behind_low"] < 0).all()


def test_the_page_says_where_there_is_no_interval(tmp_path):
    report_of_equal_models(2, seed=0).save(tmp_path / "report.html")
    assert "too few for an interval" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("groups", [6, 12])
def test_one_of_two_equal_models_seldom_wins(groups):
    wins = [report_of_equal_models(groups, seed).behind_best()["behind_low"].max() > 0 for seed in range(150)]
    assert np.mean(wins) < 0.09


def test_the_first_sentence_gives_the_log_loss_too_if_it_points_the_other_way():
    _, y, truth = kc.datasets.make_clicks(5000)
    blurred = (truth + np.roll(truth, 1) / 3) * 0.75
    verdict = kc.report(y, {"sharp": truth**0.3, "calibrated": blurred}, resamples=50).verdict
    figures = [score(y, p) for score in (roc_auc_score, log_loss) for p in (truth**0.3, blurred)]
    assert all(f"{figure:.3f}" in verdict.split(". ")[0] for figure in figures)
    assert "wins" not in verdict


def test_one_seed_gives_one_comparison_and_leaves_the_callers_random_numbers_alone():
    X, y, _ = kc.datasets.make_clicks(1000)
    np.random.seed(1)
    tables = [kc.compare(X, y, {"linear": LogisticRegression()}, random_state=0) for _ in range(2)]
    assert tables[0]["log_loss"].item() == tables[1]["log_loss"].item()
    assert np.random.random() == np.random.RandomState(1).random()


def test_a_comparison_keeps_copies_on_one_side():
    rng = np.random.default_rng(0)
    X, noise = pd.DataFrame(rng.normal(size=(5000, 3)), columns=list("abc")), rng.integers(2, size=5000)
    table = kc.compare(pd.concat([X, X]), np.tile(noise, 2), {"forest": RandomForestClassifier(5)})
    assert table["auc"].item() == pytest.approx(0.5, abs=0.06)


def test_a_comparison_deals_a_counted_row_to_both_sides():
    rng = np.random.default_rng(0)
    ad = rng.integers(100, size=20_000)
    log = pd.DataFrame({"ad": ad, "click": rng.random(len(ad)) < ad % 2 * 0.3 + 0.1})
    table = kc.compare(
        log.value_counts().reset_index(),
        "click",
        {"forest": RandomForestClassifier(20, bootstrap=False)},
        sample_weight="count",
    )
    assert table["auc"].item() == pytest.approx(roc_auc_score(log["click"], ad % 2), abs=0.03)


def requests(count, seed):
    """Fifty candidates for each, which share their user's columns."""
    rng, request = np.random.default_rng(seed), np.repeat(np.arange(count), 50)
    users = {"request": np.arange(count), "age": rng.normal(40, 10, count), "city": rng.zipf(1.5, count) % 40}
    return pd.DataFrame(users).iloc[request].assign(price=rng.lognormal(size=len(request)))


@pytest.fixture(scope="module")
def ranker():
    X = requests(400, seed=0)
    model = kc.models.LR(kc.FieldEncoder(ignore="request").fit(X))
    model.fit(X, np.random.default_rng(0).logistic(size=len(X)) < (X["age"] - 50) / 10, batch_size=256, verbose=0)
    return model


@pytest.mark.slow
def test_requests_raise_no_alarm_once_they_are_named_but_a_real_change_does(ranker, tmp_path):
    with warnings.catch_warnings(action="error", category=RepeatWarning):
        assert not any(kc.drift(ranker, requests(100, seed), group="request")["drifted"].any() for seed in range(1, 6))
    today = requests(100, seed=1)
    table = kc.drift(ranker, today.assign(age=today["age"] + 20, price=2 * today["price"]), group="request")
    assert table["drifted"][["age", "price"]].all()

    ranker.save(tmp_path / "model.keras")
    today.to_csv(tmp_path / "today.csv", index=False)
    assert main(["drift", str(tmp_path / "model.keras"), str(tmp_path / "today.csv"), "--group", "request"]) == 0


@pytest.mark.slow
def test_rows_that_plainly_come_in_groups_get_a_hint(ranker):
    with pytest.warns(RepeatWarning, match="group="):
        table = kc.drift(ranker, requests(100, seed=1))
    assert table["note"].str.contains("group=").any()
    with pytest.raises(ValueError, match="no column 'session'"):
        kc.drift(ranker, requests(100, seed=1), group="session")
