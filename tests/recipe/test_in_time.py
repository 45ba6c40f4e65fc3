"""What a model may learn from a log: only what was known at each row's time, and only what lasts."""

import numpy as np
import pandas as pd
import pytest
import simulated
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, softmax
from sklearn.metrics import log_loss
from support import assert_agree

import keras_ctr as kc
from keras_ctr.data.rows import Rows
from keras_ctr.engine.encoding import encode
from keras_ctr.fields.arrays import concatenate, take
from keras_ctr.fields.base import UNKNOWN
from keras_ctr.io.labels import labelled
from keras_ctr.io.tables import as_table
from keras_ctr.recipe.split import Split
from keras_ctr.regularization import RARE
from keras_ctr.statistics.evidence import lasting_effect_of
from keras_ctr.statistics.witnesses import Witnesses
from keras_ctr.tasks import Binary

START = pd.Timestamp("2024-03-01")


def ads(rows, days, seed=0):
    rng = np.random.default_rng(seed)
    ad, site = rng.integers(12, size=rows), rng.integers(3, size=rows)
    y = (rng.logistic(size=rows) < rng.normal(size=12)[ad] + site - 1).astype(int)
    return pd.DataFrame({"ad": ad, "site": site}).astype(str).radd("id "), y, rng.integers(days, size=rows)


def numbered(encoder, X, y, on_disk=False):
    (arrays,) = encode(encoder, X, y, task=Binary())
    arrays["row"] = np.arange(len(X))
    return Rows([take(arrays, slice(first, first + 70)) for first in range(0, len(X), 70)], on_disk)


def in_order(rows):
    arrays = concatenate(list(rows))
    return take(arrays, np.argsort(arrays["row"]))


def count_in(statistics, features, key):
    """Undoes the scaling of a key's count."""
    column = [name for group in statistics.groups for name in group.features].index(f"count of {key}")
    key = statistics.names.index(key)
    return np.expm1(2 * features[:, column] * statistics.spreads[key] + statistics.centres[key])


@settings(max_examples=10)
@given(st.integers(0, 299), st.integers(0, 6))
def test_statistics_see_a_label_only_once_it_is_complete(row, delay):
    X, y, days = ads(300, 20)
    encoder, trained, held_out = kc.FieldEncoder(statistics=True).fit(X, y), [], []
    for labels in (y, np.where(np.arange(300) == row, 1 - y, y)):
        split = Split(encoder, numbered(encoder, X, labels), times=days, delay=delay)
        trained.append(in_order(split.everything)["statistics"])
        held_out.append(split.statistics.for_held_out(in_order(split.rows))["statistics"])
    changed, longest_lag = (trained[0] != trained[1]).any(axis=1), 2
    assert not changed[days <= days[row] + delay].any()
    assert changed[(days > days[row] + delay + 1 + longest_lag) & (X["ad"] == X["ad"][row])].all()
    assert (held_out[0] != held_out[1]).any() == (days[row] + delay <= days.max())


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_training_row_has_what_a_plain_loop_finds_up_to_an_eighth_of_the_log_before_it(on_disk):
    X, y, days = ads(1000, 20)
    encoder = kc.FieldEncoder(statistics=True).fit(X, y)
    found = in_order(Split(encoder, numbered(encoder, X, y, on_disk), times=days, delay=3).everything)
    statistics, ids = encoder.statistics_, encoder.transform(X)["ids"][:, 0]
    prior, mean, counts = statistics.priors[0], statistics.mean, count_in(statistics, found["statistics"], "ad")

    def as_of(day, row):
        is_earlier = (days < day) & (X["ad"] == X["ad"][row]).to_numpy()
        labels = y[is_earlier & (days + 3 < day)]
        rate = logit((labels.sum() + prior * mean) / (len(labels) + prior)) - logit(mean)
        return rate, is_earlier.sum(), ids[row] if is_earlier.sum() >= RARE else UNKNOWN

    lags = []
    for row in range(len(X)):
        ours = pytest.approx((found["statistics"][row, 0], counts[row], found["ids"][row, 0]), abs=1e-3)
        lags.append(next(lag for lag in range(10) if as_of(days[row] - lag, row) == ours))
    assert np.bincount(lags) / len(X) == pytest.approx([1 / 3] * 3, abs=0.08)


