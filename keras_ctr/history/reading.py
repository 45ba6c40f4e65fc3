"""How a fitted history reads a table, and names what it adds."""

import dataclasses
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_ctr.history import columns
from keras_ctr.history.events import LoggedRows, Parts
from keras_ctr.history.state import Rules, State
from keras_ctr.history.time_axis import TimeAxis
from keras_ctr.io.tables import Table


@dataclasses.dataclass(frozen=True)
class Reading:
    """What `fit` settles about the table.

    Attributes:
        given: The columns of the table in `fit`.
        identity: The columns that tell a row from others with its time and its keys.
        has_row_id: Whether they tell it from all others. If not, equal rows that come together are different rows.
        has_labels: Whether it was ever given any.
        classes: The words that stand for 0 and 1, if the labels are words.
    """

    axis: TimeAxis
    given: list[str]
    identity: list[str]
    has_row_id: bool
    has_labels: bool
    classes: list[str] | None = None

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        axis = TimeAxis(**data.pop("axis"))
        return cls(axis, **data)

    def events(self, table: Table, labels: np.ndarray | None, rules: Rules) -> LoggedRows:
        """One for each row."""
        exact = list(dict.fromkeys(rules.columns + (self.identity if self.has_row_id else [])))
        events = LoggedRows.read(table, labels, self.axis, exact, [name for name in self.identity if name not in exact])
        return dataclasses.replace(events, values=events.values.select(rules.columns))

    def distinct(self, events: LoggedRows) -> LoggedRows:
        return events.without_repeats() if self.has_row_id else events.numbered()

    def names_of(self, key: Parts, rules: Rules) -> list[str]:
        return columns.names_of(key, list(map(self.axis.named, rules.half_lives)), self.has_labels)

    def names(self, rules: Rules) -> list[str]:
        return [name for key in rules.keys for name in self.names_of(key, rules)]

    def columns(self, state: State, times: np.ndarray, values: pa.Table) -> pd.DataFrame:
        found = columns.columns_of(state, self.axis, values, times, self.has_labels)
        return pd.DataFrame(found, columns=self.names(state.rules), copy=False)
