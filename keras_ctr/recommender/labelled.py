"""From events to a table that any model can train on."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from keras_ctr.fields.base import require_count
from keras_ctr.io.tables import as_table
from keras_ctr.parsing.items import holds_lists
from keras_ctr.recommender import sparse
from keras_ctr.recommender.entities import Entities, free_names
from keras_ctr.recommender.events import Columns, Events, column_of
from keras_ctr.recommender.log import Log

_NO_VALUE = "(missing)"  # a gap in a list would be dropped, and the steps after it would move


def labelled_table(
    events: Any,
    users: Any = None,
    items: Any = None,
    *,
    user: Hashable = "user",
    item: Hashable = "item",
    time: Hashable = None,
    negatives: int = 4,
    max_history: int = 20,
    side_fields: Iterable[Hashable] = (),
    random_state: Any = None,
) -> pd.DataFrame:
    """A row with the `label` 1 for each event, followed by rows with the label 0 for random other items.

    Each row's `history` lists its user's items from strictly earlier times, oldest first. Without `time`, a user's
    items are put in a random order. Split the result by time or by user, since a later row's history holds the answer
    to an earlier row.

    Args:
        events: A row for each time that a user had an item.
        users: A table with the user column and attributes, which are joined to the rows.
        items: The same for items. Those without events can be drawn as negatives too.
        user: The column of users.
        item: The column of items.
        time: The column of dates or numbers.
        negatives: How many to draw for each event, evenly and with replacement from the items that its user never has.
        max_history: The most items in a history.
        side_fields: Attributes of the items. Each gets a column `history_NAME`, with a value for each step.
        random_state: The seed.

    Example:
        >>> events = {"user": ["ann", "ann"], "item": ["tea", "cup"], "day": [1, 2]}
        >>> labelled_table(events, items={"item": ["pot"]}, time="day", negatives=1)
          user item  day history  label
        0  ann  tea    1      []      1
        1  ann  pot    1      []      0
        2  ann  cup    2   [tea]      1
        3  ann  pot    2   [tea]      0
    """
    require_count("max_history", max_history)
    if not (isinstance(negatives, int | np.integer) and negatives >= 0):
        raise ValueError(f"`negatives` must be a whole number from 0 up. Received: negatives={negatives!r}")
    source = as_table(events)
    read = Events.read(source, Columns(user, item, time))
    users, items = Entities.of(read.users, users, user), Entities.of(read.items, items, item)
    unsorted = read.log(users.ids, items.ids)
    log = unsorted.select(order := unsorted.order())
    rows, chosen, labels = _with_negatives(log, negatives, check_random_state(random_state))

    table = {user: users.ids.take(log.users[rows]), item: items.ids.take(chosen)}
    if time is not None:
        table[time] = column_of(source, time).take(read.rows[order[rows]]).reset_index(drop=True)
    steps = {"history": items.ids.values} | {f"history_{name}": _side_values(items, name) for name in side_fields}
    starts = np.maximum(log.starts[log.users], log.cuts - max_history)
    ours = {name: _stretches(values.take(log.items).tolist(), starts, log.cuts)[rows] for name, values in steps.items()}
    if taken := {*ours, "label"} & set(table):
        raise ValueError(f"The table gets a column named {min(taken)!r}, so rename yours.")
    names = free_names([*map(str, table), *ours, "label"], {user: users, item: items})
    attributes = [users.frame(log.users[rows]), items.frame(chosen)]
    attributes = [frame.rename(columns=renamed) for frame, renamed in zip(attributes, names, strict=True) if renamed]
    return pd.concat([pd.DataFrame(table | ours), *attributes], axis=1).assign(label=labels)


def _with_negatives(log: Log, count: int, rng: np.random.RandomState) -> tuple[np.ndarray, ...]:
    """The event, the item and the label of each row."""
    had = log.matrix(np.ones(len(log)))
    others = log.shape[1] - np.diff(had.indptr)
    events, places = sparse.ranges(1 + count * (others[log.users] > 0))
    users, items = log.users[events[places > 0]], log.items[events]
    # The n-th item that a user lacks is n, plus the number of their own items that have at most n lacking ones below.
    nth, (owners, own_places) = rng.randint(others[users]), sparse.ranges(np.diff(had.indptr))
    lacking_below = owners * log.shape[1] + had.indices - own_places
    items[places > 0] = nth + np.searchsorted(lacking_below, users * log.shape[1] + nth, "right") - had.indptr[users]
    return events, items, (places == 0).astype(int)


def _side_values(items: Entities, name: Hashable) -> pd.Series:
    attributes = items.attributes.column_names
    if str(name) not in attributes:
        raise ValueError(f"`side_fields` names {name!r}, but `items` has the attributes {attributes}.")
    values = items.frame(np.arange(len(items)))[str(name)]
    if holds_lists(values):
        raise ValueError(f"Column {name!r} holds lists, but a side field has one value for each item.")
    values = values.astype(object)
    return values.where(values.notna() & (values.astype(str).str.strip(" ") != ""), _NO_VALUE)


def _stretches(values: list[Any], starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return np.fromiter((values[start:end] for start, end in zip(starts, ends, strict=True)), object, len(starts))
