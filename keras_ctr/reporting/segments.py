"""The columns beside a report's rows, and how one is cut into segments."""

import collections
import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_ctr.fields.infer_time import read_as_time
from keras_ctr.fields.timestamp import Timestamp
from keras_ctr.io import labels
from keras_ctr.io.tables import Table
from keras_ctr.parsing.items import holds_lists
from keras_ctr.parsing.numbers import read_numbers
from keras_ctr.parsing.tokens import factorize

MOST_SEGMENTS = 20
OTHER, MISSING = "(other)", "(missing)"
_RANGES = 5
_PERIODS = ("s", "min", "h", "D", "W", "M", "Q", "Y")


class Segments(NamedTuple):
    """Row i belongs to the segment `names[codes[i]]`."""

    codes: np.ndarray
    names: list[Any]


@dataclasses.dataclass(frozen=True)
class ScoredColumns:
    """The table of the scored rows, if a report was given one.

    Attributes:
        kept: Marks the rows that the report scores, which are those that have a label.
        clocks: By column, the fields with which a model reads times.
    """

    table: Table | None
    kept: np.ndarray
    clocks: dict[str, Timestamp]

    def values(self, column: Any) -> pd.Series:
        """`column` is a name, or the values themselves."""
        if np.ndim(column):
            values = pd.Series(labels.as_column(column, len(self.kept), "values"))
        elif self.table is None:
            raise ValueError(f"To use the column {column!r}, pass the table as `X`.")
        else:
            values = self.table.column(column)
        return values[self.kept].reset_index(drop=True)

    @property
    def names(self) -> list[str]:
        """Of the columns that a name picks out."""
        counts = collections.Counter([] if self.table is None else self.table.columns)
        return [name for name, count in counts.items() if count == 1]

    def times(self, values: pd.Series) -> pd.Series | None:
        """The column as datetimes, if it plainly holds times."""
        try:
            times = self._read_times(values, certain=False) if _holds_single_values(values) else None
        except ValueError:
            return None
        return times if times is not None and times.notna().any() else None

    def _read_times(self, values: pd.Series, certain: bool) -> pd.Series | None:
        """`certain` says that the column holds times, or else plain numbers."""
        clock = self.clocks.get(str(values.name))
        if clock is None and values.dtype.kind == "M":
            return pd.Series(pd.DatetimeIndex(values).tz_localize(None))
        if clock is None and (found := read_as_time(values, certain)):
            clock = Timestamp(format=found.format, unit=found.unit)
        return None if clock is None else pd.Series(pd.to_datetime(clock.clock(values), unit="s"))

    def first_time_column(self) -> str | None:
        names = sorted(self.names, key=lambda name: name not in self.clocks)
        return next((name for name in names if self.times(self.values(name)) is not None), None)

    def segments(self, column: Any, most: int = MOST_SEGMENTS) -> Segments:
        """Times in their order, and anything else with the largest segment first."""
        values = self.values(column)
        if (times := self.times(values)) is not None:
            return _in_order(values, times, most)
        if values.dtype.kind == "f" and values.nunique() > most:
            values = _ranges(values)
        return _by_size(values, most)

    def periods(self, column: Any, most: int = MOST_SEGMENTS) -> Segments:
        """For a column of times, or of numbers that count time."""
        values = self.values(column)
        times = self._read_times(values, certain=True)
        if times is None:
            numbers, unreadable = read_numbers(values)
            if unreadable.any():
                raise ValueError(f"`time` needs times or numbers, but found {values[unreadable].iloc[0]!r}.")
            times = pd.Series(numbers)
        return _in_order(values, times, most)

    def slices(self, column: str) -> list[Segments]:
        """The ways to cut a column. Many different numbers are cut by value, as ids are, and into ranges."""
        values = self.values(column)
        if not _holds_single_values(values):
            return []
        if (times := self.times(values)) is not None:
            return [_in_order(values, times, MOST_SEGMENTS)]
        ways = [values]
        if values.nunique() > MOST_SEGMENTS and not (read := read_numbers(values))[1].any():
            ways.append(_tight_ranges(pd.Series(read[0])))
        return [_by_size(way, MOST_SEGMENTS) for way in ways]


def group_numbers(column: pd.Series) -> np.ndarray:
    """Equal numbers for equal ids. The rows whose id is missing form one group."""
    codes, tokens = factorize(column)
    return tokens.dictionary_encode().indices.to_numpy().astype(np.int64)[codes]


def _holds_single_values(values: pd.Series) -> bool:
    """Whether the cells are text, numbers or times, and not lists, dicts, bytes or durations."""
    if values.dtype.kind != "O" or holds_lists(values):
        return values.dtype.kind in "biufMU"
    try:
        factorize(values)
    except (TypeError, ValueError, NotImplementedError):
        return False
    return True


def _ranges(numbers: pd.Series, count: int = _RANGES) -> pd.Series:
    finite = numbers.astype(float).replace([-np.inf, np.inf], np.nan)
    return pd.qcut(numbers.astype(float).clip(finite.min(), finite.max()), count, duplicates="drop").astype(object)


def _tight_ranges(numbers: pd.Series) -> pd.Series:
    """Like `_ranges`, but each is named by the least and the greatest number in it."""
    codes = pd.Series(pd.factorize(_ranges(numbers))[0])
    ranges = {code: pd.Interval(part.min(), part.max(), "both") for code, part in numbers.dropna().groupby(codes)}
    return codes.map(ranges)


def _factorized(values: pd.Series) -> Segments:
    codes, names = pd.factorize(values)
    return Segments(np.where(codes < 0, len(names), codes), [*names, MISSING])


def _by_size(values: pd.Series, most: int) -> Segments:
    codes, names = _factorized(values)
    shown = np.argsort(-np.bincount(codes), kind="stable")[:most]
    places = np.full(len(names), len(shown))
    places[shown] = np.arange(len(shown))
    return Segments(places[codes], [*(names[code] for code in shown), OTHER])


def _in_order(values: pd.Series, times: pd.Series, most: int) -> Segments:
    """Each value, or if there are more than `most`, the shortest periods of which there are no more."""
    if times.nunique() > most and times.dtype.kind == "M":
        candidates = (times.dt.to_period(period) for period in _PERIODS)
        values = next((periods for periods in candidates if periods.nunique() <= most), times.dt.to_period("Y"))
    elif times.nunique() > most:
        values = _ranges(times, most)
    codes, names = _factorized(values.where(times.notna()))
    order = times.groupby(codes).min().sort_values().index.to_numpy()
    places = np.zeros(len(names), int)
    places[order] = np.arange(len(order))
    return Segments(places[codes], [names[code] for code in order])
