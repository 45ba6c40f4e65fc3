"""What a report says, and what it makes of models and of times."""

import base64
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from support import mixed_table, predict, require

import keras_ctr as kc
from keras_ctr.reporting import page

ODD = "<i>$x$</i>"


def log(rows=4000, seed=0, mean=-1.5):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"device": rng.choice(["phone", "desk", ODD], rows), "age": rng.integers(18, 80, rows)})
    X["day"] = (pd.Timestamp("2023-12-25") + pd.to_timedelta(rng.geometric(0.2, rows) % 12, "D")).strftime("%m/%d/%Y")
    logit = rng.normal(mean, 1.2, rows)
    return X, (rng.logistic(size=rows) < logit).astype(int), logit


def verdict(*arguments, **options):
    return kc.report(*arguments, resamples=60, **options).verdict


def test_the_gain_over_the_base_rate_is_the_one_that_scikit_learn_gives():
    _, y, logit = log()
    gain = 1 - log_loss(y, expit(logit)) / log_loss(y, np.full(len(y), y.mean()))
    assert f"is better than the base rate. Its log loss is {gain:.1%} lower" in verdict(y, expit(logit))
    assert "is worse than the base rate" in verdict(y, expit(logit[::-1]))
    assert "not clearly better" in verdict(y, np.full(len(y), y.mean() + 0.002))
    assert "All labels are the same" in verdict(0 * y, expit(logit))
    assert f"squared error is {r2_score(logit + y, logit):.1%} lower" in verdict(logit + y, logit)


@pytest.mark.parametrize(
    "change, words",
    [
        (lambda logit: logit, "It is calibrated"),
        (lambda logit: logit + 0.4, "too high"),
        (lambda logit: logit - 0.4, "too low"),
        (lambda logit: 0.3 * (logit + 1.5) - 1.2, "not calibrated: where it predicts about"),
    ],
)
def test_it_says_whether_a_model_is_calibrated(change, words):
    _, y, logit = log(seed=1)
    assert words in verdict(y, expit(change(logit)))


def test_true_probabilities_are_not_called_uncalibrated_by_luck():
    assert not any("not calibrated" in verdict(y, expit(logit)) for _, y, logit in (log(seed=n) for n in range(10)))


def test_it_names_the_winner_and_says_whether_that_is_luck():
    _, y, logit = log()
    noise = np.random.default_rng(1).normal(size=(3, len(y)))
    models = {"bad": expit(logit + 2 * noise[0]), 1: expit(logit + 0.3 * noise[1]), 2: expit(logit + 0.3 * noise[2])}
    assert re.match("“[12]” has the best AUC, but its lead over “[12]” could be luck", verdict(y, models))
    assert verdict(y, {"bad": models["bad"], "good": models[1]}).startswith("“good” wins on AUC, by more than luck")
    assert verdict(logit, {"far": logit + noise[0], "near": logit + 0.5 * noise[1]}).startswith("“near” wins on RMSE")


def test_the_page_sets_a_whole_claim_in_bold_whatever_a_model_is_named(monkeypatch):
    monkeypatch.setattr(page, "_picture", lambda description, draw: "")
    _, y, logit = log(500)
    report = kc.report(y, {"no. 2: wide": expit(logit), "other": expit(logit[::-1])}, resamples=20)
    assert "<strong>“no. 2: wide” wins on AUC, by more than luck.</strong>" in report._repr_html_()


def test_it_finds_a_planted_slice_and_leaves_the_label_alone():
    X, y, logit = log()
    X = X.assign(label=y, stars=3 * y + np.arange(len(y)) % 2, tags=[["a"]] * len(y))
    for rows, words in [(X["device"] == ODD, f"device is “{ODD}”"), (X["age"] > 67, r"age is from 6[789] to 79")]:
        report = kc.report(y, expit(np.where(rows, logit[::-1], logit)), X, resamples=20)
        assert re.search(f"does worst where {words.replace('$', '[$]')}", report.verdict)
    worst = report.worst_slices().iloc[0]
    rows, p = X["age"].between(worst["value"].left, 79), expit(np.where(rows, logit[::-1], logit))
    expected = 1 - log_loss(y[rows], p[rows]) / log_loss(y[rows], np.full(rows.sum(), y.mean()))
    assert (worst["rows"], worst["gain"]) == (rows.sum(), pytest.approx(expected))


@pytest.mark.parametrize("mean", [-1.5, -6])
def test_slices_that_differ_only_by_luck_are_seldom_called_clear(mean):
    samples = (log(3000, seed, mean) for seed in range(10))
    assert sum(kc.report(y, expit(logit), X).worst_slices()["clear"].any() for X, y, logit in samples) <= 1


