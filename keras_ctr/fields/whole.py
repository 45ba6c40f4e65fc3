"""Whole numbers, which may be ids, quantities or both."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import tensorflow as tf

from keras_ctr.fields import ranks
from keras_ctr.fields.base import FEW_VALUES, MISSING, RESERVED, Field, Quick, Server, fitted, floats
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.forms import Bag, Bags, Form, Slot
from keras_ctr.fields.infer import because
from keras_ctr.fields.numeric import Numeric, Rank
from keras_ctr.fields.onnx.graph import repeated, stack
from keras_ctr.fields.onnx.inputs import RawInputs
from keras_ctr.fields.request import Request
from keras_ctr.fields.tally import Tallies
from keras_ctr.parsing import tokens as spelling
from keras_ctr.parsing.numbers import read_numbers
from keras_ctr.statistics import evidence
from keras_ctr.statistics.outcomes import Outcomes

_RANGES = 16


def judged(column: pd.Series, outcomes: Outcomes, inferred: Field) -> Field:
    """The kind of a column of whole numbers, by whether the labels follow its single values, its order, or both."""
    numbers, unreadable = read_numbers(column)
    present = np.isfinite(numbers)
    numbers, outcomes = numbers[present], outcomes.take(present)
    values, value_of_row, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    if len(values) <= FEW_VALUES or unreadable.any() or np.abs(values).max() >= 2**53 or not outcomes.vary:
        return inferred
    if counts.max() == 1 and np.ptp(values) < 10 * len(column):  # a row number's size says only where the row stood
        return inferred
    individual, ordered = _evidence(value_of_row, counts, outcomes)
    if individual and not ordered:
        field = because(Categorical(size_bins=False), "the labels follow single values")
    elif ordered and not individual:
        field = because(Numeric(), "the labels follow its size")
    elif individual:
        field = because(IdAndNumber(), "the labels follow single values and size")
    elif np.median(counts) == 1:
        field = because(Numeric(), "few values repeat", "Categorical()")
    else:
        field = because(IdAndNumber(), "the labels do not tell id from size", "Categorical()")
    field.dtype = inferred.dtype
    return field


def _evidence(value_of_row: np.ndarray, counts: np.ndarray, outcomes: Outcomes) -> tuple[bool, bool]:
    """Whether single values differ from their range, and whether ranges differ by more than their values explain."""
    range_of_value = (np.cumsum(counts) - counts // 2) * _RANGES // (len(value_of_row) + 1)
    range_of_row = range_of_value[value_of_row]
    residuals, variances = outcomes.residuals(outcomes.mean), outcomes.variances(outcomes.mean)
    range_residuals, range_variances = (np.bincount(range_of_row, x)[range_of_row] for x in (residuals, variances))
    values = evidence.effect_of(value_of_row, residuals - range_residuals * variances / range_variances, variances)
    # A value with very many rows is still only one draw of an effect.
    information = np.bincount(value_of_row, variances)
    precisions = 1 / (1 / information + 1 / values.strength)
    effects = np.bincount(value_of_row, residuals) / information
    order = evidence.effect_of_sums(
        np.bincount(range_of_value, precisions * effects), np.bincount(range_of_value, precisions)
    )
    return values.evidence > evidence.CLEAR, order.evidence > evidence.CLEAR


@dataclasses.dataclass(eq=False)
class IdAndNumber(Categorical):
    """A whole number as the sum of its own row, like a `Categorical`, and of its place by size, like a `Numeric`."""

    form: ClassVar[type[Form]] = Bags

    size_bins: bool = False

    grid: np.ndarray = fitted(load=floats)
    positions: np.ndarray = fitted(load=floats)

    @property
    def first_token_id(self) -> int:
        return int(self.positions[-1]) + 1

    @property
    def missing_share(self) -> float:
        return self.counts[MISSING] / (self.counts.sum() - self.counts[RESERVED : self.first_token_id].sum())

    def prepare(self, sample: pd.DataFrame) -> None:
        super().prepare(sample)
        codes, tokens = self.factorize(sample)
        self.grid, positions = ranks.fit_grid(spelling.to_numbers(tokens)[codes], ranks.default_knots(len(codes)))
        self.positions = RESERVED + positions

    def finish(self, tallies: Tallies, rows: int) -> None:
        super().finish(tallies, rows)
        self.counts[RESERVED : self.first_token_id] = rows // (self.first_token_id - RESERVED)

    def slot(self, positions: Mapping[str, int]) -> Slot:
        return super().slot(positions)._replace(only_first_is_new=True)

    def sources(self) -> list[Field]:
        return [*super().sources(), Rank.of(self)]

    def encode(self, frame: pd.DataFrame) -> Any:
        codes, tokens = self.factorize(frame)
        bag = self._bag(self.lookup(tokens), spelling.to_numbers(tokens))
        return Bag(bag.ids[codes], bag.weights[codes])

    def _bag(self, own_rows: np.ndarray, numbers: np.ndarray) -> Bag:
        sized = ~np.isnan(numbers)
        position = np.interp(np.where(sized, numbers, self.grid[0]), self.grid, self.positions).astype(np.float32)
        below = np.floor(position)
        ids = np.array([own_rows, below, np.ceil(position)], np.int32)
        weights = np.array([np.ones(len(sized)), sized * (1 - (position - below)), sized * (position - below)])
        return Bag(ids.T, weights.T.astype(np.float32))

    def quick_encoder(self) -> Quick:
        own_rows = super().quick_encoder()

        def encode(request: Request) -> Bag:
            return self._bag(own_rows(request), request.numbers(self.name)[0])

        return encode

    def server(self, lookups: list[tf.Module]) -> Server:
        own_row = super().server(lookups)

        def serve(inputs: Mapping[str, tf.Tensor]) -> Bag:
            numbers = inputs[self.name]
            if self.dtype == "string":
                numbers = spelling.to_number_tensor(spelling.respell_tensor(numbers))
            sized = tf.cast(~tf.math.is_nan(numbers), tf.float32)
            position = ranks.interpolate_tensor(numbers, self.grid, self.positions)
            knots = [tf.cast(knot, tf.int32) for knot in (tf.floor(position), tf.math.ceil(position))]
            weights = [tf.ones_like(sized), sized * (1 - position % 1), sized * (position % 1)]
            return Bag(tf.stack([own_row(inputs), *knots], axis=1), tf.stack(weights, axis=1))

        return serve

    def encode_onnx(self, inputs: RawInputs) -> Bag:
        numbers = inputs.numbers(self.name)
        position = ranks.interpolate_onnx(numbers, self.grid, self.positions, self.positions[0])
        below, sized = position // 1, (~numbers.is_nan()).astype(np.float32)
        share = position - below  # 0 where there is no number
        ids = [super().encode_onnx(inputs), below.astype(np.int64), position.op("Ceil").astype(np.int64)]
        return Bag(stack(ids, axis=1), stack([repeated(np.float32(1), share), sized - share, share], axis=1))

    def meaning(self) -> list[Any]:
        return [*super().meaning(), self.grid]

    def describe(self) -> str:
        return f"{super().describe()}, and their size from {self.grid[0]:g} to {self.grid[-1]:g}"
