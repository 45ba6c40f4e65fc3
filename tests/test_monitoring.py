import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import simulated
from hypothesis import given
from hypothesis import strategies as st
from support import QUICK, ROOT, mixed_table

import keras_ctr as kc
from keras_ctr.fields.whole import IdAndNumber
from keras_ctr.monitoring import stability
from keras_ctr.monitoring.shifts import drift
from keras_ctr_cli import main

FORMAT_1 = ROOT / "tests" / "saved" / "format_1"


def shop(rows, seed):
    """Most users are rare, most discounts are 0, and there is a column of each kind."""
    rng = np.random.default_rng(seed)
    words = np.char.add("w", rng.zipf(1.5, (rows, 4)).astype(str))
    X = pd.DataFrame(
        {
            "user": np.char.add("u", rng.integers(3000, size=rows).astype(str)),
            "item": rng.zipf(1.3, rows) % 5000,
            "city": rng.choice(["Rome", "Oslo", "Lima", None], rows, p=[0.6, 0.3, 0.05, 0.05]),
            "price": rng.lognormal(3, 1, rows).round(2),
            "weight": rng.lognormal(1.5, 1, rows),
            "discount": np.where(rng.random(rows) < 0.9, 0, rng.lognormal(0, 2, rows)),
            "time": pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.normal(13, 3, rows), "h"),
            "query": [" ".join(row) for row in words],
            "seen": [list(rng.zipf(1.3, length) % 5000) for length in rng.integers(4, size=rows)],
            "content": list(rng.normal(size=(rows, 3))),
            "page": rng.integers(200, size=rows),
        }
    )
    X["time"] += pd.to_timedelta(rng.integers(20, size=rows), "D")
    return X, rng.logistic(size=rows) < np.log(X["price"]) - 3


@pytest.fixture(scope="module")
def model():
    X, y = shop(4000, seed=0)
    kinds = {"query": kc.fields.Text(), "seen": kc.fields.Sequence("item"), "page": kc.fields.Hashed(1000)}
    model = kc.models.FM(kc.FieldEncoder(kinds).fit(X), 4)
    model.fit(X, y, epochs=3, batch_size=128, verbose=0)
    return model


def drifted(model, X, **options):
    table = drift(model, X, **options)
    return set(table.index[table["drifted"]])


@pytest.mark.parametrize("rows", [1, 10, 100, 10_000])
def test_fresh_rows_raise_no_alarm_however_few_they_are(model, rows):
    assert [drifted(model, shop(rows, seed)[0]) for seed in (1, 2)] == [set(), set()]


def test_training_rows_and_later_days_raise_no_alarm(model):
    X, fresh = shop(4000, seed=0)[0], shop(4000, seed=1)[0]
    one_hour = fresh[fresh["time"].dt.hour == 9].assign(time=pd.Timestamp("2025-01-01 09:30"))
    for rows in (X, pd.concat([X, fresh]), one_hour, fresh.assign(time=fresh["time"] + pd.Timedelta(days=90))):
        assert not drifted(model, rows)


def test_a_new_day_alone_does_not_move_the_scores():
    days = np.random.default_rng(0).integers(3, size=600)
    X = pd.DataFrame({"time": pd.Timestamp("2024-03-01") + pd.to_timedelta(days, "D")})
    model = kc.models.LR(kc.FieldEncoder().fit(X))
    model.set_table(np.random.default_rng(0).normal(size=model.get_table().shape))
    model.record_profile(model.encoder.table(X), model.encoder.transform(X))
    assert not drifted(model, X.assign(time=pd.Timestamp("2024-03-04")))


