import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_ctr.recommender import labelled_table

logs = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 7), st.integers(0, 5)), min_size=1, max_size=25)


@given(logs, st.integers(1, 6))
def test_a_history_holds_exactly_the_events_strictly_before_its_row(log, longest):
    events = pd.DataFrame(log, columns=["user", "item", "time"])
    items = {"item": range(7), "shelf": ["low", None, "", "top", "low", "top", "top"]}
    table = labelled_table(events, items=items, time="time", negatives=2, max_history=longest, side_fields=["shelf"])
    shelves = dict(zip(*items.values()))
    for row in table.itertuples():
        earlier = [item for user, item, time in sorted(log, key=lambda e: e[2]) if user == row.user and time < row.time]
        assert row.history == earlier[-longest:]
        assert row.history_shelf == [shelves.get(item) or "(missing)" for item in row.history]
        assert row.label == any(event[:2] == (row.user, row.item) for event in log)
    assert sorted(table.loc[table["label"] == 1, list(events)].itertuples(index=False, name=None)) == sorted(log)


@given(logs)
def test_without_times_no_history_holds_the_answer(log):
    table = labelled_table(pd.DataFrame(log, columns=["user", "item", "time"]))
    assert not any(row.item in row.history for row in table.itertuples())
    assert table["label"].sum() == len(log)


def test_negatives_are_drawn_evenly_from_what_the_user_lacks():
    events = {"user": ["ann"] * 3 + ["bob"] * 6, "item": [4, 0, 2, *range(6)]}
    table = labelled_table(events, negatives=1000, random_state=0)
    drawn = table[table["label"] == 0].value_counts(["user", "item"]).sort_index()
    assert drawn.index.tolist() == [("ann", 1), ("ann", 3), ("ann", 5)] and np.allclose(drawn, 1000, rtol=0.1)
    pd.testing.assert_frame_equal(table, labelled_table(events, negatives=1000, random_state=0))


@pytest.mark.parametrize("parse", [str, pd.Timestamp])
def test_parts_of_a_second_give_the_order(parse):
    times = [parse(f"2024-05-01 09:30:00.{part}") for part in ("75", "125", "5")]
    table = labelled_table({"user": [1] * 3, "item": list("cab"), "at": times}, time="at")
    assert table["history"].tolist() == [[], ["a"], ["a", "b"]]


def test_attributes_are_joined_under_free_names():
    users, items = {"user": ["1"], "age": [30]}, pd.DataFrame({"item": [5], "age": [2], "label": ["x"]})
    table = labelled_table({"user": [1.0], "item": [5]}, users, items.set_index("item"))
    assert table.iloc[0, 3:].to_dict() == {"age": 30, "item_age": 2, "item_label": "x", "label": 1}
