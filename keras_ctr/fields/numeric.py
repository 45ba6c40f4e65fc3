from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf

from keras_ctr.fields import ranks, scales
from keras_ctr.fields.base import (
    FEW_VALUES,
    MISSING,
    RESERVED,
    UNKNOWN,
    Field,
    Key,
    Quick,
    Server,
    fitted,
    floats,
    refuse,
    require_count,
)
from keras_ctr.fields.forms import Form, Positions
from keras_ctr.fields.onnx import strings
from keras_ctr.fields.onnx.graph import STRING, Value, required, where
from keras_ctr.fields.onnx.inputs import RawInputs
from keras_ctr.fields.request import Request
from keras_ctr.parsing import tokens as spelling
from keras_ctr.parsing.numbers import CURRENCIES, GAP, INFINITY, MONEY, MONEY_MARKS, NO_NUMBER, read_numbers
from keras_ctr.statistics.outcomes import Outcomes

_FINE_BINS, _COARSE_BINS = 64, 8
_FINER_BINS = (2**8, 2**10, 2**12, 2**20)  # the last are as good as single values


@dataclasses.dataclass(eq=False)
class Numeric(Field):
    """A quantity. Rows stand at its quantiles, and a value's vector is interpolated, by rank, between two of them.

    Only the order of values matters, so they need no scaling. Those outside the training range count as its ends.
    Text that is neither a number nor a mark for a missing one, such as `NA`, `\\N`, `-` or `?`, is refused.

    Args:
        knots: The most quantiles that get a row. By default from 5 to 17, growing with the table.
        money: Whether text such as `$1,200.50` is a number.

    Example:
        >>> from keras_ctr import FieldEncoder
        >>> FieldEncoder({"age": Numeric()}).fit({"age": [20, 30, 70]}).transform({"age": [25]})["numbers"].tolist()
        [[2.5]]
    """

    form: ClassVar[type[Form]] = Positions

    knots: int | None = None
    money: bool = False

    dtype: str = fitted("float64")
    strict: bool = fitted(False, reading=True)  # whether, served as text, it refuses words in place of not knowing them
    grid: np.ndarray = fitted(load=floats)
    positions: np.ndarray = fitted(load=floats)  # of the grid's values, counted in rows

    def __post_init__(self) -> None:
        require_count("knots", self.knots)

    def prepare(self, sample: pd.DataFrame) -> None:
        numbers = self._read(sample)[0]
        self.knots = self.knots or ranks.default_knots(np.isfinite(numbers).sum())
        self.grid, positions = ranks.fit_grid(numbers, self.knots)
        self.positions = RESERVED + positions

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        nearest = self._place(frame, MISSING).round().astype(int)
        return np.bincount(nearest, minlength=int(self.positions[-1]) + 1)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        return self._place(frame, self.missing_id)

    def _read(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The numbers, and which cells are unknown."""
        column = frame[self.name]
        if self.dtype == "float64" or self.strict or column.dtype.kind in "iu":
            numbers, unreadable = read_numbers(column, self.money)
            refuse(column, unreadable, "which is not a number such as 1234.5 (no decimal comma, grouping or unit)")
            return numbers, unreadable
        # A column of integers that was found to be a quantity is served as text, where unseen values never fail.
        codes, tokens = spelling.factorize(column)
        numbers = spelling.to_numbers(tokens)
        return numbers[codes], (np.isnan(numbers) & ~spelling.matches(tokens, NO_NUMBER))[codes]

    def _place(self, frame: pd.DataFrame, missing_id: int) -> np.ndarray:
        numbers, unknown = self._read(frame)
        return np.where(unknown, np.float32(UNKNOWN), self._positions_of(numbers, missing_id))

    def _positions_of(self, numbers: np.ndarray, missing_id: int) -> np.ndarray:
        positions = np.interp(numbers, self.grid, self.positions).astype(np.float32)
        positions[np.isnan(numbers)] = missing_id
        return positions

    def quick_encoder(self) -> Quick:
        return lambda request: self._place_quickly(request, self.missing_id)

    def _place_quickly(self, request: Request, missing_id: int) -> np.ndarray:
        numbers, plain = request.numbers(self.name, self.money and (self.strict or self.dtype == "float64"))
        return self._positions_of(numbers, missing_id) if plain else self._place(request.frame([self.name]), missing_id)

    def server(self, lookups: list[tf.Module]) -> Server:
        return lambda inputs: self._serve(inputs, self.missing_id)

    def _serve(self, inputs: Mapping[str, tf.Tensor], missing_id: int) -> tf.Tensor:
        numbers, no_number = inputs[self.name], float(missing_id)
        if self.dtype == "string" and self.strict:
            numbers = self._serve_strictly(tf.strings.strip(numbers))
        elif self.dtype == "string":
            text = spelling.respell_tensor(numbers)
            no_number = tf.where(tf.strings.regex_full_match(text, NO_NUMBER), no_number, float(UNKNOWN))
            numbers = spelling.to_number_tensor(text)
        positions = ranks.interpolate_tensor(numbers, self.grid, self.positions)
        return tf.where(tf.math.is_nan(numbers), no_number, positions)

    def _serve_strictly(self, text: tf.Tensor) -> tf.Tensor:
        if self.money:
            plain = tf.strings.regex_replace(text, MONEY_MARKS, "")
            text = tf.where(tf.strings.regex_full_match(text, MONEY), plain, text)
        text = tf.strings.regex_replace(text, INFINITY.replace("[-+]?", "([-+]?)"), r"\11e308")
        numbers = spelling.to_number_tensor(text)
        readable = ~tf.math.is_nan(numbers) | tf.strings.regex_full_match(text, GAP)
        with spelling.required(readable, text, f"Column {self.name!r} has a value that is no number:"):
            return tf.identity(numbers)

    def encode_onnx(self, inputs: RawInputs) -> Value:
        return self._place_onnx(inputs, self.missing_id)

    def _place_onnx(self, inputs: RawInputs, missing_id: int) -> Value:
        if self.dtype == "string" and self.strict:
            numbers = inputs.once(("strict", self.name), lambda: self._read_strictly_onnx(inputs[self.name]))
            return ranks.interpolate_onnx(numbers, self.grid, self.positions, missing_id)
        no_number: Any = missing_id
        if self.dtype == "string" and missing_id == MISSING:  # other text is UNKNOWN, which is 0
            gaps = inputs.once(("gaps", self.name), lambda: strings.matches(inputs[self.name], NO_NUMBER))
            no_number = gaps.astype(np.float32)
        return ranks.interpolate_onnx(inputs.numbers(self.name), self.grid, self.positions, no_number)

    def _read_strictly_onnx(self, text: Value) -> Value:
        if self.money:
            plain = strings.without(text, ",", most=7)
            for sign in CURRENCIES:
                plain = strings.without(plain, sign)
            text = where(strings.matches(text, MONEY), plain, text)
        numbers = strings.to_numbers(text, infinite=True)
        readable = ~numbers.is_nan() | strings.matches(text, GAP)
        return required(numbers, readable, f"Column {self.name!r} has a value that is no number")

    def sources(self) -> list[Field]:
        return [FineRank.of(self)]

    def cross_tokens(self, frame: pd.DataFrame) -> tuple[np.ndarray, pa.Array]:
        """The knot below."""
        return spelling.factorize(pd.Series(self._place(frame, MISSING).astype(int)))

    def quick_cross_tokens(self, request: Request) -> list[str]:
        return list(map(str, self._place_quickly(request, MISSING).astype(int).tolist()))

    def cross_tensor(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return tf.strings.as_string(tf.cast(self._serve(inputs, MISSING), tf.int32))

    def cross_onnx(self, inputs: RawInputs) -> Value:
        return self._place_onnx(inputs, MISSING).astype(np.int64).astype(STRING)

    def meaning(self) -> list[Any]:
        return [self.grid]

    def example(self) -> dict[str, Any]:
        median = float(np.median(self.grid))
        return {self.name: repr(median) if self.dtype == "string" else median}

    def describe(self) -> str:
        return f"from {self.grid[0]:g} to {self.grid[-1]:g}"


@dataclasses.dataclass(eq=False)
class Rank(Numeric):
    """A number as label statistics read it: by its bin of equal use, and by the share of the numbers below it."""

    @classmethod
    def of(cls, field: Field) -> Field:
        rank = cls(money=getattr(field, "money", False))
        rank.strict = getattr(field, "strict", False)
        return rank.reading_like(field)

    def prepare(self, sample: pd.DataFrame) -> None:
        self.grid, shares = ranks.fit_shares(self._read(sample)[0])
        self.positions = RESERVED + _FINE_BINS * shares

    def _read(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        if self.dtype == "float64" and not self.strict:  # its own field refuses text, if it has to
            return read_numbers(frame[self.name], self.money)[0], np.zeros(len(frame), bool)
        return super()._read(frame)

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        return np.bincount(self._place(frame, MISSING).astype(int), minlength=RESERVED + _FINE_BINS)

    def keys(self) -> list[Key]:
        return [
            Key(" in fine bins", rated=len(self.grid) > _FINE_BINS, crossed=False, counted=False),
            Key(" in bins", rated=False, crossed=len(self.grid) > FEW_VALUES, counted=False),
            Key(" by rank", is_share=True),
        ]

    def key_values(self, encoded: Any) -> list[Any]:
        position = encoded - RESERVED  # below 0 where there is no number
        return [encoded // 1, position // (_FINE_BINS // _COARSE_BINS) + 1, position / _FINE_BINS]


@dataclasses.dataclass(eq=False)
class FineRank(Rank):
    """A `Rank` with finer bins too, where the labels follow them. An id needs none, as its values have statistics."""

    finer: Sequence[int] = fitted(())  # numbers of bins

    def choose_keys(self, sample: pd.DataFrame, outcomes: Outcomes) -> None:
        encoded = self.encode(sample).astype(float)
        known = _bin(encoded, _FINE_BINS if len(self.grid) > _FINE_BINS else _COARSE_BINS)
        self.finer = scales.telling(known, {bins: _bin(encoded, bins) for bins in _FINER_BINS}, outcomes)

    def keys(self) -> list[Key]:
        return super().keys() + [Key(f" in {bins:,} bins", crossed=bins == self.finer[-1]) for bins in self.finer]

    def key_values(self, encoded: Any) -> list[Any]:
        return super().key_values(encoded) + [_bin(encoded, bins) for bins in self.finer]


def _bin(encoded: Any, bins: int) -> Any:
    return encoded * (bins / _FINE_BINS) // 1
