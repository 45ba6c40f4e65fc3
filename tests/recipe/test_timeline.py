"""Logs: recognising them, splitting them by time, and labels that come late."""

import datetime
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from support import QUICK

import keras_ctr as kc
from keras_ctr.exceptions import DataWarning, ModelWarning
from keras_ctr.io.labels import labelled
from keras_ctr.io.tables import as_table
from keras_ctr.recipe.timeline import Timeline, timeline_of
from keras_ctr_cli import main

START, DAY = pd.Timestamp("2024-03-01"), pd.Timedelta("1D")


def conversions(rows=3000, days=20, seed=0):
    """A log in time order, its final labels, their probabilities, and when each label came: a day later on average."""
    rng = np.random.default_rng(seed)
    time = (START + DAY * pd.Series(np.sort(rng.uniform(0, days, rows)))).dt.floor("s")
    ad, site = rng.integers(30, size=rows), rng.integers(5, size=rows)
    truth = expit(rng.normal(size=30)[ad] + 0.5 * rng.normal(size=5)[site] - 1)
    X = pd.DataFrame({"ad": ad, "site": site}).astype(str).radd("id ").assign(shown=time)
    return X, (rng.random(rows) < truth).astype(int), truth, time + DAY * rng.exponential(size=rows)


def column_of(X, validation=None, fields=None, time=None, group=None):
    timeline = timeline_of(
        as_table(X), validation if validation is None else as_table(validation), fields, time, group, None
    )
    return timeline and timeline.column


def unix(times):
    return (times - pd.Timestamp(0)) // pd.Timedelta("1s")


WRITTEN = {
    "zoned": lambda times: times.dt.tz_localize("Asia/Tokyo"),
    "ISO": lambda times: times.astype(str),
    "day first": lambda times: times.dt.strftime("%d/%m/%Y %H:%M"),
    "dates": lambda times: times.dt.date,
    "milliseconds": lambda times: 1000 * unix(times),
    "digits": lambda times: times.dt.strftime("%y%m%d%H").astype(int),
    "with gaps": lambda times: times.mask(times.index % 50 == 0),
}


@pytest.mark.parametrize("written", WRITTEN.values(), ids=WRITTEN)
def test_a_log_is_recognized_however_its_times_are_written(written):
    X = conversions()[0]
    log = X.assign(shown=written(X["shown"]))
    assert column_of(log) == column_of(log[::-1]) == "shown"
    assert column_of(log.sample(frac=1, random_state=0)) is None
    complete = Timeline("shown", label_delay="5D", is_recognized=True).is_complete(as_table(log))
    assert complete.mean() == pytest.approx(0.75, abs=0.02)


def test_what_is_a_log_and_what_is_not():
    X = conversions()[0]
    shuffled, days = X.sample(frac=1, random_state=0), (X["shown"] - START).dt.days
    assert column_of(shuffled.sort_values("shown", key=lambda times: times.dt.date)) == "shown"
    assert column_of(X.assign(joined=shuffled["shown"].to_numpy(), row=X.index).iloc[:, ::-1]) == "shown"
    assert column_of(X.sort_values(["ad", "shown"])) is None
    assert column_of(X.assign(shown=START)) is None
    assert column_of(X.drop(columns="shown").assign(day=days)) == "day"
    assert column_of(X.drop(columns="shown").assign(lead_time=days, row=X.index)) is None
    assert column_of(X, time=False) is column_of(X, group="ad") is None
    assert column_of(X[:2000], X[2000:]) == "shown"
    assert column_of(X[1::2], X[::2]) is column_of(X, X.drop(columns="shown")) is None


@pytest.mark.parametrize("cell", [["a", "b"], {"a": 1}, 1j, DAY, b"\xff", None, np.ones(3), True, pd.Period("2024")])
@pytest.mark.parametrize("name", ["other", "time"])
def test_columns_of_other_things_do_not_disturb_the_search(cell, name):
    X = conversions(100)[0]
    assert column_of(X.assign(**{name: [cell] * len(X)})) == "shown"


@pytest.mark.parametrize("delay", ["36h", pd.Timedelta("36h"), datetime.timedelta(hours=36), np.timedelta64(36, "h")])
def test_the_last_span_is_left_out_also_where_validation_rows_end_the_log(delay):
    X, y, *_ = conversions()
    is_complete = X["shown"] <= X["shown"].max() - pd.Timedelta("36h")
    parts = Timeline("shown", label_delay=delay).complete(labelled(X[:2000], y[:2000]), labelled(X[2000:], y[2000:]))
    assert list(map(len, parts)) == [2000, is_complete.sum() - 2000, 0]
    in_seconds = Timeline("shown", label_delay=36 * 3600).is_complete(as_table(X.assign(shown=unix(X["shown"]))))
    assert_array_equal(in_seconds, is_complete)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"label_delay": "soon"}, "must be a duration.*'soon'"),
        ({"label_delay": "-1D"}, "must be a duration.*'-1D'"),
        ({"label_delay": 3}, "'shown' holds dates"),
        ({"label_delay": "3"}, "must be a duration.*'3'"),
        ({"label_delay": "1D", "split_by_time": "step"}, "'step' holds plain numbers"),
        ({"label_delay": "30D"}, "None of these 300 rows has a complete label"),
        ({"label_delay": "1D", "split_by_time": False}, "Name their column"),
    ],
)
def test_a_delay_that_cannot_be_applied_is_refused(options, message):
    X, y, *_ = conversions(300)
    with pytest.raises(ValueError, match=message):
        kc.CTRClassifier(**options).fit(X.assign(step=X.index), y)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("days", [7, 90])
