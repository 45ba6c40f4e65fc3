"""The arguments of `Recommender.recommend`, as numbers."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.exceptions import DataWarning
from keras_ctr.recommender.ids import UNKNOWN, IdIndex, as_column
from keras_ctr.recommender.knowledge import Knowledge
from keras_ctr.recommender.log import Log


def batches(knowledge: Knowledge, users: Any, history: Any, size: int) -> Iterator[tuple[pd.Series, np.ndarray, Log]]:
    """The ids, the numbers and the histories of `size` users at a time. There is always at least one batch."""
    if isinstance(history, pd.DataFrame):
        raise TypeError("`history` takes a list of items, or a dict of them by user. For a table, call `update`.")
    if users is None and history is not None:
        if not isinstance(history, Mapping):
            raise ValueError("Name the user whose `history` this is. Any id will do for a visitor.")
        users = list(history)
    ids = knowledge.users.ids if users is None else IdIndex(as_column(users, "users"))
    codes = knowledge.users.ids.codes(ids.values)
    further = None if history is None else _further_events(knowledge, ids, history)
    for start in range(0, len(ids) or 1, size):
        batch = np.arange(start, min(start + size, len(ids)))
        histories = knowledge.log.of_users(codes[batch])
        if further is not None:
            histories = histories.joined(further.of_users(batch))
        yield ids.values.iloc[batch], codes[batch], histories


def allowed_items(knowledge: Knowledge, allowed: Any) -> np.ndarray:
    """Marks the items that may be recommended."""
    is_allowed = np.full(len(knowledge.items), allowed is None)
    if allowed is not None:
        codes = _item_codes(knowledge, allowed, "allowed")
        is_allowed[codes[codes != UNKNOWN]] = True
    return is_allowed


def _further_events(knowledge: Knowledge, users: IdIndex, history: Any) -> Log:
    """The items of `history`, as events of `users` that come after all others."""
    if isinstance(history, Mapping):
        owners, lists = users.codes(as_column(list(history), "history")), list(history.values())
        if (owners == UNKNOWN).any():
            raise ValueError(f"`history` has the user {list(history)[owners.argmin()]!r}, who is not among `users`.")
        lists = [as_column(items, "history").tolist() for items in lists]
    else:
        owners, lists = np.arange(len(users)), [as_column(history, "history").tolist()] * len(users)
    items = _item_codes(knowledge, [item for items in lists for item in items], "history")
    owners = np.repeat(owners, [len(items) for items in lists])
    log = Log(owners, items, np.full(len(items), np.inf), np.ones(len(items)), (len(users), len(knowledge.items)))
    return log.select(log.items != UNKNOWN).sorted()


def _item_codes(knowledge: Knowledge, items: Any, argument: str) -> np.ndarray:
    column = as_column(items, argument)
    codes = knowledge.items.ids.codes(column)
    if len(unknown := column[codes == UNKNOWN].tolist()):
        which = f"{len(unknown):,} of the items in `{argument}`, such as {unknown[0]!r},"
        warnings.warn(f"{which} are unknown and are left out. `update` takes in new items.", DataWarning, stacklevel=2)
    return codes
