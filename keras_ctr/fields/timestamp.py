import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from keras_ctr.fields import histograms, ranks, scales
from keras_ctr.fields.base import MISSING, RESERVED, UNKNOWN, Key, fitted, floats
from keras_ctr.fields.forms import Bag, Bags, Form, Slot
from keras_ctr.fields.histograms import Histograms
from keras_ctr.fields.infer_time import read_as_time
from keras_ctr.fields.sources import Source, Telling
from keras_ctr.parsing import times
from keras_ctr.parsing.arrow_reader import ArrowReader
from keras_ctr.parsing.numbers import read_numbers
from keras_ctr.parsing.reader import Array, Reader, Tokens
from keras_ctr.parsing.times import DAY

# After the reserved rows come those of the hours and the weekdays, then those of the knots and of the single days.
_FIRST_HOUR, _FIRST_WEEKDAY, _FIRST_KNOT = RESERVED, RESERVED + 24, RESERVED + 24 + 7
_FEWEST_OF_A_DAY = 5
_SHORTEST_WITH_SEASONS = 2 * 365  # days; a season that does not repeat is only a period
_MONDAY = 4  # in days since 1970
_NO_TIME = -1e12  # further back than any time that is read
_EXAMPLE = pd.Timestamp("2024-01-31T09:30:00Z")


