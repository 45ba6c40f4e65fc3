"""`RowAdam`'s rule for the rows of a table, on every backend. That class gives it in formulas."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from keras import KerasTensor, ops

from keras_ctr.backend import kernels, optimizer, tensors

INITIAL_SQUARE = 1e-8
_SETTLED_AT_ONCE = 1 << 16  # rows; the decay of all would double the table's memory
_FEW_COLUMNS = 32


@functools.cache
def _parts(width: int, split: int) -> tuple[np.ndarray, np.ndarray]:
    """Marks for the columns of `w` and those of `v`, `(2, width)`, and the matrix that averages each of the two."""
    is_w = np.arange(width) < split
    marks = np.array([is_w, ~is_w], np.float32)
    return marks, marks.T / marks.sum(axis=1).clip(1)


class TableState(NamedTuple):
    """A table, or some of its rows, and what their decay depends on."""

    values: KerasTensor
    state: KerasTensor  # for each row: the mean squares of `w` and `v`, then the step and the clock of its last touch
    strengths: KerasTensor
    split: int
    clock: KerasTensor
    settled_at: KerasTensor
    epsilon: float

    def spread(self, pairs: KerasTensor) -> KerasTensor:
        """From a number for `w` and one for `v` to a number for each column."""
        marks, _ = _parts(self.values.shape[1], self.split)
        if tensors.in_xla():
            pairs = tensors.materialized(pairs)
            return ops.where(marks[0] > 0, pairs[:, :1], pairs[:, 1:])
        return pairs @ tensors.constant(marks)  # without XLA, a product is quicker than a slice

    def mean_squares(self, rows: KerasTensor) -> KerasTensor:
        marks, means = _parts(self.values.shape[1], self.split)
        if tensors.in_xla() and rows.shape[1] <= _FEW_COLUMNS:  # it fuses such sums, where it would call a library
            squares, zeros = ops.unstack(rows**2, axis=1), ops.zeros_like(rows[:, 0])
            sums = [sum(squares[: self.split], zeros), sum(squares[self.split :], zeros)]
            return ops.stack(sums, axis=1) / marks.sum(axis=1).clip(1)
        return ops.square(rows) @ tensors.constant(means)

    def caught_up(self) -> KerasTensor:
        elapsed = self.clock - ops.maximum(self.state[:, 3:], self.settled_at)
        decay = ops.exp(-2 * elapsed * self.strengths / (ops.sqrt(self.state)[:, :2] + self.epsilon))
        return self.values * self.spread(decay)

    def stepped(
        self, gradient: KerasTensor, rate: KerasTensor, step: KerasTensor, log_beta: float
    ) -> list[KerasTensor]:
        """The values and the state after a step, for rows whose values have caught up."""
        values, gap = self.values, ops.maximum(step - self.state[:, 2:3], 1)
        renewed, newest = (ops.expm1(n * log_beta) / ops.expm1(step * log_beta) for n in (gap, 1))
        renewed = ops.minimum(renewed, 1.0)  # rounding could make a square negative
        pull = ops.square(2 * self.strengths) * self.mean_squares(values)
        squares = (1 - renewed) * self.state[:, :2] + renewed * pull + newest * self.mean_squares(gradient)
        values = values - gradient * self.spread(rate / (ops.sqrt(squares) + self.epsilon))
        return [values, ops.concatenate([squares, ops.zeros_like(squares) + ops.stack([step, self.clock])], axis=1)]

    def read(self, rows: KerasTensor) -> TableState:
        """Those rows, caught up."""
        taken = self._replace(**{name: tensors.take(getattr(self, name), rows) for name in self._fields[:3]})
        return taken._replace(values=tensors.materialized(taken.caught_up()))

    def update(
        self, gradient: optimizer.Gradient, rate: KerasTensor, step: KerasTensor, log_beta: float, reread: bool
    ) -> None:
        """Steps the rows that `gradient` touches. `reread` says that they have changed since this step read them."""
        rows = kernels.distinct(gradient)
        by_row = ops.reshape(rows.values, [-1, self.values.shape[1]])  # gathering from workers loses the width
        current = self.read(rows.indices) if reread or rows.current is None else rows.current
        values, state = current.stepped(by_row, rate, step, log_beta)
        places = rows.indices
        if tensors.in_xla():  # where a write beyond the end is dropped
            places = ops.where(ops.arange(ops.size(places)) < rows.count, places, self.values.shape[0])
        kernels.write(self.values, places, values)
        kernels.write(self.state, places, state)

    def settle(self) -> None:
        count = self.values.shape[0]
        for start in range(0, count, _SETTLED_AT_ONCE):
            rows = ops.arange(start, min(start + _SETTLED_AT_ONCE, count))
            kernels.write(self.values, rows, self.read(rows).values)