@settings(max_examples=10)
@given(st.integers(0, 19))
def test_which_values_come_later_changes_nothing_that_an_earlier_row_is_told(day):
    X, y, days = ads(1000, 20)
    known = []
    for table in (X, X.assign(ad=X["ad"].mask(days > day, "id 0"))):
        encoder = kc.FieldEncoder(statistics=True).fit(table, y)
        found = in_order(Split(encoder, numbered(encoder, table, y), times=days).everything)
        known.append(found["ids"][days <= day, 0] != UNKNOWN)
    assert_array_equal(*known)


def test_rows_whose_labels_are_pending_are_counted_until_the_next_rows_come():
    X, y, _ = ads(600, 20)
    pending = pd.DataFrame({"ad": ["id 0"] * 7 + ["new"] * 3, "site": "id 1"})
    encoder, asked = kc.FieldEncoder(statistics=True).fit(X, y), pending.iloc[[0, -1]]
    before, statistics = encoder.transform(asked)["statistics"], encoder.statistics_
    encoder.count_pending(labelled(pending, np.ones(10)))
    after = encoder.transform(asked)["statistics"]
    assert_allclose(after[:, : len(statistics.keys)], before[:, : len(statistics.keys)], atol=1e-6)
    expected = np.array([(X["ad"] == "id 0").sum() + 7, 3])
    assert count_in(statistics, after, "ad") == pytest.approx(1 + (expected - 1) * 600 / 610, abs=1e-2)
    assert_array_equal(kc.FieldEncoder.from_config(encoder.get_config()).transform(asked)["statistics"], after)
    assert_agree(encoder, pending)

    complete = encoder.grown(labelled(pending, np.ones(10)), Binary().clicks(encoder))[0].transform(asked)["statistics"]
    assert count_in(statistics, complete, "ad") == pytest.approx(expected, abs=1e-2)
    assert (complete[:, 0] > after[:, 0]).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_log_keeps_the_cross_that_lasts_and_none_that_holds_a_day(seed):
    rng, rows = np.random.default_rng(seed), 20_000
    hours, (ad, site, slot) = np.sort(rng.uniform(0, 14 * 24, rows)), rng.integers(10, size=(3, rows))
    passing, lasting = rng.normal(size=(14, 10))[hours.astype(int) // 24, ad], rng.normal(size=(10, 10))[site, slot]
    X = pd.DataFrame({"ad": ad, "site": site, "slot": slot}).astype(str).radd("id ")
    X["time"] = START + pd.to_timedelta(hours, "h")
    table, names = labelled(as_table(X), (rng.logistic(size=rows) < passing + 0.5 * lasting).astype(int)), {}
    for order, times in {"shuffled": None, "log": hours}.items():
        encoder = kc.FieldEncoder(statistics=True)
        encoder.fit_table(table, Binary().clicks(encoder), Witnesses(table, times))
        names[order] = [name for name in encoder.statistics_.names if " × " in name]
    assert "ad × time's day" in names["shuffled"]
    assert names["log"][0] == "site × slot" and not any("time's day" in name for name in names["log"])


def test_in_a_log_the_last_eighth_of_a_growing_column_stands_where_later_values_will():
    rng, step = np.random.default_rng(0), np.arange(1600)
    X = pd.DataFrame({"time": START + pd.to_timedelta(step, "h"), "serial": step + 0.5, "stock": -step - 0.5})
    X["price"], X["launched"] = rng.normal(size=1600), np.maximum(step - 1500.5, 0)
    table = labelled(as_table(X), rng.integers(2, size=1600))
    shuffled, log = kc.FieldEncoder(statistics=True), kc.FieldEncoder(statistics=True)
    shuffled.fit_table(table, Binary().clicks(shuffled))
    log.fit_table(table, Binary().clicks(log), Witnesses(table, step))

    later = pd.DataFrame({"time": [START + pd.Timedelta("99D")], "serial": 9e3, "stock": -9e3})
    asked = pd.concat([X, later.assign(price=0, launched=0)])
    names = [name for group in log.statistics_.groups for name in group.features]
    ranks = [names.index(f"rank of {name}") for name in ("time", "serial", "stock")]
    ours, theirs = log.transform(asked), shuffled.transform(asked)
    for places in (ours["numbers"][:, :2], ours["statistics"][:, ranks]):
        assert (places[1400:] == places[-1]).all() and (places[1100] != places[-1]).all()
    assert (theirs["numbers"][1400, :2] != theirs["numbers"][-1, :2]).all()
    assert_allclose(ours["numbers"][:, 2:], theirs["numbers"][:, 2:], atol=0.05)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The FM validated better")
def test_new_articles_are_not_taken_for_the_flops_among_the_earlier_ones():
    """An article that does well is shown more often, so having a row of the table would give its rate away."""
    rng = np.random.default_rng(0)
    appeal = rng.normal(size=2500)
    article = np.repeat(np.arange(2500), np.where(appeal > 0, 12, 1))
    truth = expit(1.5 * appeal[article] - 1.5)
    X = pd.DataFrame({"article": article, "site": rng.integers(5, size=len(article))}).astype(str).radd("id ")
    X["time"], y = START + pd.to_timedelta(10 * article, "min"), (rng.random(len(X)) < truth).astype(int)
    is_past = article < 2000
    classifier = kc.CTRClassifier(random_state=0).fit(X[is_past], y[is_past])
    predictions = classifier.predict_proba(X[~is_past])[:, 1]
    assert predictions.mean() == pytest.approx(y[~is_past].mean(), rel=0.1)
    assert log_loss(y[~is_past], predictions) < 1.01 * log_loss(y[~is_past], np.full(len(predictions), y.mean()))


@pytest.mark.slow
def test_users_do_not_look_busier_for_the_rows_whose_labels_are_pending():
    rng = np.random.default_rng(0)
    activity = rng.normal(size=4000)
    user, day = rng.choice(4000, 20_000, p=softmax(activity)), np.sort(rng.uniform(0, 100, 20_000))
    X = pd.DataFrame({"user": user}).astype(str).radd("id ").assign(time=START + pd.to_timedelta(day, "D"))
    truth = expit(activity[user] - 3)
    is_known = (rng.random(len(X)) < truth) & (day < 50)
    classifier = kc.CTRClassifier(random_state=0, label_delay="30D").fit(X[day < 80], is_known[day < 80])
    assert classifier.predict_proba(X[day >= 80])[:, 1].mean() == pytest.approx(truth[day >= 80].mean(), rel=0.1)


def test_a_count_that_only_grows_with_time_is_no_outlier_on_the_next_day():
    """Today's count is nearly the same for all rows at the end of a day, but is 0 tomorrow."""
    X, y = simulated.campaigns(4, 2000)
    table = labelled(as_table(X[:6000]), y[:6000])
    witnesses = Witnesses(table, X["time"][:6000].astype("int64").to_numpy(float))
    encoder = kc.FieldEncoder(statistics=True)
    encoder.fit_table(table, Binary().clicks(encoder), witnesses)
    names = [name for group in encoder.statistics_.groups for name in group.features]
    counts = pd.DataFrame(encoder.transform(X[6000:])["statistics"], columns=names).filter(like="count of")
    assert "count of time's weekday" in counts and counts.mean().abs().max() < 1.5


@given(st.integers(0, 1000), st.booleans())
@settings(max_examples=10, deadline=None)
def test_the_evidence_that_lasts_is_that_of_a_plain_loop(seed, in_order):
    rng = np.random.default_rng(seed)
    groups, periods = rng.integers(20, size=400), rng.permutation(400) % 16
    periods = np.sort(periods) if in_order else periods
    residuals, variances = rng.normal(size=400) / 2 + groups % 2 / 4, rng.uniform(0.1, 0.25, 400)
    found, expected = lasting_effect_of(groups, residuals, variances, periods), 0
    for row in range(400):
        is_known = (groups == groups[row]) & (periods <= periods[row] - 2)
        effect = residuals[is_known].sum() / (variances[is_known].sum() + found.strength)
        expected += effect * residuals[row] - effect**2 * variances[row] / 2
    assert found.evidence == pytest.approx(expected, abs=1e-3)
