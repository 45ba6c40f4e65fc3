"""`kc.History` against a plain loop, and its promises: no leak, and serving equal to training."""

import math
import pickle
import re
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from support import ROOT, fickle_log

import keras_ctr as kc
from keras_ctr.exceptions import DataWarning, LeakWarning, StaleHistoryWarning

KEYS = ["user", ("user", "item")]
examples = settings(max_examples=25, derandomize=True, deadline=None)
seeds, waits = st.integers(0, 10**6), st.integers(0, 6)


def small_log(seed, rows=40):
    """In no order, with rows of one time, equal rows, and gaps among the users and the labels."""
    rng = np.random.default_rng(seed)
    users, items = rng.choice(["ann", "bob", "cy", None], rows), rng.integers(3, size=rows)
    X = pd.DataFrame({"time": rng.integers(rows // 2, size=rows), "user": users, "item": items})
    return X, np.where(rng.random(rows) < 0.1, np.nan, rng.integers(1, 6, rows))


def small_history(delay=0, lag=0, **options):
    return kc.History("time", KEYS, delay, lag, **{"half_lives": [2, 50]} | options)


def added(frame):
    return frame.filter(regex="_(log_gap|log_count|lift)").to_numpy()


def by_plain_loop(X, y, delay, lag, half_lives=(2, 50)):
    rows, wait, result = (
        [row | {"y": label} for row, label in zip(X.to_dict("records"), y, strict=True)],
        max(delay, lag),
        [],
    )
    for row in rows:
        known = [other for other in rows if row["time"] - other["time"] > wait and not math.isnan(other["y"])]
        mean, columns = sum(other["y"] for other in known) / max(len(known), 1), []
        for key in (["user"], ["user", "item"]):
            same = [other for other in rows if all(other[name] == row[name] and pd.notna(row[name]) for name in key)]
            ages = [row["time"] - other["time"] for other in same if row["time"] - other["time"] > lag]
            labels = [(row["time"] - other["time"] - wait, other["y"]) for other in same if other in known]
            columns.append(math.log1p(min([*ages, lag + 20 * max(half_lives)])))
            columns += [math.log1p(sum(0.5 ** ((age - lag) / h) for age in ages)) for h in half_lives]
            for h in half_lives:
                excess = sum(0.5 ** (age / h) * (label - mean) for age, label in labels)
                columns.append(excess / (5 + sum(0.5 ** (age / h) for age, _ in labels)))
        result.append(columns)
    return result


@examples
@given(seeds, waits, waits)
def test_the_columns_are_those_of_a_plain_loop(seed, delay, lag):
    X, y = small_log(seed)
    assert_allclose(added(small_history(delay, lag).fit_transform(X, y)), by_plain_loop(X, y, delay, lag), atol=1e-9)


@examples
@given(seeds, waits, waits, st.integers(0, 39))
def test_a_row_knows_nothing_of_later_rows_of_its_own_time_or_of_labels_within_the_delay(seed, delay, lag, row):
    (X, y), (other, labels) = small_log(seed), small_log(seed + 1)
    now, before = X["time"][row], added(small_history(delay, lag).fit_transform(X, y))[row]
    is_kept = (X["time"] < now - lag) | (X.index == row)
    changed = pd.concat([X[is_kept], other.assign(time=other["time"] + now - lag)])
    labels = np.append(np.where(X["time"] < now - delay, y, 1000 * labels)[is_kept], -labels)
    after = added(small_history(delay, lag).fit_transform(changed, labels))[is_kept[:row].sum()]
    assert_array_equal(after, before)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::keras_ctr.exceptions.StaleHistoryWarning")
@examples
@given(seeds, waits, waits, st.sampled_from([12, 1000]))
def test_serving_moment_by_moment_gives_what_training_gave(seed, delay, lag, max_rows):
    X, y = small_log(seed)
    trained, history = (
        added(small_history(delay, lag).fit_transform(X, y)),
        small_history(delay, lag, max_rows=max_rows),
    )
    for number, rows in enumerate(X.groupby("time").indices.values()):
        if number:
            assert_allclose(added(history.transform(X.iloc[rows])), trained[rows], atol=1e-9)
        history.update(X.iloc[rows], y[rows])


@pytest.mark.slow
@examples
@given(seeds, waits, st.booleans())
def test_rows_and_labels_that_come_late_twice_or_corrected_count_once_at_their_own_time(seed, delay, has_id):
    X, y = small_log(seed)
    X, rng = X.assign(request=range(len(X))), np.random.default_rng(seed)
    history = small_history(delay, row_id="request" if has_id else None)
    for labels in (None, np.zeros(len(y)), y, None, y):
        for rows in np.array_split(rng.permutation(len(X)), 3):
            rows = np.tile(rows, 2) if has_id else rows
            history.update(X.iloc[rows], None if labels is None else labels[rows])
    assert_allclose(added(history.transform(X)), by_plain_loop(X, np.nan_to_num(y), delay, 0), atol=1e-9)


def test_a_batch_with_equal_rows_counts_each_of_them_once_however_often_it_is_sent():
    day = pd.DataFrame({"time": 1, "user": ["ann"] * 3})
    history = kc.History("time", "user", half_lives=1).fit(day).update(day).update(day)
    assert history.tables()["user"]["rows_1"].tolist() == pytest.approx([3])


def test_it_may_start_with_no_rows_and_be_given_none():
    X, y = small_log(0)
    history = small_history().fit(X[:0], y[:0])
    assert added(history.transform(X[:1]))[0].tolist() == [math.log1p(1000), 0, 0, 0, 0] * 2
    assert history.tables()["user"].empty
    history.update(X, y).update(X[:0], y[:0])
    assert_allclose(added(history.transform(X)), by_plain_loop(X, y, 0, 0), atol=1e-9)


def test_transform_keeps_the_table_and_changes_nothing():
    X, y = small_log(0)
    X = X.set_axis([7] * len(X))
    history = small_history().fit(X.assign(stars=y), "stars")
    before, found = history.tables()["user"], history.transform(X)
    pd.testing.assert_frame_equal(found[list(X)], X)
    pd.testing.assert_frame_equal(history.tables()["user"], before)
    assert list(found) == list(history.get_feature_names_out()) and list(X) == ["time", "user", "item"]
    assert history.columns_[:5] == [
        "user_log_gap",
        "user_log_count_2",
        "user_log_count_50",
        "user_lift_2",
        "user_lift_50",
    ]
    assert history.transform(X[:0]).shape == (0, found.shape[1])


@pytest.fixture(scope="module")
def dated():
    X, y = small_log(0, 200)
    X["time"] = pd.Timestamp("2025-03-13") + X["time"] * pd.Timedelta("250ms")
    return X, (y > 3).astype(int)


def on_dates(X, y=None):
    return added(kc.History("time", KEYS, delay="1s").fit_transform(X, y))


@pytest.mark.parametrize(
    "written",
    [
        lambda times: times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda times: times.dt.strftime("%Y-%m-%dT%H:%M:%S.%f"),
        lambda times: times.dt.strftime("%d/%m/%Y %H:%M:%S.%f"),
        lambda times: times.dt.as_unit("ms").astype("int64"),
        lambda times: times.dt.as_unit("ms").astype("int64") / 1000,
    ],
)
def test_times_are_the_same_however_they_are_written(dated, written):
    X, y = dated
    assert_array_equal(on_dates(X.assign(time=written(X["time"])), y), on_dates(X, y))


def test_tables_files_ids_and_labels_are_the_same_however_they_are_written(dated, tmp_path):
    X, y = dated
    X.assign(y=y).to_csv(tmp_path / "log.csv", index=False)
    X.assign(y=y).to_parquet(tmp_path / "log.parquet")
    files = [(kc.read(tmp_path / name, label="y"),) for name in ("log.csv", "log.parquet")]
    tables = [
        (pl.from_pandas(X), y),
        (X.astype({"item": float, "user": "category"}), y),
        (X.assign(item=X["item"] + 2**60), y),
    ]
    for arguments in [*files, *tables, (X, y == 1), (X, np.where(y, "yes", "no"))]:
        assert_array_equal(on_dates(*arguments), on_dates(X, y))
    history = kc.History("time", KEYS, delay="1s").fit(X, y).update(*files[0])
    assert_array_equal(added(history.transform(X)), on_dates(X, y))


def test_without_labels_there_are_no_lifts(dated):
    assert_array_equal(on_dates(dated[0]), on_dates(*dated)[:, [0, 1, 2, 3, 7, 8, 9, 10]])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"time": lambda X: X["time"].mask(X.index == 3)}, {}, "Column 'time'.*a time in every row"),
        (
            {"time": lambda X: X["time"].astype(str).mask(X.index == 3, "soon")},
            {},
            "Column 'time' has the value 'soon'",
        ),
        ({"time": "soon"}, {}, "Column 'time' has the value 'soon'"),
        ({"time": lambda X: np.where(X.index == 3, np.nan, X.index)}, {}, "Column 'time'.*a number in every row"),
        ({}, {"time": "when"}, "no column 'when'"),
        ({}, {"keys": [("user", "shop")]}, "no column 'shop'"),
        ({}, {"keys": []}, "`keys` must"),
        ({}, {"delay": 600}, "give `delay` a unit"),
        ({}, {"delay": "600"}, "`delay` must be a duration"),
        ({}, {"lag": "-1h"}, "`lag` must be a duration"),
        ({}, {"half_lives": ["0s"]}, "`half_lives` must"),
        ({"time": 1}, {"lag": "1h"}, "plain numbers, so `lag`"),
        ({"user_log_gap": 1}, {}, "adds a column 'user_log_gap'"),
        ({"user": [[1, 2]] * 200}, {}, "Column 'user'"),
    ],
)
def test_bad_input_is_named(dated, change, options, message):
    with pytest.raises(ValueError, match=message):
        kc.History(**{"time": "time", "keys": KEYS} | options).fit(dated[0].assign(**change), dated[1])


