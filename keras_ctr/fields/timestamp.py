from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf

from keras_ctr.fields import ranks, scales
from keras_ctr.fields.base import MISSING, RESERVED, UNKNOWN, Field, Key, Quick, Server, fitted, floats, refuse
from keras_ctr.fields.forms import Bag, Bags, Form, Slot
from keras_ctr.fields.infer_time import read_as_time
from keras_ctr.fields.onnx import strings, tables
from keras_ctr.fields.onnx.graph import STRING, Value, repeated, required, stack, where
from keras_ctr.fields.onnx.inputs import RawInputs
from keras_ctr.fields.request import Request
from keras_ctr.parsing import times
from keras_ctr.parsing import tokens as spelling
from keras_ctr.parsing.numbers import GAP, read_numbers
from keras_ctr.parsing.times import DAY
from keras_ctr.statistics.outcomes import Outcomes

# After the reserved rows come those of the hours and the weekdays, then those of the knots and of the single days.
_FIRST_HOUR, _FIRST_WEEKDAY, _FIRST_KNOT = RESERVED, RESERVED + 24, RESERVED + 24 + 7
_FEWEST_OF_A_DAY = 5
_SHORTEST_WITH_SEASONS = 2 * 365  # days; a season that does not repeat is only a period
_NO_TIME = -1e12  # further back than any time that is read
_EXAMPLE = pd.Timestamp("2024-01-31T09:30:00Z")


