"""Numbers and times get statistics of narrow bins where the labels follow those, and only there."""

import datetime

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_equal
from sklearn.metrics import roc_auc_score
from support import assert_agree

import keras_ctr as kc
from keras_ctr.fields import scales


def sales(rows=12_000):
    """Each price has an effect of its own, as has each week, and December is strong. `weight` acts smoothly."""
    rng = np.random.default_rng(0)
    price, day = rng.integers(500, size=rows), rng.integers(2000, size=rows)
    X = pd.DataFrame({"price": price + 0.99, "weight": rng.normal(size=rows)})
    X["time"] = pd.Timestamp("1968-01-01") + pd.to_timedelta(day * 86_400 + rng.integers(86_400, size=rows), "s")
    effects = rng.normal(size=(2, 500))
    logit = effects[0, price] + effects[1, (day + 4) // 7] + 2 * (X["time"].dt.month == 12) + X["weight"]
    return X, (rng.logistic(size=rows) < logit).astype(int)


def test_local_effects_get_keys_that_predict_new_rows_and_smooth_ones_get_none():
    X, y = sales()
    encoder = kc.FieldEncoder(statistics=True).fit(X[:9000], y[:9000])
    names = [name for name in encoder.statistics_.names if "×" not in name]
    rates = pd.DataFrame(encoder.transform(X[9000:])["statistics"][:, : len(names)], columns=names)
    scores = rates.apply(lambda column: roc_auc_score(y[9000:], column))
    assert scores["price in 1,024 bins"] > scores["price in fine bins"] + 0.05
    assert scores["time's week"] > scores["time's day"] + 0.03 and "time's month of the year" in names
    assert [name for name in names if name.startswith("weight")] == ["weight in fine bins"]


def test_noise_gets_no_narrow_bins():
    X, y = sales()
    names = kc.FieldEncoder(statistics=True).fit(X, np.random.default_rng(1).permutation(y)).statistics_.names
    usual = ["price in fine bins", "weight in fine bins", "time's day", "time's hour", "time's weekday"]
    assert [name for name in names if "×" not in name] == usual


def test_narrow_bins_are_the_same_in_every_encoder_and_once_saved():
    X, y = sales()
    encoder = kc.FieldEncoder(statistics=True).fit(X, y)
    frame = X[:200].mask(np.eye(200, 3) > 0)
    frame.loc[5:6, ["price", "time"]] = [[-1.0, pd.Timestamp("1901-02-28")], [1e9, pd.Timestamp("2100-03-01")]]
    assert_agree(encoder, frame)
    assert_equal(kc.FieldEncoder.from_config(encoder.get_config()).transform(frame), encoder.transform(frame))


@given(st.dates(datetime.date(1901, 3, 1), datetime.date(2099, 12, 31)), st.integers(0, 86_399))
def test_a_date_has_the_same_day_of_the_year_in_every_year(date, second):
    clock = (date - datetime.date(1970, 1, 1)).days * 86_400.0 + second
    march = datetime.date(date.year - (date.month < 3), 3, 1)
    assert scales.season(clock, 1) == (date - march).days