@dataclasses.dataclass(eq=False)
class Timestamp(Source):
    """A date or a moment, as the sum of the rows of its hour, its weekday, its position in time and its day.

    The position is interpolated between quantiles, like a `Numeric`. A day has a row if training has several
    examples of it. A time after the training period has the position of that period's end and an unknown day, which
    training has practised on a share of its own rows.

    Args:
        format: How text is written, as for `strptime`, such as "%d/%m/%Y %H:%M". By default it is found from the
            column, and fixed at `fit`.
        unit: "s", "ms", "us" or "ns", for numbers that count from 1970.
        timezone: The zone whose hours and days count, such as "Asia/Tokyo". A time without a zone is taken to be
            in it already.

    Example:
        >>> from keras_ctr import FieldEncoder
        >>> encoder = FieldEncoder({"hour": Timestamp(format="%y%m%d%H")}).fit({"hour": [14102100, 14102117]})
        >>> encoder.summary().loc["hour", "note"]
        'hour and weekday, in UTC'
    """

    form: ClassVar[type[Form]] = Bags
    least_unknown_rate: ClassVar[float] = 0.15  # every day to come is new, which random validation rows never show

    format: str | None = None
    unit: str | None = None
    timezone: str = "UTC"

    changes: np.ndarray = fitted(load=floats)  # of the zone's offset, which is kept so that it cannot drift
    offsets: np.ndarray = fitted(load=floats)
    grid: np.ndarray = fitted(load=floats)  # of days; `None` where only hour and weekday count
    positions: np.ndarray = fitted(load=floats)
    days: np.ndarray = fitted(load=floats)
    has_zone: bool | None = fitted(optional=True)  # whether the times of training had one

    def __post_init__(self) -> None:
        times.pattern_of(self.format)
        if self.unit is not None and (self.unit not in times.UNITS or self.format is not None):
            raise ValueError(f"`unit` must be one of {list(times.UNITS)}, with no `format`. Received: {self.unit!r}")

    def prepare(self, sample: pd.DataFrame) -> None:
        if self.format is None and self.unit is None and (found := read_as_time(sample[self.name], certain=True)):
            self.format, self.unit = found.format, found.unit
        if self.timezone != "UTC":
            self.changes, self.offsets = times.zone_table(self.timezone)
        read = ArrowReader(sample)
        self.has_zone = bool(np.any(read.seconds(self.name, self.format, self.unit, self.timezone)[1]))
        days = self._clock(read, self.name) // DAY
        days = days[~np.isnan(days)]
        distinct, counts = np.unique(days, return_counts=True)
        if len(distinct) > 1:
            self.grid, positions = ranks.fit_grid(days, ranks.default_knots(len(days)))
            self.positions = _FIRST_KNOT + positions
            self.days = distinct[counts >= _FEWEST_OF_A_DAY]

    def sizes(self, sample: pd.DataFrame) -> np.ndarray:
        return self.clock(sample[self.name])

    def clock(self, column: pd.Series) -> np.ndarray:
        """What the zone's clocks showed, as seconds since 1970, or NaN."""
        return self._clock(ArrowReader(column.to_frame(str(column.name))), str(column.name))

    def _clock(self, read: Reader, name: str) -> Array:
        seconds, zoned = read.seconds(name, self.format, self.unit, self.timezone)
        if self.changes is None:
            return seconds
        return seconds + np.where(zoned, read.take(self.offsets, np.searchsorted(self.changes, seconds, "right")), 0)

    @property
    def _first_day_id(self) -> int:
        return _FIRST_KNOT if self.grid is None else int(self.positions[-1]) + 1

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        bag = Timestamp.encode(self.uncounted(), ArrowReader(frame))
        size = self._first_day_id + (0 if self.days is None else len(self.days))
        return np.bincount(bag.ids[bag.weights >= 0.5], minlength=size)

    @property
    def missing_share(self) -> float:
        missing = self.counts[MISSING] / (2 if self.grid is None else 4)
        return missing / (missing + self.counts[_FIRST_HOUR:_FIRST_WEEKDAY].sum())

    def slot(self, positions: Mapping[str, int]) -> Slot:
        return super().slot(positions)._replace(only_first_is_new=self.grid is not None)

    def encode(self, read: Reader) -> Any:
        """The places hold hour and weekday or, with a grid: day, hour, weekday, and the knots below and above."""
        clock = self._clock(read, self.name)
        is_missing = np.isnan(clock)
        clock = np.where(is_missing, 0, clock)
        day = np.floor(clock / DAY)
        ids = [_FIRST_HOUR + np.floor((clock - day * DAY) / 3600), _FIRST_WEEKDAY + (day - _MONDAY) % 7]
        ones = np.ones_like(day, np.float32)
        weights = [ones, ones]
        if self.grid is not None:
            so_far = np.searchsorted(self.days, day, "right")
            has_row = read.take(np.concatenate([[np.nan], self.days]), so_far) == day
            below, above, share = ranks.between_knots(np.interp(day, self.grid, self.positions))
            share = np.where(is_missing, 0, share)
            ids = [np.where(has_row, so_far + (self._first_day_id - 1), UNKNOWN), *ids, below, above]
            weights = [ones, *weights, 1 - share, share]
        return Bag(np.where(is_missing[:, None], self.missing_id, read.stack(ids, 1, np.int32)), read.stack(weights, 1))

    def count_later(self, ids: np.ndarray) -> int:
        """How many of these encoded times lie after the last day of training."""
        if self.grid is None:
            return 0
        return int(np.count_nonzero((ids[:, 0] == UNKNOWN) & (ids[:, 3] == self._first_day_id - 1)))

    def cross_tokens(self, read: Reader) -> Tokens:
        """The hour."""
        return read.spell(self._clock(read, self.name) % DAY // 3600)

    def sources(self) -> list[Source]:
        kinds = (Timestamp, Spans)
        return [kind(format=self.format, unit=self.unit, timezone=self.timezone).reading_like(self) for kind in kinds]

    def keys(self) -> list[Key]:
        keys = [Key("'s hour"), Key("'s weekday")]
        if self.grid is None:
            return keys
        return [Key("'s day", can_be_new=True), *keys, Key("'s period", rated=False), Key(" by rank", is_share=True)]

    def key_values(self, encoded: Any) -> list[Array]:
        ids = [encoded.ids[:, place] for place in range(2 if self.grid is None else 4)]
        if self.grid is None:
            return ids
        return [*ids, (ids[3] - _FIRST_KNOT + 0.5) / (self._first_day_id - _FIRST_KNOT)]

    def meaning(self) -> list[Any]:
        return [array for array in (self.offsets, self.grid, self.days) if array is not None]

    def example(self) -> dict[str, Any]:
        if self.unit is None:
            text = _EXAMPLE.strftime(self.format or "%Y-%m-%dT%H:%M:%SZ")
        else:
            text = f"{_EXAMPLE.timestamp() * times.UNITS[self.unit]:.0f}"
        return {self.name: text if self.dtype == "string" else float(text)}

    def describe(self) -> str:
        more = "" if self.grid is None else f"{len(self.days):,} days, position, "
        return f"{more}hour and weekday, in {self.timezone}"

    def histograms(self, frame: pd.DataFrame) -> Histograms:
        """Time moves on, so only a day before those of training is unseen, and days and weekdays are not compared."""
        clock = self.clock(frame[self.name])
        clock = clock[~np.isnan(clock)]
        earlier = 0 if self.grid is None else int(np.count_nonzero(clock // DAY < self.grid[0]))
        found = {"missing": histograms.share(len(frame) - len(clock), len(frame))}
        found["unseen"] = histograms.share(earlier, len(clock))
        if len(clock) and np.ptp(clock) >= DAY - 3600:  # the rows of a few hours say nothing about the others
            found["hours"] = histograms.binned(clock % DAY, np.arange(1, 8) * DAY / 8 - 0.5)
        return found

    def as_in_training(self, column: pd.Series, rng: np.random.Generator) -> Any:
        """Every later day is new to a model and moves all its scores, so those rows are put on days that it knows."""
        if self.grid is None:
            return column
        days, seconds = np.divmod(self.clock(column), DAY)
        days = np.where(days > self.grid[-1], rng.choice(self.grid, len(days)), days)
        return pd.to_datetime(days * DAY + np.floor(seconds), unit="s")

    def draw(self, rows: int, rng: np.random.Generator) -> Any:
        hours, weekdays = self.counts[_FIRST_HOUR:_FIRST_WEEKDAY], self.counts[_FIRST_WEEKDAY:_FIRST_KNOT]
        if not hours.any():
            return super().draw(rows, rng)
        if self.grid is None:
            days = _MONDAY + histograms.draw(weekdays, rows, rng)
        else:
            days = self.grid[histograms.draw(ranks.counts_on_grid(self.counts, self.positions), rows, rng)]
        return pd.to_datetime(days * DAY + 3600 * histograms.draw(hours, rows, rng), unit="s")

    def concatenate(self, parts: Sequence[pd.Series]) -> pd.Series:
        return pd.Series(pd.to_datetime(np.floor(np.concatenate([self.clock(part) for part in parts])), unit="s"))


@dataclasses.dataclass(eq=False)
class Spans(Timestamp):
    """A time as label statistics read it: by the week or the hour that it falls in, and by its season."""

    spans: Sequence[int] = fitted(())  # in seconds
    seasons: Sequence[int] = fitted(())  # in days

    def choose_keys(self, sample: pd.DataFrame, telling: Telling) -> None:
        read = ArrowReader(sample)
        periods = Timestamp.encode(self.uncounted(), read).ids[:, 0 if self.grid is None else 3]
        encoded = self.encode(read)
        spans = {seconds: scales.span(encoded, seconds) for seconds in scales.SPANS}
        self.spans = telling(periods, spans)
        if self.grid is not None and np.ptp(self.grid) > _SHORTEST_WITH_SEASONS:
            seasons = {days: scales.season(encoded, days) for days in scales.SEASONS}
            self.seasons = telling(periods, seasons)

    def keys(self) -> list[Key]:
        spans = [Key(f"'s {scales.SPANS[n]}", crossed=n == self.spans[-1], can_be_new=True) for n in self.spans]
        seasons = [Key(f"'s {scales.SEASONS[n]}", crossed=n == self.seasons[0], counted=False) for n in self.seasons]
        return spans + seasons

    def key_values(self, encoded: Array) -> list[Array]:
        spans = [scales.span(encoded, seconds) for seconds in self.spans]
        return spans + [scales.season(encoded, days) for days in self.seasons]

    def encode(self, read: Reader) -> Array:
        clock = self._clock(read, self.name)
        return np.where(np.isnan(clock), _NO_TIME, clock)


def times_in(column: pd.Series, format: str | None = None) -> tuple[np.ndarray, bool]:
    """A column that orders rows, as numbers with NaN for a gap; and whether it held dates, which are now seconds."""
    numbers, unreadable = (np.empty(0), True) if column.dtype.kind == "M" else read_numbers(column)
    if not np.any(unreadable):
        return numbers, False
    format = format or getattr(read_as_time(column, certain=True), "format", None)
    return times.read_seconds(column, format, None)[0], True