def test_a_bad_batch_is_refused_whole(dated):
    X, y = dated
    X = X.assign(time=X["time"].dt.as_unit("ms").astype("int64"), site="a")
    history = kc.History("time", KEYS)
    with pytest.raises(NotFittedError):
        history.transform(X)
    before = added(history.fit_transform(X, np.where(y, "yes", "no")))
    for rows, labels, message in [
        (X.assign(time=X["time"] // 1000), None, "unit 'ms'"),
        (X.drop(columns="site"), None, "no column 'site'"),
        (X, np.where(y, "yes", "maybe"), "'maybe'"),
    ]:
        with pytest.raises(ValueError, match=message):
            history.update(rows, labels)
    assert_array_equal(added(history.transform(X)), before)


def day_of_new_users(day):
    return pd.DataFrame({"time": day, "user": 100 * day + np.arange(100), "item": 0}), np.arange(100) % 2


@pytest.mark.parametrize("options", [{"half_lives": 0.1}, {"max_rows": 400}])
def test_the_state_stops_growing(options):
    history, sizes = small_history(**options), []
    for day in range(40):
        history.update(*day_of_new_users(day))
        sizes.append(len(pickle.dumps(history)))
    assert max(sizes[20:]) < 1.1 * max(sizes[:20]) and len(history.tables()["user"]) <= 800
    with pytest.raises(ValueError, match="can only look back to"):
        history.transform(day_of_new_users(0)[0])
    with pytest.warns(DataWarning, match="leaves out 100 rows"):
        history.update(*day_of_new_users(0))


def test_one_row_from_the_far_future_makes_it_forget_nothing():
    X, y = small_log(0)
    history = small_history().fit(X, y).update(X[:1].assign(time=10**6)).update(X, y)
    assert_allclose(added(history.transform(X)), by_plain_loop(X, y, 0, 0), atol=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("every", "lag", "fresh", "stale"), [("min", 0, "50min", "3h"), ("min", "1D", "30h", "7D"), ("D", 0, "1D", "7D")]
)
def test_scoring_far_beyond_the_lag_warns(every, lag, fresh, stale):
    X = pd.DataFrame({"time": pd.date_range(end="2025-03-01", periods=100, freq=every), "user": "ann"})
    history = kc.History("time", ["user"], lag=lag).fit(X)
    history.transform(X.assign(time=X["time"] + pd.Timedelta(fresh)))
    with pytest.warns(StaleHistoryWarning, match="ends at 2025-03-01"):
        history.transform(X.assign(time=X["time"] + pd.Timedelta(stale)))


@pytest.mark.filterwarnings("error")
def test_a_key_that_gives_the_label_away_is_pointed_out():
    rng = np.random.default_rng(0)
    session = np.sort(rng.integers(400, size=1500))
    X, goes_on = pd.DataFrame({"time": session, "session": session}), np.append(np.diff(session) == 0, False)
    with pytest.warns(LeakWarning, match="'session'.*followed by another"):
        kc.History("time", ["session"]).fit(X, goes_on)
    X, has_bought = X.assign(time=X.index), rng.integers(2, size=400)[session]
    with pytest.warns(LeakWarning, match="'session_lift_.*`delay`"):
        kc.History("time", ["session"]).fit(X, has_bought)
    kc.History("time", ["session"], delay=20).fit(X, has_bought)


@pytest.mark.parametrize("as_amounts", [False, True])
def test_keys_are_picked_by_what_is_recent_in_them(as_amounts):
    X, y = fickle_log(20_000)
    history = kc.History("time").fit(
        X.sample(frac=1, random_state=0), pd.Series(y * (50 if as_amounts else 1)).sample(frac=1, random_state=0)
    )
    assert {frozenset(np.atleast_1d(key)) for key in history.keys_[:2]} == {
        frozenset(["item"]),
        frozenset(["user", "item"]),
    }
    assert "site" not in history.keys_ and pd.Timedelta("1h") in history.half_lives_


def test_a_trend_in_the_labels_makes_no_key_of_a_column_that_only_counts_the_days():
    X, y = fickle_log(20_000)
    falling = y * (np.random.default_rng(0).random(len(y)) < np.linspace(1, 0.1, len(y)) ** 2)
    assert kc.History("time", delay="30min").fit(X, falling).keys_[0] in ["item", ("user", "item")]


def test_labels_that_are_named_like_a_key_leave_it_its_column():
    X = small_log(0)[0]
    named, plain = (small_history().fit_transform(X, y) for y in (X["item"] > 1, X["item"].to_numpy() > 1))
    assert_array_equal(added(named), added(plain))


def test_without_labels_the_columns_with_the_most_values_are_the_keys():
    assert kc.History("time").fit(fickle_log(2000)[0]).keys_ == ["user", "item", "site"]


@pytest.mark.parametrize("seed", range(3))
def test_labels_that_tell_nothing_pick_no_key_by_luck(seed):
    X, y = fickle_log(2000)
    by_chance, unlabelled = (kc.History("time").fit(X, y) for y in (np.random.default_rng(seed).permutation(y), None))
    assert (by_chance.keys_, by_chance.half_lives_) == (unlabelled.keys_, unlabelled.half_lives_)


@pytest.mark.filterwarnings("ignore::keras_ctr.exceptions.StaleHistoryWarning")
@pytest.mark.parametrize("max_rows", [60, 1000])
def test_the_arithmetic_of_the_manual_gives_the_columns(dated, max_rows):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "logs.md").read_text(encoding="utf-8"), re.DOTALL)
    exec(next(block for block in blocks if "def columns" in block).split("\n\n\nstore")[0], manual := {})
    history = kc.History("time", KEYS, "1s", "500ms", half_lives=["2s", "1h"], max_rows=max_rows).fit(*dated)
    at = dated[0]["time"].max() + pd.Timedelta("2s")
    rows = pd.DataFrame({"time": at + pd.Timedelta("1500ms"), "user": ["ann", "bob", "new"], "item": [0, 9, 1]})
    tables, now = history.tables(at), rows["time"][0].timestamp()
    for row in history.transform(rows).to_dict("records"):
        for key, name, value in [
            (KEYS[0], "user", row["user"]),
            (KEYS[1], "user_x_item", (row["user"], str(row["item"]))),
        ]:
            found = manual["columns"](tables[key].to_dict("index").get(value), now, {"2s": 2, "1h": 3600}, 72_000.5)
            assert found == pytest.approx({ending: row[f"{name}_{ending}"] for ending in found}, abs=1e-6)


