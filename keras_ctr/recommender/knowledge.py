"""The events, users and items that a recommender has been given, and the table that its ranker reads."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from keras_ctr.fields import Categorical, Numeric, Sequence
from keras_ctr.fields.base import Field
from keras_ctr.recommender import defaults
from keras_ctr.recommender.candidates import Candidates, Shortlist
from keras_ctr.recommender.content import content_vectors
from keras_ctr.recommender.entities import Entities, free_names
from keras_ctr.recommender.events import Columns, Events
from keras_ctr.recommender.log import Log

HISTORY = "history"


@dataclasses.dataclass(frozen=True)
class Knowledge:
    """All data of a recommender. Everything but the ranker follows from it.

    Attributes:
        kinds: Of the attributes that should not be inferred.
        events: With their weights as they were given.
        content: The vectors of the items' attributes, if they have any.
        has_dates: Whether the times were dates, and not numbers.
        usual_weight: The median of the weights in `fit`.
    """

    columns: Columns
    kinds: Mapping[str, Field]
    users: Entities
    items: Entities
    events: Log
    content: np.ndarray | None
    has_dates: bool
    usual_weight: float

    @classmethod
    def of(cls, columns: Columns, kinds: Mapping[str, Field], table: Any, users: Any, items: Any) -> Self:
        events = Events.read(table, columns)
        if not events.weights.any():
            raise ValueError("There are no events to fit on" + (": all weights are 0." if len(events.users) else "."))
        users, items = Entities.of(events.users, users, columns.user), Entities.of(events.items, items, columns.item)
        if absent := set(kinds) - {*users.attributes.column_names, *items.attributes.column_names}:
            raise ValueError(f"`fields` names {min(absent)!r}, which is no attribute of the users or the items.")
        log, usual = events.log(users.ids, items.ids).sorted(), float(np.median(events.weights[events.weights > 0]))
        return cls(columns, kinds, users, items, log, _content(items, kinds), events.has_dates, usual)

    def updated(self, table: Any, users: Any, items: Any) -> Self:
        names = [name for name in self.columns if name is not None]
        events = Events.read(pd.DataFrame(columns=names) if table is None else table, self.columns)
        if len(events.users) and events.has_dates != self.has_dates:
            kind = "dates" if self.has_dates else "numbers"
            raise ValueError(f"Column {self.columns.time!r} held {kind} in `fit`, so it must hold {kind} now.")
        users = self.users.updated(events.users, users, self.columns.user)
        items = self.items.updated(events.items, items, self.columns.item)
        log = self.events.joined(events.log(users.ids, items.ids))
        return dataclasses.replace(self, users=users, items=items, events=log, content=_content(items, self.kinds))

    @property
    def is_ordered(self) -> bool:
        return self.columns.time is not None

    @functools.cached_property
    def log(self) -> Log:
        """The events with damped weights: the usual one counts 1, and a thousand times that counts 10."""
        log = self.events if self.is_ordered else self.events.merged()
        return dataclasses.replace(log, weights=np.log2(1 + log.weights / self.usual_weight))

    @functools.cached_property
    def candidates(self) -> Candidates:
        return Candidates(self.log, self.is_ordered, self.content)

    def table(self, shortlist: Shortlist, users: np.ndarray) -> pd.DataFrame:
        """The ranker's raw inputs for each pair. `users` are those of the shortlist's histories."""
        latest = shortlist.histories.latest(defaults.RECENT_EVENTS)
        histories = self.items.ids.lists(latest.items, latest.lengths).take(shortlist.rows)
        table = shortlist.scores.reset_index(drop=True)
        table.insert(0, HISTORY, pd.arrays.ArrowExtensionArray(histories))
        table.insert(0, str(self.columns.item), self.items.ids.tokens.array.take(shortlist.items))
        names = self._attribute_names(table.columns)
        attributes = self.users.frame(users[shortlist.rows]), self.items.frame(shortlist.items)
        parts = [frame.rename(columns=renamed) for frame, renamed in zip(attributes, names, strict=True) if renamed]
        return pd.concat([table, *parts], axis=1)

    def fields(self, scores: pd.Index) -> dict[str, Field]:
        """The kinds of `table`'s columns, as far as they are not inferred."""
        item = str(self.columns.item)
        ours = {item: Categorical(size_bins=False), HISTORY: Sequence(shares=item, max_length=defaults.RECENT_EVENTS)}
        ours |= {name: Numeric() for name in scores}
        names = self._attribute_names(pd.Index(ours))
        return ours | {new: self.kinds[old] for part in names for old, new in part.items() if old in self.kinds}

    def _attribute_names(self, ours: pd.Index) -> list[dict[str, str]]:
        return free_names(ours, {self.columns.user: self.users, self.columns.item: self.items})


def _content(items: Entities, kinds: Mapping[str, Field]) -> np.ndarray | None:
    return content_vectors(items.frame(np.arange(len(items))), kinds) if items.attributes.num_columns else None