@dataclasses.dataclass(eq=False)
class Timestamp(Field):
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

    def __post_init__(self) -> None:
        times.pattern_of(self.format)
        if self.unit is not None and (self.unit not in times.UNITS or self.format is not None):
            raise ValueError(f"`unit` must be one of {list(times.UNITS)}, with no `format`. Received: {self.unit!r}")

    def prepare(self, sample: pd.DataFrame) -> None:
        if self.format is None and self.unit is None and (found := read_as_time(sample[self.name], certain=True)):
            self.format, self.unit = found.format, found.unit
        if self.timezone != "UTC":
            self.changes, self.offsets = times.zone_table(self.timezone)
        days = self.clock(sample[self.name]) // DAY
        days = days[~np.isnan(days)]
        distinct, counts = np.unique(days, return_counts=True)
        if len(distinct) > 1:
            self.grid, positions = ranks.fit_grid(days, ranks.default_knots(len(days)))
            self.positions = _FIRST_KNOT + positions
            self.days = distinct[counts >= _FEWEST_OF_A_DAY]

    def clock(self, column: pd.Series) -> np.ndarray:
        """What the zone's clocks showed, as seconds since 1970, or NaN."""
        return self._on_clocks(*self.seconds(column))

    def _on_clocks(self, seconds: np.ndarray, zoned: Any) -> np.ndarray:
        if self.changes is None:
            return seconds
        return seconds + zoned * self.offsets[np.searchsorted(self.changes, seconds, side="right")]

    def seconds(self, column: pd.Series) -> tuple[np.ndarray, Any]:
        """The seconds since 1970, and whether they are in UTC and not by the zone's clocks."""
        if column.dtype.kind == "M":
            has_zone = getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "tz", None) is not None
            return times.seconds_of(pd.DatetimeIndex(pd.to_datetime(column, utc=True, cache=False))), has_zone
        if self.unit is not None:
            numbers, unreadable = read_numbers(column)
            seconds = np.floor(numbers / times.UNITS[self.unit])
            refuse(column, unreadable | (np.abs(seconds) > times.FURTHEST), f"which is not {self._spelling}")
            return seconds, True
        codes, tokens = spelling.factorize(column)
        seconds, zoned = times.parse(tokens, self.format)
        refuse(column, (np.isnan(seconds) & ~spelling.matches(tokens, GAP))[codes], f"which is not {self._spelling}")
        return seconds[codes], zoned[codes]

    def _quick_clock(self, request: Request) -> np.ndarray:
        reading = ("seconds", self.name, self.format, self.unit)
        return self._on_clocks(*request.once(reading, lambda: self._quick_seconds(request)))

    def _quick_seconds(self, request: Request) -> tuple[np.ndarray, Any]:
        if request.holds_dates(self.name):
            return self.seconds(request.series(self.name))
        if self.unit is not None:
            numbers, plain = request.numbers(self.name)
            seconds, zoned = np.floor(numbers / times.UNITS[self.unit]), np.True_
        else:
            codes, tokens = request.tokens(self.name)
            found, has_zone = times.parse_few(tokens, self.format)
            plain = np.isnan(found).sum() == tokens.count("")
            seconds, zoned = found[codes], has_zone[codes]
        if plain and not (np.abs(seconds) > times.FURTHEST).any():
            return seconds, zoned
        return self.seconds(request.series(self.name))

    @property
    def _spelling(self) -> str:
        if self.unit is not None:
            return f"a Unix time in the unit {self.unit!r}"
        if self.format is not None:
            return f"a time in the format {self.format!r}"
        return "an ISO date such as 2024-01-31 or 2024-01-31T09:30:00; for another, give the field a `format` or `unit`"

    @property
    def _first_day_id(self) -> int:
        return _FIRST_KNOT if self.grid is None else int(self.positions[-1]) + 1

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        bag = self._bag(self.clock(frame[self.name]), MISSING)
        size = self._first_day_id + (0 if self.days is None else len(self.days))
        return np.bincount(bag.ids[bag.weights >= 0.5], minlength=size)

    @property
    def missing_share(self) -> float:
        missing = self.counts[MISSING] / (2 if self.grid is None else 4)
        return missing / (missing + self.counts[_FIRST_HOUR:_FIRST_WEEKDAY].sum())

    def slot(self, positions: Mapping[str, int]) -> Slot:
        return super().slot(positions)._replace(only_first_is_new=self.grid is not None)

    def encode(self, frame: pd.DataFrame) -> Bag:
        return self._bag(self.clock(frame[self.name]), self.missing_id)

    def quick_encoder(self) -> Quick:
        return lambda request: self._bag(self._quick_clock(request), self.missing_id)

    def _bag(self, clock: np.ndarray, missing_id: int) -> Bag:
        """The places hold hour and weekday or, with a grid: day, hour, weekday, and the knots below and above."""
        missing = np.isnan(clock)
        day, second = np.divmod(np.where(missing, 0, clock).astype(np.int64), DAY)
        ids = [_FIRST_HOUR + second // 3600, _FIRST_WEEKDAY + (day + 3) % 7]
        weights = [np.ones(len(day))] * 2
        if self.grid is not None:
            place = np.searchsorted(self.days, day)
            day_id = np.where(np.append(self.days, np.inf)[place] == day, self._first_day_id + place, UNKNOWN)
            position = np.interp(day, self.grid, self.positions).astype(np.float32)
            share = np.where(missing, 0, position % 1)
            ids = [day_id, *ids, np.floor(position), np.ceil(position)]
            weights = [weights[0], *weights, 1 - share, share]
        rows = np.where(missing, missing_id, ids)
        return Bag(rows.T.astype(np.int32, "C"), np.transpose(weights).astype(np.float32, "C"))

    def server(self, lookups: list[tf.Module]) -> Server:
        def serve(inputs: Mapping[str, tf.Tensor]) -> Bag:
            clock = self._serve_clock(inputs[self.name])
            missing = tf.math.is_nan(clock)
            clock = tf.where(missing, tf.zeros_like(clock), clock)
            day, second = clock // DAY, clock % DAY
            ids = [_FIRST_HOUR + second // 3600, _FIRST_WEEKDAY + (day + 3) % 7]
            weights = [tf.ones_like(day, tf.float32)] * 2
            if self.grid is not None:
                days = np.append(self.days, np.inf)
                place = tf.searchsorted(days, day)
                day_id = tf.where(tf.equal(tf.gather(days, place), day), self._first_day_id + place, UNKNOWN)
                position = ranks.interpolate_tensor(day, self.grid, self.positions)
                share = tf.where(missing, 0.0, position % 1)
                ids = [day_id, *ids, tf.floor(position), tf.math.ceil(position)]
                weights = [weights[0], *weights, 1 - share, share]
            rows = tf.stack([tf.cast(column, tf.int32) for column in ids], axis=1)
            return Bag(tf.where(missing[:, None], self.missing_id, rows), tf.stack(weights, axis=1))

        return serve

    def _serve_clock(self, values: tf.Tensor) -> tf.Tensor:
        text = spelling.spell_tensor(values)
        if self.unit is None:
            seconds, zoned = times.parse_tensor(text, self.format)
        else:
            numbers = spelling.to_number_tensor(text) if values.dtype == tf.string else values
            seconds, zoned = tf.floor(numbers / times.UNITS[self.unit]), tf.constant(True)
        readable = (tf.abs(seconds) <= (times.FURTHEST if self.unit else np.inf)) | tf.strings.regex_full_match(
            text, GAP
        )
        with spelling.required(readable, text, f"Column {self.name!r} has a value that is not {self._spelling}:"):
            seconds = tf.identity(seconds)
        if self.changes is None:
            return seconds
        place = tf.searchsorted(np.append(self.changes, np.inf), seconds, side="right")
        offsets = tf.gather(self.offsets, tf.minimum(place, len(self.changes)))
        return seconds + tf.cast(zoned, tf.float64) * offsets

    @property
    def _is_number(self) -> bool:
        """Whether a time is written as one. ONNX cannot take other text apart, so it gets that as Unix seconds."""
        return self.unit is not None or times.digits_in(self.format) > 0

    @property
    def onnx_inputs(self) -> dict[str, tf.TensorSpec]:
        return self.inputs if self._is_number else {self.name: tf.TensorSpec([None], tf.float64)}

    def onnx_terms(self) -> dict[str, str]:
        if self._is_number:
            return {self.name: f"As in training: {self._spelling}."}
        return {self.name: f"Unix seconds, or NaN. Training took a time without a zone to be in {self.timezone}."}

    def encode_onnx(self, inputs: RawInputs) -> Bag:
        clock = self._clock_onnx(inputs)
        missing = clock.is_nan()
        clock = where(missing, 0, clock)
        day = clock // DAY
        ids = [_FIRST_HOUR + (clock - day * DAY) // 3600, _FIRST_WEEKDAY + (day + 3) % 7]
        weights = [repeated(np.float32(1), clock)] * 2
        if self.grid is not None:
            day_id = tables.look_up(
                [*self.days, np.inf], self._first_day_id + np.arange(len(self.days) + 1), day, UNKNOWN
            )
            position = ranks.interpolate_onnx(day, self.grid, self.positions, _FIRST_KNOT)
            share = where(missing, 0, position % 1)
            ids = [day_id, *ids, position // 1, position.op("Ceil")]
            weights = [weights[0], *weights, 1 - share, share]
        rows = stack([column.astype(np.int64) for column in ids], axis=1)
        return Bag(where(missing[:, None], self.missing_id, rows), stack(weights, axis=1))

    def _clock_onnx(self, inputs: RawInputs) -> Value:
        seconds = inputs.once(("seconds", self.name), lambda: self._seconds_onnx(inputs))
        if self.changes is None or times.digits_in(self.format):
            return seconds
        return seconds + tables.take(self.offsets, tables.count_up_to(self.changes, seconds))

    def _seconds_onnx(self, inputs: RawInputs) -> Value:
        column, numbers = inputs[self.name], inputs.numbers(self.name)
        if digits := times.digits_in(self.format):
            whole = strings.matches(strings.spelled(column), rf"\d{{{digits}}}")
            seconds = times.parse_digits_onnx(where(whole, numbers, np.nan), str(self.format))
            readable = ~seconds.is_nan()
        else:
            seconds = (numbers / times.UNITS[self.unit or "s"]) // 1
            readable = abs(seconds) < times.FURTHEST + 1
        missing = strings.matches(column, GAP) if column.dtype == STRING else column.is_nan()
        expected = self._spelling if self._is_number else "a Unix time in seconds"
        return required(seconds, readable | missing, f"Column {self.name!r} has a value that is not {expected}")

    def sources(self) -> list[Field]:
        kinds = (Timestamp, Spans)
        return [kind(format=self.format, unit=self.unit, timezone=self.timezone).reading_like(self) for kind in kinds]

    def keys(self) -> list[Key]:
        keys = [Key("'s hour"), Key("'s weekday")]
        if self.grid is None:
            return keys
        return [Key("'s day", can_be_new=True), *keys, Key("'s period", rated=False), Key(" by rank", is_share=True)]

    def key_values(self, encoded: Any) -> list[Any]:
        ids = [encoded.ids[:, place] for place in range(2 if self.grid is None else 4)]
        if self.grid is None:
            return ids
        return [*ids, (ids[3] - _FIRST_KNOT + 0.5) / (self._first_day_id - _FIRST_KNOT)]

    def cross_tokens(self, frame: pd.DataFrame) -> tuple[np.ndarray, pa.Array]:
        """The hour."""
        return spelling.factorize(pd.Series(self.clock(frame[self.name]) % DAY // 3600))

    def quick_cross_tokens(self, request: Request) -> list[str]:
        hours = self._quick_clock(request) % DAY // 3600
        return [f"{hour:.0f}" if hour == hour else "" for hour in hours.tolist()]

    def cross_tensor(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return spelling.spell_float_tensor(self._serve_clock(inputs[self.name]) % DAY // 3600)

    def cross_onnx(self, inputs: RawInputs) -> Value:
        return strings.spelled(self._clock_onnx(inputs) % DAY // 3600)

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


@dataclasses.dataclass(eq=False)
class Spans(Timestamp):
    """A time as label statistics read it: by the week or the hour that it falls in, and by its season."""

    spans: Sequence[int] = fitted(())  # in seconds
    seasons: Sequence[int] = fitted(())  # in days

    def choose_keys(self, sample: pd.DataFrame, outcomes: Outcomes) -> None:
        clock = self.clock(sample[self.name])
        periods, encoded = self._bag(clock, MISSING).ids[:, 0 if self.grid is None else 3], _filled(clock)
        spans = {seconds: scales.span(encoded, seconds) for seconds in scales.SPANS}
        self.spans = scales.telling(periods, spans, outcomes)
        if self.grid is not None and np.ptp(self.grid) > _SHORTEST_WITH_SEASONS:
            seasons = {days: scales.season(encoded, days) for days in scales.SEASONS}
            self.seasons = scales.telling(periods, seasons, outcomes)

    def keys(self) -> list[Key]:
        spans = [Key(f"'s {scales.SPANS[n]}", crossed=n == self.spans[-1], can_be_new=True) for n in self.spans]
        seasons = [Key(f"'s {scales.SEASONS[n]}", crossed=n == self.seasons[0], counted=False) for n in self.seasons]
        return spans + seasons

    def key_values(self, encoded: Any) -> list[Any]:
        spans = [scales.span(encoded, seconds) for seconds in self.spans]
        return spans + [scales.season(encoded, days) for days in self.seasons]

    def encode(self, frame: pd.DataFrame) -> Any:
        return _filled(self.clock(frame[self.name]))

    def quick_encoder(self) -> Quick:
        return lambda request: _filled(self._quick_clock(request))

    def server(self, lookups: list[tf.Module]) -> Server:
        def serve(inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
            clock = self._serve_clock(inputs[self.name])
            return tf.where(tf.math.is_nan(clock), np.float64(_NO_TIME), clock)

        return serve

    def encode_onnx(self, inputs: RawInputs) -> Any:
        clock = self._clock_onnx(inputs)
        return where(clock.is_nan(), _NO_TIME, clock)


def _filled(clock: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(clock), _NO_TIME, clock)
