"""A log's last periods, and what was known when each began."""

import dataclasses
from typing import Any, Self

import numpy as np
import pandas as pd

from keras_ctr.fields.base import require_count
from keras_ctr.history.time_axis import TimeAxis

_MONDAY = pd.Timestamp("1970-01-05")  # periods are counted from its midnight, so that weeks begin as in the calendar


@dataclasses.dataclass(frozen=True)
class Period:
    """One stretch of a log. Its properties mark rows.

    Attributes:
        name: Its start, as the log writes times.
        times: Of all rows, in ticks like the other attributes.
        delay: After which a label is complete.
    """

    name: Any
    start: float
    end: float
    times: np.ndarray
    delay: float

    @property
    def past(self) -> np.ndarray:
        return self.times < self.start

    @property
    def labelled(self) -> np.ndarray:
        """The rows whose labels were complete when the past ended."""
        return self.times + self.delay <= self.times[self.past].max(initial=-np.inf)

    @property
    def unfolding(self) -> np.ndarray:
        """The rows that happen within it, and the earlier ones whose labels may come then."""
        return (self.times < self.end) & ~self.labelled

    @property
    def scored(self) -> np.ndarray:
        """Its own rows, as far as their labels are complete when the log ends."""
        return ~self.past & (self.times < self.end) & (self.times + self.delay <= self.times.max())

    @classmethod
    def last(cls, count: int, column: pd.Series, every: Any, label_delay: Any) -> list[Self]:
        """Of those that have rows to score. Their borders depend on the calendar alone, and not on the log's end."""
        require_count("periods", count)
        axis, zone = TimeAxis.of(column), getattr(column.dtype, "tz", None)
        times, length, delay = axis.read(column), axis.ticks("every", every), axis.ticks("label_delay", label_delay)
        if not length:
            raise ValueError(f"`every` must be longer than 0. Received: every={every!r}")
        origin = 0 if axis.is_plain else _midnight(column.min() if zone else _MONDAY)
        numbers = (times - origin) // length
        starts = origin + length * np.unique(numbers[times + delay <= times.max()])
        starts = starts[starts > times[times >= times.min() + delay].min(initial=np.inf)]
        if len(starts) < count:
            raise ValueError(
                f"Column {axis.column!r} runs from {axis.time(times.min())} to {axis.time(times.max())}. That gives "
                f"{len(starts)} periods of every={every!r} with complete labels both in them and before them, but "
                f"periods={count}. Ask for fewer or shorter ones."
            )
        return [cls(_name(axis.time(start), zone), start, start + length, times, delay) for start in starts[-count:]]


def _midnight(example: pd.Timestamp) -> float:
    """The Monday's, in ticks, by clocks that are set like those of the `example`."""
    return (_MONDAY - (example.utcoffset() or pd.Timedelta(0))).value / 1000


def _name(start: Any, zone: Any) -> Any:
    return start if zone is None else start.tz_localize("UTC").tz_convert(zone)
