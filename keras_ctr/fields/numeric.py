from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import tensorflow as tf

from keras_ctr.fields import tokens as spelling
from keras_ctr.fields.base import MISSING, RESERVED, UNKNOWN, Field, Server, fitted, floats, refuse, require_count
from keras_ctr.fields.forms import Form, Positions

NO_NUMBER = r"^(|NA|N/A|#N/A|n/a|NaN|nan|NULL|null|None|<NA>)$"
INFINITY = r"^[-+]?(?i:inf|infinity)$"
_GRID_POINTS = 256
_LARGEST = 1e300  # differences between numbers stay finite


def read_numbers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Returns the column as float64, with NaN for what is no number, and which cells hold other text."""
    if column.dtype.kind in "iufb":
        return column.to_numpy(np.float64, na_value=np.nan), np.zeros(len(column), bool)
    codes, tokens = spelling.factorize(column)
    tokens = pc.utf8_trim_whitespace(tokens)
    readable = spelling.matches(tokens, f"{spelling.NUMBER}|{INFINITY}")
    numbers = pc.if_else(readable, tokens, "nan").cast("float64").to_numpy()
    return numbers[codes], (~readable & ~spelling.matches(tokens, NO_NUMBER))[codes]


def read_numbers_strictly(column: pd.Series) -> np.ndarray:
    numbers, unreadable = read_numbers(column)
    refuse(column, unreadable, "which is not a number such as 1234.5 (no decimal comma, grouping or unit)")
    return numbers


@dataclasses.dataclass(eq=False)
class Numeric(Field):
    """A quantity. Rows stand at its quantiles, and a value's vector is interpolated, by rank, between two of them.

    Only the order of values matters, so they need no scaling. Those outside the training range count as its ends.

    Args:
        knots: The most quantiles that get a row. By default from 5 to 17, growing with the table.
    """

    form: ClassVar[type[Form]] = Positions

    knots: int | None = None

    dtype: str = fitted("float64")
    grid: np.ndarray = fitted(load=floats)
    positions: np.ndarray = fitted(load=floats)  # of the grid's values, counted in rows

    def __post_init__(self) -> None:
        require_count("knots", self.knots)

    def prepare(self, sample: pd.DataFrame) -> None:
        numbers = self._read(sample)[0]
        numbers = np.sort(np.clip(numbers[np.isfinite(numbers)], -_LARGEST, _LARGEST))
        self.knots = self.knots or max(int(np.sqrt(len(numbers)) / 18), 5)
        if not len(numbers):
            numbers = np.zeros(1)

        def quantiles(count: int) -> np.ndarray:
            return np.unique(np.quantile(numbers, np.linspace(0, 1, count), method="nearest"))

        def rank(values: np.ndarray) -> np.ndarray:
            return np.searchsorted(numbers, values, "left") + np.searchsorted(numbers, values, "right")

        distinct = np.unique(numbers)
        knots = distinct if len(distinct) <= self.knots else quantiles(self.knots)
        self.grid = np.union1d(knots, quantiles(_GRID_POINTS))
        self.positions = RESERVED + np.interp(rank(self.grid), rank(knots), np.arange(len(knots)))

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        nearest = self._place(frame, MISSING).round().astype(int)
        return np.bincount(nearest, minlength=int(self.positions[-1]) + 1)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        return self._place(frame, self.missing_id)

    def _read(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        if self.dtype == "float64":
            return read_numbers_strictly(frame[self.name]), np.zeros(len(frame), bool)
        # A column of integers that was found to be a quantity is served as text, where unseen values never fail.
        codes, tokens = spelling.factorize(frame[self.name])
        numbers = spelling.to_numbers(tokens)
        return numbers[codes], (np.isnan(numbers) & ~spelling.matches(tokens, NO_NUMBER))[codes]

    def _place(self, frame: pd.DataFrame, missing_id: int) -> np.ndarray:
        numbers, unknown = self._read(frame)
        positions = np.where(np.isnan(numbers), missing_id, np.interp(numbers, self.grid, self.positions))
        return np.where(unknown, UNKNOWN, positions).astype(np.float32)

    def server(self, lookups: list[tf.Module]) -> Server:
        slopes = np.append(np.diff(self.positions) / np.diff(self.grid), 0)
        segments = np.stack([self.grid, self.positions, slopes], axis=1)

        def serve(inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
            numbers, no_number = inputs[self.name], float(self.missing_id)
            if self.dtype == "string":
                numbers = spelling.respell_tensor(numbers)
                no_number = tf.where(tf.strings.regex_full_match(numbers, NO_NUMBER), no_number, float(UNKNOWN))
                numbers = spelling.to_number_tensor(numbers)
            absent = tf.math.is_nan(numbers)
            numbers = tf.clip_by_value(tf.where(absent, self.grid[0], numbers), self.grid[0], self.grid[-1])
            segment = tf.gather(segments, tf.searchsorted(self.grid, numbers, side="right") - 1)
            start, position, slope = tf.unstack(segment, axis=1)
            return tf.where(absent, no_number, tf.cast(position + slope * (numbers - start), tf.float32))

        return serve

    def meaning(self) -> list[Any]:
        return [self.grid]

    def example(self) -> dict[str, Any]:
        median = float(np.median(self.grid))
        return {self.name: repr(median) if self.dtype == "string" else median}

    def describe(self) -> str:
        return f"from {self.grid[0]:g} to {self.grid[-1]:g}"