def test_the_shares_are_those_of_a_plain_count_and_fresh_rows_are_foreseen(model):
    X, fresh = shop(4000, seed=0)[0], shop(4000, seed=1)[0]
    table, counts = drift(model, fresh), X["user"].value_counts()
    unseen = 1 - fresh["user"].isin(counts.index[counts >= 2]).mean()
    assert table.loc["user", "unseen"] == pytest.approx(unseen)
    assert table.loc["user", "unseen_before"] == pytest.approx(unseen, abs=0.05)  # in training it was only 0.26
    assert table.loc["city", ["missing", "missing_before"]].tolist() == pytest.approx(
        [fresh["city"].isna().mean(), X["city"].isna().mean()]
    )
    assert table.loc["seen", "missing"] == pytest.approx((fresh["seen"].str.len() == 0).mean())


FAULTS = {
    "cents": (lambda X: {"price": 100 * X["price"]}, "more unseen values"),
    "cents, mostly 0": (lambda X: {"discount": 1000 * X["discount"]}, "more unseen values"),
    "swapped numbers": (lambda X: {"price": X["weight"], "weight": X["price"]}, "values"),
    "swapped ids": (lambda X: {"city": X["user"], "user": X["city"]}, "values"),
    "one value": (lambda X: {"page": 7}, "another mix"),
    "time zone": (lambda X: {"time": X["time"] + pd.Timedelta(hours=8)}, "other hours"),
    "other words": (lambda X: {"query": X["query"].str.replace("w", "v")}, "more unseen values"),
    "other vectors": (lambda X: {"content": list(3 * np.stack(X["content"]))}, "larger values"),
} | {f"empty {name}": (lambda X, name=name: {name: None}, "more missing values") for name in shop(1, 0)[0]}


@pytest.mark.parametrize("fault, note", FAULTS.values(), ids=FAULTS)
def test_a_fault_is_found_and_its_columns_come_first(model, fault, note):
    X = shop(1000, seed=3)[0]
    table, broken = drift(model, X.assign(**fault(X))), set(fault(X))
    assert set(table.index[: len(broken)]) == broken == set(table.index[table["drifted"]]) - {"(scores)"}
    assert note in table["note"].iloc[0] and table["shift"].iloc[:-1].is_monotonic_decreasing


def test_the_scores_follow_a_column_that_matters_and_calibration_is_no_drift(model, tmp_path):
    X, y = shop(1000, seed=3)
    assert drift(model, X.assign(price=100 * X["price"])).loc["(scores)", "note"] == "higher scores"
    model.save(tmp_path / "model.keras")
    loaded = kc.load_model(tmp_path / "model.keras")
    kc.calibrate(loaded, X, y, negative_sample_rate=0.01)
    for rows in (X, X.assign(price=1.0)):
        pd.testing.assert_frame_equal(drift(loaded, rows), drift(model, rows))


def test_a_column_that_cannot_be_read_is_named_and_bad_arguments_are_refused(model):
    X = shop(100, seed=3)[0]
    table = drift(model, X.assign(price=X["user"]))
    assert table.index[0] == "price" and table["drifted"].iloc[0] and "not a number" in table["note"].iloc[0]
    for rows, options, message in [(X[:0], {}, "no rows"), (X[["user"]], {}, "'price'"), (X, {"threshold": -1}, "-1")]:
        with pytest.raises(ValueError, match=message):
            drift(model, rows, **options)


@given(st.lists(st.tuples(st.integers(1, 20), st.integers(1, 20)), min_size=2, max_size=8))
def test_on_many_rows_the_shift_is_the_population_stability_index(pairs):
    before, now = 10**8 * np.array(pairs).T
    expected = sum((q - p) * np.log(q / p) for p, q in zip(before / before.sum(), now / now.sum()))
    assert stability.beyond_chance(np.stack([before, before]), now) == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_an_estimator_compares_with_the_rows_of_its_latest_training():
    X, y = shop(3000, seed=0)
    X = X[["user", "city", "price"]]
    dearer = X.assign(price=5 * X["price"])
    classifier = kc.CTRClassifier("lr", **QUICK | {"max_epochs": 1}).fit(X[:1000], y[:1000])
    assert not drifted(classifier, X[2000:]) and drifted(classifier, dearer[2000:]) == {"price", "(scores)"}
    classifier = pickle.loads(pickle.dumps(classifier.partial_fit(dearer[1000:2000], y[1000:2000])))
    assert not drifted(classifier, dearer[2000:]) and "price" in drifted(classifier, X[2000:])