def test_labels_that_collapse_at_the_end_are_told_from_a_daily_rhythm(seed, days):
    X, y, _, arrival = conversions(20_000, days, seed)
    at_night = X["shown"].dt.hour >= 18
    timeline, table = Timeline("shown"), as_table(X)
    with warnings.catch_warnings(action="error"):
        timeline.warn_of_late_labels(table, y * (~at_night | (X.index % 3 == 0)).to_numpy())
    late = y * (arrival <= X["shown"].max()).to_numpy()
    for targets in (late, np.column_stack([y, np.where(X.index % 10, 9.5 * late, np.nan)])):
        with pytest.warns(DataWarning, match="label rate falls.*label_delay"):
            timeline.warn_of_late_labels(table, targets)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The FM validated better")
def test_with_their_delay_late_labels_give_the_true_rate_of_the_next_day(tmp_path):
    X, y, truth, arrival = conversions(20_000, 15)
    is_past = X["shown"] < START + 14 * DAY
    known = (y * (arrival < START + 14 * DAY))[is_past]
    with pytest.warns(DataWarning, match="label rate falls"):
        naive = kc.CTRClassifier("fm", **QUICK).fit(X[is_past], known)
    assert naive.predict_proba(X[~is_past])[:, 1].mean() < 0.7 * truth[~is_past].mean()

    with warnings.catch_warnings(action="error", category=DataWarning):
        classifier = kc.CTRClassifier(random_state=0, max_epochs=6, label_delay=4 * DAY).fit(X[is_past], known)
    predictions = classifier.predict_proba(X[~is_past])[:, 1]
    assert predictions.mean() == pytest.approx(truth[~is_past].mean(), rel=0.1)
    assert np.corrcoef(predictions, truth[~is_past])[0, 1] > 0.9

    classifier.save(tmp_path)
    loaded = kc.load(tmp_path).set_params(max_epochs=1)
    with pytest.warns(kc.exceptions.RepeatWarning, match="rows before, so they are left out"):
        loaded.partial_fit(X, y * (arrival <= X["shown"].max()))
    added = loaded.model_.encoder.rows_ - classifier.model_.encoder.rows_
    assert added == X["shown"].between(X["shown"][is_past].max() - 4 * DAY, X["shown"].max() - 4 * DAY, "right").sum()


@pytest.mark.slow
def test_a_log_is_split_as_if_its_column_were_named_also_from_a_file(tmp_path, capsys):
    X, y, *_ = conversions()
    named = kc.CTRClassifier("fm", max_epochs=2, random_state=0, split_by_time="shown").fit(X, y)
    X.assign(y=y).to_csv(log := str(tmp_path / "log.csv"), index=False)
    command = [
        "train",
        log,
        "--label",
        "y",
        "--model",
        "fm",
        "--max-epochs",
        "2",
        "--seed",
        "0",
        "--out",
        str(tmp_path),
    ]
    assert main(command) == 0 and "the rows are split by this time" in capsys.readouterr().out
    found, later = kc.load(tmp_path), X.assign(shown=X["shown"] + 30 * DAY)
    assert found.choices_["split_by_time"] == named.choices_["split_by_time"] == "shown"
    with warnings.catch_warnings(action="error", category=ModelWarning):
        assert_allclose(found.predict_proba(later), named.predict_proba(later), atol=1e-6)

    assert main([*command, "--no-split-by-time"]) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["choices"]["split_by_time"] is None
    at_random = kc.load(tmp_path)
    with warnings.catch_warnings(record=True, action="always", category=ModelWarning) as caught:
        for rows, count in ((X, 0), (X[-1:], 0), (later[:1], 1), (later, 1)):
            at_random.predict_proba(rows)
            assert sum("after the training period" in str(warning.message) for warning in caught) == count


@pytest.mark.slow
def test_an_update_takes_a_window_whose_new_rows_are_all_of_one_date():
    X, y, *_ = conversions()
    X["shown"] = X["shown"].dt.floor("D")
    is_past = X["shown"] < X["shown"].max()
    classifier = kc.CTRClassifier("lr", max_epochs=1, refit=False, random_state=0).fit(X[is_past], y[is_past])
    with pytest.warns(kc.exceptions.RepeatWarning):
        classifier.partial_fit(X[1500:], y[1500:])
    assert classifier.model_.encoder.rows_ == len(X) and classifier.validation_metrics_


class Spy(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_, self.trained_ = np.unique(y), X["shown"]
        return self

    def predict_proba(self, X):
        self.scored_ = X["shown"]
        return np.full((len(X), 2), 0.5)


@pytest.mark.parametrize("delay", [0, 2])
def test_compare_scores_a_log_on_its_latest_complete_rows(delay):
    X, y, *_ = conversions()
    spy = kc.compare(X, y, [Spy()], label_delay=delay * DAY, return_models=True)[1]["Spy"]
    complete = X["shown"][X["shown"] <= X["shown"].max() - delay * DAY]
    before = complete[: int(0.8 * len(complete))]
    assert spy.scored_.equals(complete[len(before) :])
    assert spy.trained_.equals(before[before <= before.max() - delay * DAY])
