"""The arguments of `Recommender.recommend`, as numbers."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_ctr.exceptions import DataWarning
from keras_ctr.io.frames import is_frame
from keras_ctr.io.tables import Table
from keras_ctr.recommender.candidates import Limits
from keras_ctr.recommender.events import Columns, Events
from keras_ctr.recommender.ids import UNKNOWN, IdIndex, as_column
from keras_ctr.recommender.knowledge import Knowledge
from keras_ctr.recommender.log import Log


class Batch(NamedTuple):
    """Some users of a request."""

    ids: pd.Series
    codes: np.ndarray
    histories: Log
    limits: Limits


def batches(
    knowledge: Knowledge, users: Any, history: Any, allowed: Any, exclude: Any, include_seen: bool, size: int
) -> Iterator[Batch]:
    """Of `size` users each. There is always at least one."""
    if isinstance(history, pd.DataFrame):
        raise TypeError("`history` takes a list of items, or a dict of them by user. For a table, call `update`.")
    if users is None and history is not None:
        if not isinstance(history, Mapping):
            raise ValueError("Name the user whose `history` this is. Any id will do for a visitor.")
        users = list(history)
    ids = IdIndex(knowledge.users.as_given if users is None else as_column(users, "users"))
    codes = knowledge.users.ids.codes(ids.values)
    if (codes == UNKNOWN).any():
        knowledge.users.ids.warn_of_strangers(ids.values, "the request")
    further = None if history is None else _further_events(knowledge, ids, history)
    allowed, exclude = _by_user(knowledge, allowed), _by_user(knowledge, exclude)
    for_all = _marks(knowledge, allowed, "allowed", True) & ~_marks(knowledge, exclude, "exclude", False)
    only, has_only = _matrix(knowledge, ids, allowed, "allowed")
    excluded, _ = _matrix(knowledge, ids, exclude, "exclude")
    for start in range(0, len(ids) or 1, size):
        batch = np.arange(start, min(start + size, len(ids)))
        histories = knowledge.log.of_users(codes[batch])
        if further is not None:
            histories = histories.joined(further.of_users(batch))
        own = [None if part is None else part[batch] for part in (excluded, only, has_only)]
        yield Batch(ids.values.iloc[batch], codes[batch], histories, Limits(for_all, include_seen, *own))


def _by_user(knowledge: Knowledge, items: Any) -> Any:
    """A table of users and items as a dict of lists, and anything else as it is."""
    if not (is_frame(items) or isinstance(items, Table)):
        return items
    pairs = Events.read(items, Columns(knowledge.columns.user, knowledge.columns.item))
    return pairs.items.astype(object).groupby(pairs.users, sort=False, observed=True).agg(list).to_dict()


def _marks(knowledge: Knowledge, items: Any, argument: str, otherwise: bool) -> np.ndarray:
    """The `items` of a list that holds for all users."""
    if items is None or isinstance(items, Mapping):
        return np.full(len(knowledge.items), otherwise)
    return np.isin(np.arange(len(knowledge.items)), _item_codes(knowledge, items, argument))


def _matrix(knowledge: Knowledge, users: IdIndex, lists: Any, argument: str) -> tuple[Any, Any]:
    """The `lists` of a dict by user as `(users, items)`, and which users have one. It may name other users too."""
    if not isinstance(lists, Mapping):
        return None, None
    named = as_column(list(lists), "users")
    users.warn_of_strangers(named, f"`{argument}`")
    owners = users.codes(named)
    log = _events(
        knowledge, len(users), owners[owners != UNKNOWN], compress(lists.values(), owners != UNKNOWN), argument
    )
    return log.matrix(log.weights).minimum(1), np.isin(np.arange(len(users)), owners)


def _further_events(knowledge: Knowledge, users: IdIndex, history: Any) -> Log:
    """The items of `history`, as events of `users` that come after all others."""
    if not isinstance(history, Mapping):
        return _events(
            knowledge, len(users), np.arange(len(users)), [as_column(history, "history")] * len(users), "history"
        )
    owners = users.codes(as_column(list(history), "history"))
    if (owners == UNKNOWN).any():
        raise ValueError(f"`history` has the user {list(history)[owners.argmin()]!r}, who is not among `users`.")
    return _events(knowledge, len(users), owners, history.values(), "history")


def _events(knowledge: Knowledge, users: int, owners: np.ndarray, lists: Iterable[Any], argument: str) -> Log:
    """The known items of each owner's list."""
    lists = [as_column(items, argument).tolist() for items in lists]
    items = _item_codes(knowledge, [item for items in lists for item in items], argument)
    owners = np.repeat(owners, np.array([len(items) for items in lists], int))
    log = Log(owners, items, np.full(len(items), np.inf), np.ones(len(items)), (users, len(knowledge.items)))
    return log.select(log.items != UNKNOWN).sorted()


def _item_codes(knowledge: Knowledge, items: Any, argument: str) -> np.ndarray:
    column = as_column(items, argument)
    codes = knowledge.items.ids.codes(column)
    if len(unknown := column[codes == UNKNOWN].tolist()):
        which = f"{len(unknown):,} of the items in `{argument}`, such as {unknown[0]!r},"
        warnings.warn(f"{which} are unknown and are left out. `update` takes in new items.", DataWarning, stacklevel=2)
    return codes