def test_a_pickle_goes_on_where_it_was():
    X, y = small_log(0, 200)
    is_early = X["time"] < 90
    history = pickle.loads(pickle.dumps(small_history(2, max_rows=80).fit(X[is_early], y[is_early])))
    history.update(X[X["time"] == 89], y[X["time"] == 89]).update(X[~is_early], y[~is_early])
    assert_allclose(added(history.transform(X[~is_early])), np.array(by_plain_loop(X, y, 2, 0))[~is_early], atol=1e-6)
    assert clone(history).get_params() == small_history(2, max_rows=80).get_params()


def test_it_stands_in_a_pipeline():
    X, y = fickle_log(4000)
    numbers = make_column_transformer(("drop", list(X)), remainder="passthrough")
    pipeline = make_pipeline(kc.History("time", ["item"]), numbers, LogisticRegression()).set_output(transform="pandas")
    assert pipeline.fit(X, y).score(X, y) > max(y.mean(), 1 - y.mean()) + 0.03


def test_threads_that_update_lose_nothing_and_do_not_disturb_one_that_scores():
    X, y = small_log(0, 400)
    X, y = X.assign(request=X.index, time=X["time"] + 1), np.nan_to_num(y)
    history, seen = small_history().fit(first := X[:1].assign(time=0), y[:1]), []

    def update(rows):
        for batch in np.array_split(rows, 10):
            history.update(X.iloc[batch], y[batch])

    threads = [threading.Thread(target=update, args=[rows]) for rows in np.split(np.arange(400), 4)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        seen.append(added(history.transform(first.assign(time=1))))
    assert all(np.allclose(columns, seen[0]) for columns in seen)
    whole = small_history().fit(pd.concat([first, X]), np.append(y[:1], y))
    assert_allclose(added(history.transform(X)), added(whole.transform(X)), atol=1e-9)
