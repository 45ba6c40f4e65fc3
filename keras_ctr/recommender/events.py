"""Reading a table of events."""

import contextlib
import warnings
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from keras_ctr.exceptions import DataWarning
from keras_ctr.fields.infer_time import read_as_time
from keras_ctr.io.tables import Table, as_table, matching
from keras_ctr.parsing import times
from keras_ctr.parsing.errors import BadValueError, refuse
from keras_ctr.parsing.numbers import GAP, SURELY_MONEY, read_numbers
from keras_ctr.parsing.tokens import factorize, matches
from keras_ctr.recommender import defaults
from keras_ctr.recommender.ids import IdIndex
from keras_ctr.recommender.log import Log, arbitrary_times


class Columns(NamedTuple):
    """The names of the events' columns."""

    user: Hashable
    item: Hashable
    time: Hashable = None
    weight: Hashable = None


class Times(NamedTuple):
    """Of events: numbers, or the seconds of dates."""

    values: np.ndarray
    are_dates: bool
    format: str | None = None  # in which the dates were written


class Events(NamedTuple):
    """The checked columns of a table of events, and the positions of the `rows` that are kept."""

    users: pd.Series
    items: pd.Series
    times: Times | None
    weights: np.ndarray
    rows: np.ndarray

    @classmethod
    def read(cls, events: Any, columns: Columns, format: str | None = None, is_named: bool = False) -> Self:
        """Dates are read in the `format` if it fits them. One that `is_named` by the user has to fit."""
        table, names = as_table(events), [str(name) for name in columns if name is not None]
        if len(set(names)) < len(names) or columns.user is None or columns.item is None:
            raise ValueError(
                f"`user` and `item` must name a column each, and no column serves twice. Received: {names}"
            )
        table.require([matching(name, table.columns) for name in names])
        users, items, time, weight = (None if name is None else column_of(table, name) for name in columns)
        try:
            weights = np.ones(len(table)) if weight is None else _read_weights(weight)
            rows = np.flatnonzero(~(_has_no_id(users) | _has_no_id(items) | _are_returns(weight, weights)))
            found = None if time is None else _read_times(time, rows, format, is_named)
        except BadValueError as error:
            raise ValueError(f"{table.locate(error.row)}{error}") from None
        return cls(_at(users, rows), _at(items, rows), found, weights[rows], rows)

    def warn_of_a_crowd(self) -> None:
        """Whatever a log writes for no user, such as -1 or "(not set)", shows as one user with most of the events."""
        counts = self.users.value_counts()
        if len(counts) > defaults.FEWEST_OF_A_GAP and counts.iloc[0] > len(self.users) / 2:
            share = f"{counts.iloc[0]:,} of the {len(self.users):,} events have the user {str(counts.index[0])!r}"
            warnings.warn(f"{share}. If that stands for no user, leave them out.", DataWarning, stacklevel=2)

    def log(self, users: IdIndex, items: IdIndex) -> Log:
        """In the order of the table."""
        codes = users.codes(self.users), items.codes(self.items)
        values = arbitrary_times(*codes) if self.times is None else self.times.values
        return Log(*codes, values, self.weights, (len(users), len(items)))


def column_of(table: Table, name: Hashable) -> pd.Series:
    column = table.column(matching(str(name), table.columns))
    return column.str.strip() if table.untyped and pd.api.types.is_string_dtype(column) else column


def _at(column: pd.Series, rows: np.ndarray) -> pd.Series:
    return column if len(rows) == len(column) else column.take(rows).reset_index(drop=True)


def _has_no_id(column: pd.Series) -> np.ndarray:
    """A word such as NA may be an id. On many events, it stands for all who have none."""
    codes, tokens = factorize(column)
    is_common = np.bincount(codes, minlength=len(tokens)) >= defaults.FEWEST_OF_A_GAP
    return _left_out(column, (matches(tokens, "^$") | (matches(tokens, GAP) & is_common))[codes], "no id")


def _are_returns(column: pd.Series | None, weights: np.ndarray) -> np.ndarray:
    return weights < 0 if column is None else _left_out(column, weights < 0, "a negative weight")


def _left_out(column: pd.Series, marks: np.ndarray, what: str) -> np.ndarray:
    if marks.any():
        which = f"{marks.sum():,} of the {len(marks):,} events have {what} in the column {column.name!r}"
        example = str(column[marks].iloc[0])
        warnings.warn(f"{which}, such as {example!r}, and are left out.", DataWarning, stacklevel=2)
    return marks


def _read_times(column: pd.Series, rows: np.ndarray, format: str | None, is_named: bool) -> Times:
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    found = _as_times(column, format, is_named)
    is_bad = np.zeros(len(column), bool)
    is_bad[rows] = ~np.isfinite(found.values[rows])
    refuse(column, is_bad, "but every event needs a time: a date or a number")
    return found._replace(values=found.values[rows])


def _as_times(column: pd.Series, format: str | None, is_named: bool) -> Times:
    if format:
        with contextlib.nullcontext() if is_named else contextlib.suppress(BadValueError):
            return _as_dates(column, format)
    numbers, unreadable = (np.empty(0), True) if column.dtype.kind == "M" else read_numbers(column)
    if not np.any(unreadable):
        return Times(numbers, False)
    return _as_dates(column, getattr(read_as_time(column, certain=True), "format", None))


def _as_dates(column: pd.Series, format: str | None) -> Times:
    return Times(np.floor(times.read_seconds(column, format, None)[0]) + _fractions(column), True, format)


def in_unit_of(known: np.ndarray, new: np.ndarray, name: Hashable) -> np.ndarray:
    """Numbers for times, in the unit of the `known` ones if those are Unix times or spell dates."""
    earlier, later = (read_as_time(pd.Series(part), certain=True) for part in (known, new))
    if earlier is None or not len(new) or earlier == later:
        return new
    if earlier.unit and later and later.unit:
        return new * (times.UNITS[earlier.unit] / times.UNITS[later.unit])
    if earlier.unit and read_as_time(pd.Series(np.append(known, new)), certain=True) == earlier:  # dates by chance
        return new
    expected = times.described(earlier.format, earlier.unit)
    raise ValueError(f"Column {name!r} held {expected} in `fit`, but now has numbers such as {new.min():.0f}.")


def _fractions(dates: pd.Series) -> np.ndarray:
    """The parts of a second, which tell the order of quick clicks."""
    if dates.dtype.kind == "M":
        return np.nan_to_num(times.instants_of(dates).microsecond.to_numpy(float)) / 1e6
    digits = dates.astype(pd.StringDtype("pyarrow")).str.extract(r":\d\d[.,](?P<digits>\d+)", expand=False)
    return ("0." + digits.fillna("0")).to_numpy(float)


def _read_weights(column: pd.Series) -> np.ndarray:
    is_money = column.dtype.kind not in "iufb" and matches(factorize(column)[1], SURELY_MONEY).any()
    weights = read_numbers(column, bool(is_money))[0]
    refuse(column, ~np.isfinite(weights), "but a weight is a number such as 3 or 1234.5")
    return weights
