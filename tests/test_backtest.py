"""`kc.backtest` against a plain loop, and its promise that no period knows a later row."""

import pickle

import numpy as np
import pandas as pd
import pytest
import simulated
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import ttest_rel
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from support import fickle_log

import keras_ctr as kc
from keras_ctr_cli import main


def days(count=6, rows=80, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"day": np.repeat(np.arange(count), rows), "x": rng.normal(size=count * rows)})
    return X.assign(item=rng.integers(4, size=len(X))), (rng.logistic(size=len(X)) < X["x"]).astype(int).to_numpy()


def scores(table):
    return table.drop(columns="seconds")


@pytest.mark.parametrize("refresh", ["fit", "partial_fit", None])
@pytest.mark.parametrize("delay", [0, 1])
def test_the_scores_are_those_of_a_plain_loop(refresh, delay):
    X, y = days(7)
    order = np.random.default_rng(0).permutation(len(X))
    options = {"time": "day", "every": 1, "periods": 3, "refresh": refresh, "label_delay": delay, "verbose": 0}
    table = kc.backtest(X.iloc[order], y[order], {"bayes": GaussianNB(var_smoothing=0)}, **options)
    for day in range(4 - delay, 7 - delay):
        known, today = X["day"] < (day if refresh else 4 - delay) - delay, X["day"] == day
        p = GaussianNB(var_smoothing=0).fit(X[known], y[known]).predict_proba(X[today])[:, 1]
        expected = [roc_auc_score(y[today], p), log_loss(y[today], p), p.sum() / y[today].sum(), 80]
        assert_allclose(table.loc[("bayes", day), ["auc", "log_loss", "calibration_ratio", "rows"]], expected)


def with_history():
    columns = make_column_transformer(("passthrough", ["x", "item_lift_2", "item_log_count_2"]))
    return make_pipeline(kc.History("day", ["item"], half_lives=[2]), columns, LogisticRegression())


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 100), st.sampled_from(["fit", None]), st.integers(0, 1), st.sampled_from([1, 2]))
def test_no_period_depends_on_later_rows(seed, refresh, delay, every):
    (X, y), (other, other_y) = days(10 + delay, seed=seed), days(10 + delay, seed=seed + 1)
    models, is_later = {"plain": LogisticRegression(), "history": with_history()}, X["day"] >= 10 - every
    options = {"every": every, "refresh": refresh, "label_delay": delay, "verbose": 0}
    whole = kc.backtest(X, y, models, periods=3, **options)
    changed = kc.backtest(X.mask(is_later, other), np.where(is_later, other_y, y), models, periods=3, **options)
    is_kept = X["day"] < 10 - every + delay
    cut = kc.backtest(X[is_kept], y[is_kept], models, periods=2, **options)
    for table in (whole, changed):
        pd.testing.assert_frame_equal(scores(table).loc[cut.index], scores(cut))


@pytest.mark.slow
@pytest.mark.parametrize("refresh", ["fit", "partial_fit"])
def test_ours_know_no_later_row_and_no_label_that_was_still_to_come(refresh):
    X, y = fickle_log(4320)  # a day and a half
    model = kc.CTRClassifier("lr", history=kc.History("time", ["item"]), label_delay="30min", random_state=0)
    options = {"every": "6h", "periods": 2, "refresh": refresh, "refit": False, "verbose": 0}
    table = kc.backtest(X, y, {"ours": model}, **options)
    assert table.index[0] == ("ours", pd.Timestamp("2025-03-02")) and table["rows"].tolist() == [720, 660]
    assert table["auc"].min() > 0.65  # fashions change with each period, so only a fresh history knows them

    is_later = X["time"] >= "2025-03-02 06:00"
    changed = kc.backtest(X.assign(item=X["item"].mask(is_later, 0)), y ^ is_later, {"ours": model}, **options)
    pd.testing.assert_frame_equal(scores(changed)[:1], scores(table)[:1])
    assert not hasattr(model, "model_")


def test_the_intervals_are_paired_by_period_and_the_plot_has_each_model():
    models = {"linear": LogisticRegression(), "$base$": DummyClassifier()}
    table = pickle.loads(pickle.dumps(kc.backtest(*days(), models, every=1, periods=4, verbose=0)))
    expected = ttest_rel(table.loc["linear", "log_loss"], table.loc["$base$", "log_loss"]).confidence_interval()
    assert_allclose(table.differences.loc[("linear", "$base$", "log_loss"), ["low", "high"]], expected)
    assert table.intervals.loc[("$base$", "auc")].tolist() == [0.5] * 3
    figure = table.plot()
    assert [text.get_text() for text in figure.legends[0].texts] == list(models) and figure._repr_png_()
    assert_allclose(figure.axes[0].lines[0].get_ydata(), table.loc["linear", "auc"])


