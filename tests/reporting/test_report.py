import base64
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import log_loss, mean_absolute_error, r2_score, roc_auc_score, root_mean_squared_error
from support import require

import keras_ctr as kc
from keras_ctr.reporting import plots

ODD = "<b>$x$</b>"
rows = st.tuples(
    st.integers(0, 1),
    st.sampled_from([0.01, 0.2, 0.5]) | st.floats(1e-6, 1 - 1e-6),
    st.floats(0.1, 5),
    st.sampled_from("abc"),
)


@given(st.lists(rows, min_size=2, max_size=40))
def test_metrics_equal_scikit_learns_and_plain_loops(drawn):
    y, p, w, group = map(np.array, zip(*drawn))
    assume(0 < y.mean() < 1)
    parts = [part for part in (group == name for name in "abc") if len(set(y[part])) == 2]
    aucs = [roc_auc_score(y[part], p[part], sample_weight=w[part]) for part in parts]
    loss = log_loss(y, p, sample_weight=w)
    expected = {
        "auc": roc_auc_score(y, p, sample_weight=w),
        "gauc": np.average(aucs, weights=[w[part].sum() for part in parts]) if parts else np.nan,
        "log_loss": loss,
        "normalized_entropy": loss / log_loss(y, np.full(len(y), np.average(y, weights=w)), sample_weight=w),
        "calibration_ratio": (w @ p) / (w @ y),
    }
    metrics = kc.report(y, p, pd.DataFrame({"g": group}), "g", w).metrics
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, nan_ok=True)


@pytest.fixture(scope="module")
def scored():
    X, y, truth = kc.datasets.make_clicks(4000)
    return X, y, truth, truth * np.random.default_rng(0).uniform(0.7, 1, 4000)


def test_calibration_error_is_the_mean_gap_over_tenths(scored):
    _, y, _, p = scored
    gaps = [abs(p[tenth].mean() - y[tenth].mean()) for tenth in np.split(np.argsort(p), 10)]
    assert kc.report(y, p).metrics["calibration_error"] == pytest.approx(np.mean(gaps))


def test_intervals_cover_the_truth_about_as_often_as_they_say():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(100):
        p = rng.uniform(0.1, 0.9, 400)
        _, low, high = kc.report(rng.random(400) < p, p, resamples=100).intervals.loc["calibration_ratio"]
        covered += low < 1 < high
    assert 88 <= covered <= 99


def test_paired_intervals_are_narrower_than_single_ones(scored):
    _, y, truth, worse = scored
    report = kc.report(y, {"truth": np.column_stack([1 - truth, truth]), "worse": worse[:, None]})
    value, low, high = report.differences.loc["truth", "worse", "auc"]
    assert value == pytest.approx(roc_auc_score(y, truth) - roc_auc_score(y, worse))
    assert low < value < high and high - low < np.ptp(report.intervals.loc["truth", "auc"]) / 3


def test_segments_score_their_own_rows(scored):
    X, y, p, _ = scored
    table = kc.report(y, p, X, resamples=20).by("site", most=3)
    for site in table.index[:3]:
        assert table.loc[site, "auc"] == pytest.approx(roc_auc_score(y[X["site"] == site], p[X["site"] == site]))
    assert table.index[-1] == "(other)" and table["rows"].sum() == len(y)


@pytest.mark.parametrize("p, message", [([0.5], "1 probabilities for 2 rows"), ([0.5, 1.5], "row 1 has 1.5")])
def test_bad_probabilities_are_refused(p, message):
    with pytest.raises(ValueError, match=message):
        kc.report([0, 1], p)


def test_the_compiled_metrics_stay_right_at_a_rare_click_rate():
    _, y, p = kc.datasets.make_clicks(200_000, click_rate=0.001)
    exact = kc.report(y, p).metrics
    for metric in (kc.metrics.AUC(), kc.metrics.NormalizedEntropy(), kc.metrics.CalibrationRatio()):
        for batch in np.split(np.arange(len(y)), 20):
            metric.update_state(y[batch], p[batch, None])
        assert float(metric.result()) == pytest.approx(exact[metric.name], abs=2e-4)


