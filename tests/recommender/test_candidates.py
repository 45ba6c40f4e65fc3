import collections
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import simulated
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import keras_ctr as kc
from keras_ctr.recommender import sparse, targets
from keras_ctr.recommender.events import Columns
from keras_ctr.recommender.knowledge import Knowledge


@given(st.integers(0, 999), st.integers(1, 12))
def test_the_largest_entries_are_those_of_a_stable_sort(seed, count):
    rng = np.random.default_rng(seed)
    dense = rng.integers(4, size=(9, 10)) * (rng.random((9, 10)) < rng.random((9, 1)))
    best = sparse.largest(scipy.sparse.csr_array(dense.astype(float)), count)
    for row, values in enumerate(dense):
        expected = [column for column in np.argsort(-values, kind="stable")[:count] if values[column]]
        assert best.indices[best.indptr[row] : best.indptr[row + 1]].tolist() == expected
    assert_array_equal(sparse.values_at(scipy.sparse.csr_array(dense), best), best.data)


def test_the_neighbours_score_is_what_a_plain_loop_gives(shop):
    histories = shop[0].groupby("user")["item"].agg(list)
    follows, counts = collections.Counter(), shop[0]["item"].value_counts()
    for items in histories:
        for at, first in enumerate(items):
            for gap, second in enumerate(items[at + 1 : at + 11], 1):
                follows[first, second] += 0.7**gap
                follows[second, first] += 0.7**gap / 2
    found = kc.Recommender(time="time", ranker=None).fit(shop[0]).candidates(histories.index[:5])
    expected = [
        sum(0.7**age * follows[had, item] / counts[had] ** 0.5 for age, had in enumerate(histories[user][::-1][:20]))
        for user, item in zip(found["user"], found["item"])
    ]
    assert_allclose(found["neighbours"], expected, rtol=1e-4)
    assert found.groupby("user")["neighbours"].is_monotonic_decreasing.all()


@pytest.mark.slow
def test_no_score_of_the_ranker_has_seen_its_label():
    """In a log of pure chance, any score that tells the next item from the others is a leak."""
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"user": np.arange(6000) // 8, "item": rng.integers(90, size=6000), "time": range(6000)})
    knowledge = Knowledge.of(Columns("user", "item", "time"), {}, events, None, None)
    parts = list(targets.examples(knowledge, 100, False, rng))
    scores, labels = pd.concat([p.shortlist.scores for p in parts]), np.concatenate([p.labels for p in parts])
    assert labels.sum() > 4000
    assert (scores.rank(pct=True)[labels].mean() - 0.5).abs().max() < 0.025


@pytest.mark.slow
def test_memory_does_not_grow_as_users_times_items():
    events = simulated.purchases(users=12_000, items=2_000)[0]
    items = pd.DataFrame({"item": np.char.add("item_", np.arange(50_000).astype(str))})
    tracemalloc.start()
    lists = kc.Recommender(time="time", ranker=None, n_candidates=10).fit(events, items=items).recommend()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(lists) == 120_000 and peak < 12_000 * 50_000 / 2  # half a byte for each pair