def test_periods_stand_in_time_order_however_times_are_written():
    X, y, logit = log()
    days = pd.to_datetime(X["day"])
    expected = [roc_auc_score(y[days == day], logit[days == day]) for day in sorted(set(days))]
    in_hours = days + pd.to_timedelta(np.arange(len(X)) % 24, "h")
    seconds = (in_hours - pd.Timestamp(0)).dt.total_seconds()
    for column in (X["day"], in_hours.dt.tz_localize("Asia/Tokyo"), seconds):
        report = kc.report(y, expit(logit), X.assign(day=column), resamples=2)
        assert report.over_time()["auc"].tolist() == report.by("day")["auc"].tolist() == pytest.approx(expected)
    numbered = kc.report(y, expit(logit), time=(days - days.min()).dt.days, resamples=2)
    assert numbered.over_time()["auc"].tolist() == pytest.approx(expected) and len(numbered.over_time(4)) <= 4
    with pytest.raises(ValueError, match="`time=`"):
        kc.report(y, expit(logit), X[["age"]]).over_time()


def test_it_takes_estimators_and_reads_labels_by_their_classes():
    X, y, logit = log()
    frame = pd.DataFrame({"logit": logit, "answer": np.where(y, "yes", "no")})
    classifier = LogisticRegression().fit(frame[["logit"]], frame["answer"])
    auc = kc.report(frame["answer"], classifier, frame[["logit"]]).metrics["auc"]
    assert auc == pytest.approx(roc_auc_score(y, logit))
    regressor = LinearRegression().fit(X[["age"]], logit)
    assert kc.report(logit, regressor, X[["age"]]).metrics["r2"] == pytest.approx(regressor.score(X[["age"]], logit))
    for arguments in [(y, classifier), (classifier, frame, y)]:
        with pytest.raises((ValueError, TypeError), match=re.escape("write `kc.report(y, model, X)`")):
            kc.report(*arguments)
    with pytest.raises(ValueError, match="must be 'no', 'yes', but found 0, 1"):
        kc.report(y, classifier, frame[["logit"]])


@pytest.mark.slow
def test_the_page_of_a_model_starts_with_its_verdict_and_fits_a_narrow_screen(mixed_fm, tmp_path):
    from playwright.sync_api import sync_playwright

    require(shutil.which("chromium"), "Chromium is not installed")
    X, y = mixed_table(seed=2)
    report = kc.report("y", {ODD: mixed_fm, "W" * 200: np.full(len(y), 0.4)}, X.assign(y=y), resamples=5)
    assert report.metrics["auc"][ODD] == pytest.approx(roc_auc_score(y, predict(mixed_fm, X)))
    report.save(tmp_path / "report.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(offline=True, viewport={"width": 360, "height": 700})
        tab.goto((tmp_path / "report.html").as_uri())
        assert tab.locator("h3").all_inner_texts()[:4] == ["Verdict", "Field importance", "Curves", "Over time"]
        assert tab.locator(".verdict p").all_inner_texts() == report.verdict.splitlines()
        assert tab.locator(".bars span").first.inner_text() == "item" and tab.locator("i").count() == 0
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        sources = tab.locator("img").evaluate_all("images => images.map(i => [i.naturalWidth, i.currentSrc])")
    assert all(width < 500 for width, _ in sources) and b"2024-03-01" in base64.b64decode(sources[1][1].split(",")[1])


def test_no_column_of_the_table_keeps_the_page_from_being_made(monkeypatch):
    monkeypatch.setattr(page, "_picture", lambda description, draw: "")
    _, y, logit = log(200)
    numbers = pd.Series(np.arange(200) % 50)
    X = pd.DataFrame(
        {
            "no time": pd.Series([pd.NaT] * 200, dtype="datetime64[ns]"),
            "gaps in time": pd.to_datetime(numbers.where(numbers > 5), unit="D"),
            "dicts": [{"a": n} for n in numbers],
            "bytes": [bytes([200, n]) for n in numbers],
            "durations": pd.to_timedelta(numbers, "s"),
            "categories": numbers.astype("category"),
            "infinite": numbers.replace({0: np.inf, 1: -np.inf}),
            "nothing": None,
            "mixed": [n if n % 2 else f"v{n}" for n in numbers],
            "day or month": "03/04/2024",
            "arrow": numbers.astype("int64[pyarrow]").where(numbers > 2),
            "mostly 0": np.where(np.arange(200) < 25, np.arange(200.0), 0),
        }
    )
    report = kc.report(y, expit(logit), pd.concat([X, X[["mixed"]]], axis=1), resamples=2)
    assert "Over time" in report._repr_html_() and report.over_time().index[-1] == "(missing)"