def test_periods_follow_the_calendar_of_the_zone_and_skip_days_without_rows():
    X, y = days()
    X["day"] = pd.Timestamp("2025-03-03 01:00", tz="Asia/Tokyo") + pd.to_timedelta(3 * X["day"], "D")
    for every, starts in [("1D", ["03-15", "03-18"]), ("7D", ["03-10", "03-17"])]:
        table = kc.backtest(X, y, [DummyClassifier()], every=every, periods=2, verbose=0)
        assert list(table.index.unique("period")) == [pd.Timestamp(f"2025-{day}", tz="Asia/Tokyo") for day in starts]


def test_amounts_and_weights_are_scored_as_such():
    X, _ = days()
    weights = np.linspace(1, 2, len(X))
    table = kc.backtest(X, "x", [DummyRegressor()], every=1, periods=1, sample_weight=weights, verbose=0)
    mean = np.average(X["x"][:400], weights=weights[:400])
    assert table["rmse"].item() == pytest.approx(np.average((X["x"][400:] - mean) ** 2, weights=weights[400:]) ** 0.5)


@pytest.mark.parametrize(
    "change, options, message",
    [
        (None, {"periods": 6}, "'day' runs from 0.0 to 5.0. That gives 5 periods.*periods=6"),
        (None, {"label_delay": 2}, "That gives 1 periods"),
        (None, {"periods": 0}, "`periods` must be"),
        (None, {"every": 0}, "longer than 0"),
        (None, {"every": "1D"}, "holds plain numbers"),
        (None, {"time": "when"}, "no column 'when'"),
        (None, {"refresh": "daily"}, "`refresh` must be"),
        (None, {"refresh": "partial_fit"}, "'linear' has no `partial_fit`"),
        (lambda X, y: (X, y * (X["day"] != 4)), {}, "period of 4.0 needs both classes"),
        (lambda X, y: (X, y * (X["day"] > 3)), {}, "rows before 4.0 needs both classes"),
        (lambda X, y: (X.sample(frac=1, random_state=0), y), {}, "`time=`"),
        (lambda X, y: (X.assign(day=X["day"].mask(X.index == 7)), y), {}, "'day'.*every row"),
    ],
)
def test_bad_input_is_named(change, options, message):
    rows = change(*days()) if change else days()
    with pytest.raises(ValueError, match=message):
        kc.backtest(*rows, {"linear": LogisticRegression()}, **{"every": 1, "periods": 2, "verbose": 0} | options)


class Mortal(ClassifierMixin, BaseEstimator):
    """Notes the last day of each fit, and dies on one of them."""

    fits, fatal = [], None

    def fit(self, X, y):
        if X["day"].max() == Mortal.fatal:
            raise KeyboardInterrupt
        Mortal.fits.append(X["day"].max())
        self.model_, self.classes_ = LogisticRegression().fit(X, y), np.unique(y)
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)


def test_a_run_that_was_cut_off_resumes_and_another_is_refused(tmp_path, monkeypatch, capsys):
    (X, y), options = days(), {"every": 1, "periods": 3, "checkpoint": tmp_path}
    monkeypatch.setattr(Mortal, "fatal", 4)
    with pytest.raises(KeyboardInterrupt):
        kc.backtest(X, y, [Mortal()], **options)
    monkeypatch.setattr(Mortal, "fatal", None)
    monkeypatch.setattr(Mortal, "fits", [])
    resumed = kc.backtest(X, y, [Mortal()], **options)
    assert Mortal.fits == [4] and "3/3" in capsys.readouterr().err
    pd.testing.assert_frame_equal(scores(resumed), scores(kc.backtest(X, y, [Mortal()], every=1, periods=3)))
    with pytest.raises(ValueError, match="differs in its rows"):
        kc.backtest(X, 1 - y, [Mortal()], **options)


@pytest.mark.slow
def test_the_command_compares_ways_to_refresh_and_resumes(tmp_path, capsys):
    X, y = simulated.campaigns(3, rows=600)
    X.assign(clicked=y).to_csv(tmp_path / "log.csv", index=False)
    command = ["backtest", str(tmp_path / "log.csv"), "--label", "clicked", "--models", "lr", "--periods", "2"]
    command += ["--refresh", "partial_fit,none", "--max-epochs", "1", "--checkpoint", str(tmp_path / "kept")]
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert "lr, none" in printed and "2025-01-03" in printed and "lr, partial_fit minus" in printed
    assert main(command) == 0 and capsys.readouterr().out == printed
