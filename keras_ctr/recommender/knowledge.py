"""The events, users and items that a recommender has been given, and the table that its ranker reads."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from keras_ctr.fields import Categorical, Numeric, Sequence, Timestamp
from keras_ctr.fields.base import Field
from keras_ctr.recommender import defaults
from keras_ctr.recommender.audiences import Audiences
from keras_ctr.recommender.candidates import Candidates, Limits, Shortlist
from keras_ctr.recommender.content import content_vectors
from keras_ctr.recommender.entities import Entities, free_names
from keras_ctr.recommender.events import Columns, Events, in_unit_of
from keras_ctr.recommender.ids import UNKNOWN
from keras_ctr.recommender.log import Log

HISTORY = "history"
FORMAT_VERSION = 2


@dataclasses.dataclass(frozen=True)
class Knowledge:
    """All data of a recommender. Everything but the ranker follows from it.

    Attributes:
        kinds: Of the attributes that should not be inferred.
        events: With their weights as they were given.
        content: The vectors of the items' attributes, if they have any.
        has_dates: Whether the times were dates, and not numbers.
        usual_weight: The median over the users of their median weight in `fit`.
        time_format: In which the dates of `fit` were written.
        format_version: By whose rules it recommends. In 1, a user's weight has no bound, the table's order counts, and
            all users without events get the same list.
    """

    columns: Columns
    kinds: Mapping[str, Field]
    users: Entities
    items: Entities
    events: Log
    content: np.ndarray | None
    has_dates: bool
    usual_weight: float
    time_format: str | None = None
    format_version: int = 1

    @classmethod
    def of(cls, columns: Columns, kinds: Mapping[str, Field], table: Any, users: Any, items: Any) -> Self:
        clock = kinds.get(str(columns.time))
        named = clock.format if isinstance(clock, Timestamp) else None
        events = Events.read(table, columns, named, is_named=True)
        if not events.weights.any():
            raise ValueError("There are no events to fit on" + (": all weights are 0." if len(events.users) else "."))
        events.warn_of_a_crowd()
        users, items = Entities.of(events.users, users, columns.user), Entities.of(events.items, items, columns.item)
        if absent := set(kinds) - {*users.attributes.column_names, *items.attributes.column_names, str(columns.time)}:
            raise ValueError(f"`fields` names {min(absent)!r}, which is no attribute of the users or the items.")
        log = events.log(users.ids, items.ids).sorted()
        usual = float(pd.Series(log.weights).where(log.weights > 0).groupby(log.users).median().median())
        has_dates, format = (events.times.are_dates, events.times.format) if events.times else (False, None)
        return cls(columns, kinds, users, items, log, None, has_dates, usual, format, FORMAT_VERSION)._settled()

    def updated(self, table: Any, users: Any, items: Any) -> Self:
        names = [name for name in self.columns if name is not None]
        events = Events.read(pd.DataFrame(columns=names) if table is None else table, self.columns, self.time_format)
        if (times := events.times) and len(events.users):
            if times.are_dates != self.has_dates:
                kind = "dates" if self.has_dates else "numbers"
                raise ValueError(f"Column {self.columns.time!r} held {kind} in `fit`, so it must hold {kind} now.")
            if not times.are_dates:
                values = in_unit_of(self.events.times, times.values, self.columns.time)
                events = events._replace(times=times._replace(values=values))
        users = self.users.updated(events.users, users, self.columns.user)
        items = self.items.updated(events.items, items, self.columns.item)
        log = self.events.joined(events.log(users.ids, items.ids))
        return dataclasses.replace(self, users=users, items=items, events=log)._settled()

    def _settled(self) -> Self:
        settled = self._in_one_order() if self.is_ordered and self.format_version > 1 else self
        return dataclasses.replace(settled, content=_content(settled.items, self.kinds))

    def _in_one_order(self) -> Self:
        """Whatever that of the table: ids are numbered as they come in time, and a hash settles what comes at once."""
        log, entities, codes, hashes = self.events, [], [], []
        for known, own in ((self.users, log.users), (self.items, log.items)):
            firsts, hashed = log.first_times(own, len(known)), known.ids.hashes()
            order = np.lexsort((np.where(np.isfinite(firsts), hashed, 0), firsts))
            entities.append(known.renumbered(order))
            codes.append(order.argsort()[own])
            hashes.append(hashed[own])
        in_basket = np.lexsort((log.weights, pd.util.hash_array(hashes[0] - hashes[1])))
        log = dataclasses.replace(log, users=codes[0], items=codes[1]).select(in_basket).sorted()
        return dataclasses.replace(self, users=entities[0], items=entities[1], events=log)

    @property
    def is_ordered(self) -> bool:
        return self.columns.time is not None

    @functools.cached_property
    def log(self) -> Log:
        """The events with damped weights: the usual one counts 1, and a thousand times that counts 10."""
        log = self.events if self.is_ordered else self.events.merged()
        weights = np.log2(1 + log.weights / self.usual_weight)
        return dataclasses.replace(log, weights=weights.clip(max=defaults.HEAVIEST) if self.is_bounded else weights)

    @property
    def is_bounded(self) -> bool:
        return self.format_version > 1

    @functools.cached_property
    def candidates(self) -> Candidates:
        return Candidates(self.log, self.is_ordered, self.content, is_bounded=self.is_bounded)

    @functools.cached_property
    def _audiences(self) -> Audiences:
        return Audiences(self.users.frame(np.arange(len(self.users))), self.kinds, self.log)

    def shortlist(self, histories: Log, users: np.ndarray, count: int, limits: Limits) -> Shortlist:
        """Those of the `users` who have attributes and no history get what is popular among their like."""
        newcomers = np.where(histories.lengths == 0, users, UNKNOWN)
        if self.format_version == 1 or not self.users.attributes.num_columns or (newcomers == UNKNOWN).all():
            return self.candidates.shortlist(histories, count, limits)
        return self.candidates.shortlist(histories, count, limits, functools.partial(self._audiences.scores, newcomers))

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
