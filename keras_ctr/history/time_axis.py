"""A log's times and durations in one unit, the tick: a microsecond, or the log's own if its times are plain numbers."""

import contextlib
import dataclasses
import numbers
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from keras_ctr.fields.infer_time import PLAUSIBLE, read_as_time
from keras_ctr.parsing import times
from keras_ctr.parsing.errors import refuse
from keras_ctr.parsing.numbers import read_numbers
from keras_ctr.parsing.tokens import factorize, to_numbers

_SECOND = 1e6  # ticks. They are whole numbers, so a row exactly `delay` later is never taken for one beyond it
_NAMED = {"d": times.DAY * _SECOND, "h": 3600 * _SECOND, "min": 60 * _SECOND}


@dataclasses.dataclass(frozen=True)
class TimeAxis:
    """How a column's times are written: as in `kc.fields.Timestamp`, or as plain numbers."""

    column: str
    format: str | None = None
    unit: str | None = None
    is_plain: bool = False

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        if notation := read_as_time(column, certain=True):
            return cls(str(column.name), notation.format, notation.unit)
        return cls(
            str(column.name), is_plain=column.dtype.kind in "iuf" or np.isfinite(read_numbers(column)[0]).any().item()
        )

    def read(self, column: pd.Series) -> np.ndarray:
        """The ticks."""
        if column.dtype.kind == "M" and not self.is_plain:
            dates = times.instants_of(column)
            ticks = np.where(dates.isna(), np.nan, dates.as_unit("us").asi8)
        elif self.is_plain:
            ticks = read_numbers(column)[0]
            refuse(column, ~np.isfinite(ticks), "but there must be a number in every row, as its time")
        elif self.unit:
            ticks = np.round(read_numbers(column)[0] * (_SECOND / times.UNITS[self.unit]))
            is_plausible = (ticks > PLAUSIBLE[0] * _SECOND) & (ticks < PLAUSIBLE[1] * _SECOND)
            refuse(column, ~is_plausible, f"but there must be {times.described(None, self.unit)} in every row")
        else:
            ticks = _SECOND * times.read_seconds(column, self.format, None)[0] + self._fractions(column)
        refuse(column, np.isnan(ticks), "but there must be a time in every row")
        return ticks

    def _fractions(self, column: pd.Series) -> np.ndarray:
        """Of a second, in ticks."""
        codes, tokens = factorize(column)
        digits = pc.extract_regex(tokens, r":\d\d[.,](?P<digits>\d{1,6})").field("digits")
        return to_numbers(pc.utf8_rpad(digits, 6, "0"))[codes]

    def ticks(self, name: str, duration: Any) -> float:
        """Of the argument with that name."""
        is_number = isinstance(duration, numbers.Real) and not isinstance(duration, np.timedelta64)
        size = np.nan
        with contextlib.suppress(ValueError, TypeError):
            if is_number:
                size = float(duration)
            elif str(duration) == "0" or not str(duration).isdecimal():  # pandas takes digits for nanoseconds
                size = pd.Timedelta(duration) / pd.Timedelta(microseconds=1)
        if not 0 <= size < np.inf:
            raise ValueError(f"`{name}` must be a duration, such as '10min', or a number. Received: {duration!r}")
        if size == 0 or is_number == self.is_plain:
            return size
        if self.is_plain:
            raise ValueError(f"Column {self.column!r} holds plain numbers, so `{name}` must be one, in their unit.")
        if self.unit is None:
            raise ValueError(f"Column {self.column!r} holds dates, so give `{name}` a unit, as in '10min'.")
        return size * _SECOND / times.UNITS[self.unit]

    def in_units(self, ticks: Any) -> Any:
        """As seconds, or as the log's own numbers."""
        return ticks if self.is_plain else ticks / _SECOND

    def named(self, ticks: float) -> str:
        """A duration, as it stands in a column's name."""
        if self.is_plain:
            return f"{ticks:.15g}"
        unit = next((unit for unit, size in _NAMED.items() if ticks % size == 0), "s")
        return f"{ticks / _NAMED.get(unit, _SECOND):.15g}{unit}"

    def duration(self, ticks: float) -> float | pd.Timedelta:
        return float(ticks) if self.is_plain else pd.Timedelta(microseconds=ticks)

    def time(self, ticks: float) -> float | pd.Timestamp:
        return float(ticks) if self.is_plain else pd.Timestamp(int(ticks), unit="us")
