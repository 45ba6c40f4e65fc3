"""Reading a table of events."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from keras_ctr.fields.timestamp import times_in
from keras_ctr.io.tables import as_table
from keras_ctr.parsing.errors import refuse
from keras_ctr.parsing.numbers import read_numbers
from keras_ctr.recommender.ids import IdIndex
from keras_ctr.recommender.log import Log, arbitrary_times


class Columns(NamedTuple):
    """The names of the events' columns."""

    user: Hashable
    item: Hashable
    time: Hashable = None
    weight: Hashable = None


class Events(NamedTuple):
    """The checked columns of a table of events."""

    users: pd.Series
    items: pd.Series
    times: np.ndarray | None
    weights: np.ndarray
    has_dates: bool  # whether the times were dates, and not numbers

    @classmethod
    def read(cls, events: Any, columns: Columns) -> Self:
        table, names = as_table(events), [str(name) for name in columns if name is not None]
        if len(set(names)) < len(names) or columns.user is None or columns.item is None:
            raise ValueError(
                f"`user` and `item` must name a column each, and no column serves twice. Received: {names}"
            )
        table.require(names)
        times, has_dates = (None, False) if columns.time is None else _read_times(table.column(columns.time))
        weights = np.ones(len(table)) if columns.weight is None else _read_weights(table.column(columns.weight))
        return cls(table.column(columns.user), table.column(columns.item), times, weights, has_dates)

    def log(self, users: IdIndex, items: IdIndex) -> Log:
        """In the order of the table."""
        codes = users.codes(self.users), items.codes(self.items)
        times = arbitrary_times(*codes) if self.times is None else self.times
        return Log(*codes, times, self.weights, (len(users), len(items)))


def _read_times(column: pd.Series) -> tuple[np.ndarray, bool]:
    """The times as numbers, and whether they were dates."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    times, has_dates = times_in(column)
    if has_dates:
        times = np.floor(times) + _fractions(column)
    refuse(column, ~np.isfinite(times), "but every event needs a time: a date or a number")
    return times, has_dates


def _fractions(dates: pd.Series) -> np.ndarray:
    """The parts of a second, which tell the order of quick clicks."""
    if dates.dtype.kind == "M":
        return pd.to_datetime(dates, utc=True).dt.microsecond.to_numpy(float, na_value=0) / 1e6
    digits = dates.astype(pd.StringDtype("pyarrow")).str.extract(r":\d\d[.,](?P<digits>\d+)", expand=False)
    return ("0." + digits.fillna("0")).to_numpy(float)


def _read_weights(column: pd.Series) -> np.ndarray:
    weights = read_numbers(column)[0]
    refuse(column, ~((weights >= 0) & np.isfinite(weights)), "but a weight is a number from 0 up")
    return weights