def texts_in(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_names_stay_text_in_the_heat_map():
    names = [ODD, "价格 $\\bad{$"]
    assert set(names) <= set(texts_in(plots.to_svg(kc.explain.plot_pairs(pd.DataFrame(np.eye(2), names, names)))))


@pytest.mark.slow
def test_the_page_in_a_browser_needs_no_network_and_keeps_text_as_text(scored, tmp_path):
    from playwright.sync_api import sync_playwright

    require(shutil.which("chromium"), "Chromium is not installed")
    X, y, truth, worse = scored
    X = X.assign(**{ODD: np.where(X["slot"] == "slot_0", ODD, "<script>document.title='run'</script>")})
    kc.report(y, {ODD: truth, "_worse": worse}, X, "user", by=ODD, resamples=20).save(tmp_path / "report.html")
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert page.title() == "Click model report" and page.locator("b, script").count() == 0
        assert ODD in page.locator("th").all_inner_texts() and f"{roc_auc_score(y, truth):.4f}" in page.inner_text(
            "body"
        )
        assert page.locator("img").evaluate("image => image.naturalWidth") > 500
        svg = base64.b64decode(page.locator("img").get_attribute("src").split(",")[1])
    assert {ODD, "_worse", "ROC", "Precision and recall", "Calibration", "Lift"} <= set(texts_in(svg))


def test_equal_models_are_seldom_told_apart_and_a_worse_one_is():
    rng, alarms = np.random.default_rng(0), 0
    for seed in range(40):
        logit = rng.normal(size=400)
        y = rng.logistic(size=400) < logit
        models = {name: 1 / (1 + np.exp(-logit + rng.normal(0, 0.5, 400))) for name in "abcd"}
        alarms += (kc.report(y, models, resamples=100, random_state=seed).behind_best()["behind_low"] > 0).any()
    assert alarms <= 5  # 2 are expected
    assert kc.report(y, models | {"noise": rng.random(400)}).behind_best().loc["noise", "behind_low"] > 0


def test_the_interval_of_the_calibration_error_holds_its_value_and_the_truth():
    rng = np.random.default_rng(0)
    for bias in [0] * 5 + [0.1]:
        p = 0.2 + 1e-4 * rng.random(5000)
        value, low, high = kc.report(rng.random(5000) < p, p + bias).intervals.loc["calibration_error"]
        assert low <= min(value, bias) and max(value, bias) <= high and low >= bias / 3


@given(st.lists(st.tuples(st.integers(-50, 50), st.floats(-60, 60), st.floats(0.1, 5)), min_size=2, max_size=40))
def test_regression_metrics_equal_scikit_learns(drawn):
    y, p, w = map(np.array, zip(*drawn))
    assume(np.ptp(y))
    theirs = {"rmse": root_mean_squared_error, "mae": mean_absolute_error, "r2": r2_score}
    expected = {name: metric(y, p, sample_weight=w) for name, metric in theirs.items()}
    metrics = kc.report(y, p, sample_weight=w, task="regression").metrics
    assert metrics["bias"] == pytest.approx(np.average(p - y, weights=w), abs=1e-9)
    assert {name: metrics[name] for name in theirs} == pytest.approx(expected, abs=1e-9)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 4), st.floats(0.01, 0.99)), min_size=2, max_size=20))
def test_rates_score_as_their_expanded_rows_do(drawn):
    clicks, others, p = map(np.array, zip(*drawn))
    assume(clicks.any())
    shown = clicks + others
    y = np.concatenate([np.arange(total) < count for count, total in zip(clicks, shown)])
    expected = kc.report(y, np.repeat(p, shown)).metrics
    assert kc.report(clicks / shown, p, sample_weight=shown).metrics == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    "y, p",
    [
        ([1, 3, 5], [0.1, 0.5, 0.9]),
        ([1, 3, 5], [-2.0, 0.0, 2.0]),
        ([1, 2, 2], [1.2, 1.5, 1.9]),
        ([0.1, 0.5, 0.9], [0, 1, 1]),
        ([0.1, 0.5, 0.9], [0.2, 0.5, 0.7]),
    ],
    ids=["ratings and probabilities", "ratings and logits", "two classes", "swapped", "rate or regression"],
)
def test_labels_that_are_not_plainly_of_one_kind_are_refused(y, p):
    with pytest.raises(ValueError, match="must be binary.*task='regression'"):
        kc.report(y, p)


def test_ratings_with_predictions_of_their_size_are_a_regression():
    assert kc.report([1, 3, 5], [2.0, 3.0, 3.0]).metrics["mae"] == 1


def test_each_task_is_scored_on_the_rows_that_have_its_label(scored):
    X, y, p, worse = scored
    spend = np.where(y, 10 * p, np.nan)
    labels, predictions = pd.DataFrame({"click": y, "spend": spend}), {"click": p, "spend": 10 * worse, "other": p}
    report = kc.report(labels, predictions, X, resamples=5)
    assert report.metrics["click"]["auc"] == pytest.approx(roc_auc_score(y, p))
    assert report.metrics["spend"]["mae"] == pytest.approx(mean_absolute_error(spend[y > 0], 10 * worse[y > 0]))
    assert report.by("device").groupby("task")["rows"].sum().to_dict() == {"click": len(y), "spend": y.sum()}
    both = kc.report(labels, {"a": predictions, "b": pd.DataFrame(predictions)}, resamples=5)
    assert both["spend"].metrics["mae"]["b"] == report.metrics["spend"]["mae"]
    with pytest.raises(ValueError, match="task 'spend', but no predictions"):
        kc.report(labels, {"click": p})
