"""Telling copies, counts and replays from coincidences. Nothing is trained here."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import keras_ctr as kc
from keras_ctr.exceptions import RepeatWarning
from keras_ctr.io.labels import labelled
from keras_ctr.recipe.holdout import held_out
from keras_ctr.repeats import hashes, seen
from keras_ctr.repeats.draws import Draws
from keras_ctr.repeats.seen import Seen

X, Y, _ = kc.datasets.make_clicks(8000, click_rate=0.2)
ALL, CLICKS = np.arange(len(Y)), np.flatnonzero(Y)
few = settings(max_examples=15, deadline=None, derandomize=True)
seeds = st.integers(0, 1000)


def draws_of(X, y, weights=None, kind="binary"):
    table = labelled(X, np.asarray(y), weights)
    return Draws.of(table, table.columns, np.asarray(y, np.float32), kind)


def at(rows):
    return draws_of(X.iloc[rows], Y[rows])


def count_copies(draws):
    return np.count_nonzero(draws.originals != np.arange(len(draws.table)))


def small_columns(rows, values, seed, sharpness=1.0):
    """Honest rows, of which many are equal."""
    rng = np.random.default_rng(seed)
    ids = rng.integers(values, size=(rows, 3))
    logits = np.random.default_rng(0).normal(0, sharpness, (values, 3))[ids, [0, 1, 2]].sum(axis=1) - 1
    return pd.DataFrame(ids, columns=list("abc")), rng.random(rows) < expit(logits)


@few
@given(st.integers(50, 20_000), st.integers(2, 60), st.sampled_from([0.0, 1.0, 100.0]), seeds)
def test_coincidences_are_neither_copies_nor_replays(rows, values, sharpness, seed):
    first, second = (draws_of(*small_columns(rows, values, seed + turn, sharpness)) for turn in (0, 1))
    assert first.independent() is first.table
    assert not Seen().with_rows(first).among(second).any()


def test_columns_that_depend_on_each_other_and_sorted_rows_make_no_copies():
    def log(seed):
        X, y = small_columns(6000, 30, seed)
        order = np.lexsort((y, X["b"], X["a"]))
        return draws_of(X.assign(c=X["a"] + 100, d=X["b"] * 2, e=X["a"] - X["b"]).iloc[order], y[order])

    assert count_copies(log(0)) == 0
    assert not Seen().with_rows(log(0)).among(log(1)).any()


@few
@given(st.sampled_from([ALL, CLICKS]), st.integers(1, 4), seeds)
def test_a_class_or_a_table_that_is_repeated_gives_the_first_rows_with_their_weights(repeated, times, seed):
    rows = np.random.default_rng(seed).permutation(np.append(ALL, np.repeat(repeated, times)))
    with pytest.warns(RepeatWarning, match=f"{times * len(repeated):,} of the {len(rows):,} rows are copies"):
        table = at(rows).independent()
    assert len(table) == len(Y)
    assert table.all_labels().sum() == Y.sum()
    assert table.all_weights() @ table.all_labels() == Y[rows].sum()


@few
@given(st.floats(0.1, 0.9), seeds)
def test_some_clicks_that_are_logged_twice_are_found(share, seed):
    rng = np.random.default_rng(seed)
    again = CLICKS[rng.random(len(CLICKS)) < share]
    assert count_copies(at(rng.permutation(np.append(ALL, again)))) == pytest.approx(len(again), abs=10)


def test_a_dense_table_that_is_given_twice_keeps_its_coincidences():
    X, y = small_columns(20_000, 8, 0)
    assert count_copies(draws_of(pd.concat([X, X]), np.tile(y, 2))) == len(y)


@few
@given(st.integers(0, 3800), st.integers(200, 4000), st.booleans())
def test_the_known_part_of_a_window_is_found_in_any_order(start, length, is_shuffled):
    rows = ALL[start : start + length]
    rows = np.random.default_rng(0).permutation(rows) if is_shuffled else rows
    marks = Seen().with_rows(at(ALL[:4000])).among(at(rows))
    assert marks[rows < 4000].all()
    assert marks[rows >= 4000].sum() <= (10 if is_shuffled else 0)


def test_a_retry_is_found_where_every_row_is_also_a_coincidence():
    X, y = small_columns(6000, 3, 0)
    marks = Seen().with_rows(draws_of(X[:4000], y[:4000])).among(draws_of(X[2000:], y[2000:]))
    np.testing.assert_array_equal(marks, np.arange(4000) < 2000)


def test_only_the_latest_rows_are_remembered_in_five_bytes_each(monkeypatch):
    monkeypatch.setattr(seen, "MOST_ROWS", 3000)
    memory = Seen.loads(Seen().with_rows(at(ALL[:4000])).with_rows(at(ALL[4000:])).dumps())
    assert memory.rows.nbytes == 15_000
    assert memory.among(at(ALL[5000:])).all() and memory.among(at(ALL)).all()
    assert not memory.among(at(ALL[:4000])).any()


def test_a_row_is_known_as_text_and_in_any_order_of_columns():
    frame = pd.DataFrame({"n": [1, 2, None], "x": [0.5, 1e9, -3], "word": ["a", None, "b"]})
    texts = pd.DataFrame({"word": ["a", "", "b"], "x": ["0.5", "1000000000", "-3"], "n": ["1", "2", ""]})
    ours, theirs = (hashes.of_rows(labelled(table, [0, 1, 0]), list(table)) for table in (frame, texts))
    assert ours.tolist() == theirs.tolist()
    assert ours.tolist() == [6165568875998268428, 13193546521804056007, 17999632009720563222], "saved models hold these"


def ads(kind, seed=0):
    rng = np.random.default_rng(seed)
    ad = rng.integers(300, size=10_000)
    labels = rng.binomial(1 if kind == "binary" else 4, expit(ad / 150 - 2))
    return pd.DataFrame({"ad": ad, "label": labels})


@few
@given(st.sampled_from(["binary", "regression"]), seeds)
def test_a_counted_log_keeps_the_totals_of_each_id(kind, seed):
    log = ads(kind, seed)
    counted = log.value_counts().reset_index()
    with pytest.warns(RepeatWarning, match="10,000 counted rows"):
        table = draws_of(counted[["ad"]], counted["label"], counted["count"], kind).independent(seed)
    ad, weights = table.column("ad"), np.ones(len(table)) if table.weights is None else table.weights
    np.testing.assert_array_equal(np.bincount(ad, weights), np.bincount(log["ad"]))
    np.testing.assert_allclose(np.bincount(ad, weights * table.labels), np.bincount(log["ad"], log["label"]))
    assert ad.value_counts().min() >= 5


@pytest.mark.parametrize("kind", ["binary", "regression"])
@pytest.mark.parametrize("rows", [500, 10_000])
def test_prices_and_weights_of_classes_are_no_counts(kind, rows):
    log, prices = ads(kind)[:rows], np.random.default_rng(0).integers(1, 50, rows)
    for weights in (prices, 1 + 9 * log["label"], np.ones(rows)):
        assert not draws_of(log[["ad"]], log["label"], weights, kind).is_counted
    assert not draws_of(log[["ad"]], prices + np.arange(rows) / rows, prices, "regression").is_counted
    assert not draws_of(X, Y, np.resize(prices, len(Y))).is_counted


def test_each_row_of_a_long_tail_is_held_out_as_often_as_any_other():
    targets = np.random.default_rng(0).lognormal(0, 2, 500)
    table = labelled(X[:500], targets)
    shares = np.mean([held_out(table, 0.2, seed, labels=targets) for seed in range(400)], axis=0)
    assert shares.min() > 0.12 and shares.max() < 0.28


def test_a_window_is_known_also_where_some_labels_were_revised():
    revised = np.where(np.isin(ALL, [10, 2000, 2030, 4990]), 1 - Y, Y)
    assert np.array_equal(Seen().with_rows(at(ALL[:5000])).among(draws_of(X, revised)), ALL < 5000)