def test_a_model_of_release_1_reports_what_its_counts_tell():
    model, X = kc.load_model(FORMAT_1 / "model.keras"), mixed_table(seed=5)[0]
    table = drift(model, X)
    assert not table["drifted"].any() and np.isnan(table.loc["(scores)", "shift"])
    broken = X.assign(**{"价格": 100 * X["价格"], "user id": None, "genres": "jazz"})
    assert drifted(model, broken) == {"价格", "user id", "genres"}


def test_a_whole_number_that_is_also_an_id_is_watched_by_its_size_with_or_without_a_profile():
    X = (100 * shop(3000, seed=0)[0][["price"]]).astype(int)
    model = kc.models.LR(kc.FieldEncoder({"price": IdAndNumber()}).fit(X[:2000]))
    assert drift(model, X[2000:])["shift"].iloc[0] == 0
    model.record_profile(model.encoder.table(X[:2000]), model.encoder.transform(X[:2000]))
    assert not drifted(model, X[2000:]) and "price" in drifted(model, 3 * X[2000:])


def test_the_profile_is_small_and_holds_no_value(model):
    text = model.get_config()["profile"]
    assert len(text) < 20_000 and "Rome" not in text and json.loads(text)["columns"].keys() == set(shop(1, 0)[0])


def test_the_command_exits_with_3_past_the_threshold(tmp_path, capsys):
    X = mixed_table(seed=5)[0].drop(columns=["history", "words", "scores"])
    X.to_csv(tmp_path / "same.csv", index=False)
    X.assign(**{"价格": 100 * X["价格"]}).to_csv(tmp_path / "cents.csv", index=False)
    runs = [["same.csv"], ["cents.csv", "--threshold", "100"], ["cents.csv"]]
    assert [main(["drift", str(FORMAT_1 / "trained"), str(tmp_path / name), *more]) for name, *more in runs] == [
        0,
        0,
        3,
    ]
    assert capsys.readouterr().out.endswith("Past the threshold of 0.2: 价格\n")


def test_columns_can_be_ignored_or_have_thresholds_of_their_own(model):
    X = shop(1000, seed=3)[0]
    broken = X.assign(price=100 * X["price"], city=None)
    assert drifted(model, broken, threshold={"price": 100, "(scores)": 100}) == {"city"}
    assert drifted(model, broken, ignore=["city", "(scores)"]) == {"price"}
    assert "city" not in drift(model, broken, ignore="city").index
    with pytest.raises(ValueError, match="no column 'prize'"):
        drift(model, X, ignore="prize")


@pytest.mark.slow
def test_the_turnover_of_a_log_is_no_drift_and_hides_no_fault():
    X, y = simulated.campaigns(12, rows=1500, seed=1)
    days = [rows for _, rows in X.groupby(X["time"].dt.date)]
    classifier = kc.CTRClassifier("lr", max_epochs=2, refit=False, random_state=0).fit(X[:10_500], y[:10_500])
    classifier = pickle.loads(pickle.dumps(classifier))
    assert [drifted(classifier, day) for day in days[7:]] == [set()] * 5
    assert drift(classifier, days[-1]).loc["campaign", "unseen"] > 0.3

    def assert_finds_faults(day):
        faults = [("campaign", "x" + day["campaign"]), ("campaign", day["campaign"].mode()[0]), ("campaign", None)]
        for name, values in [*faults, ("user", day["site"]), ("price", 100 * day["price"])]:
            assert drifted(classifier, day.assign(**{name: values})) - {"(scores)"} == {name}

    assert_finds_faults(days[7])
    for day, following in itertools.pairwise(days[7:10]):
        assert not drifted(classifier.partial_fit(day, y[day.index]), following)
    assert_finds_faults(days[9])
