"""The work on a table's rows. Under XLA shapes are fixed, so lists of rows are padded and carry a count."""

from __future__ import annotations

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_ctr.backend.tensorflow.tensors import in_xla, materialized

INITIAL_SQUARE = 1e-8
_SETTLED_AT_ONCE = 1 << 16  # rows; the decay of all would double the table's memory
_FEW_COLUMNS = 32


class DistinctRows(tf.IndexedSlices):
    """A gradient whose first `count` rows are all different. The rest are padding, with values of zero.

    `current` is what `read` gave for those rows in this step, if it did. The update then need not read them again.
    """

    def __init__(
        self, values: tf.Tensor, indices: tf.Tensor, count: tf.Tensor, current: tf.Tensor | None = None
    ) -> None:
        super().__init__(values, indices)
        self.count, self.current = count, current

    @classmethod
    def of(cls, gradient: tf.Tensor | tf.IndexedSlices) -> DistinctRows:
        if isinstance(gradient, cls):
            return gradient
        if not isinstance(gradient, tf.IndexedSlices):
            return cls(gradient, tf.range(gradient.shape[0]), tf.shape(gradient)[0])
        rows, places = tf.unique(tf.cast(gradient.indices, tf.int32))
        return cls(tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows)), rows, tf.size(rows))


def scratch_for(table: keras.Variable) -> tf.Variable:
    """For `unique`. It is not int32, because TensorFlow keeps such variables on the host, out of a GPU's reach."""
    return tf.Variable(tf.zeros(table.shape[:1], tf.uint32), trainable=False)


def unique(rows: tf.Tensor, most: tf.Tensor, scratch: tf.Variable) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """`tf.unique` for XLA, and three times as fast.

    Returns the different rows padded to `most`, their count, and each input's place among them.
    Every occurrence writes its position into `scratch`, a cell for each table row. The one that stays stands for all.
    """
    positions = tf.range(tf.size(rows))
    cells = tf.tensor_scatter_nd_update(scratch, rows[:, None], tf.bitcast(positions, scratch.dtype))
    scratch.assign(cells)
    winners = tf.bitcast(tf.gather(cells, rows), tf.int32)
    ranks = tf.cumsum(tf.cast(tf.equal(winners, positions), tf.int32))
    places = tf.gather(ranks, winners) - 1
    room = tf.zeros([most], tf.int32)
    return tf.tensor_scatter_nd_update(room, places[:, None], rows), ranks[-1], places


def summed(gradient: tf.Tensor | tf.IndexedSlices, count: tf.Tensor) -> tf.Tensor:
    """As a tensor of `count` rows. XLA adds up rows three times as fast if their width is a multiple of 4."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    width = gradient.values.shape[-1]
    wide = tf.pad(gradient.values, [[0, 0], [0, -width % 4 if in_xla() else 0]])
    return tf.math.unsorted_segment_sum(wide, gradient.indices, count)[:, :width]


class TableState(NamedTuple):
    """A table, or some of its rows, and what their decay depends on. `RowAdam` documents the rule."""

    values: tf.Tensor
    state: tf.Tensor  # for each row: the mean squares of `w` and of `v`, then the step and the clock of its last touch
    strengths: tf.Tensor
    split: int
    clock: tf.Tensor
    settled_at: tf.Tensor
    epsilon: tf.Tensor

    def take(self, rows: tf.Tensor) -> TableState:
        return self._replace(**{name: tf.gather(getattr(self, name), rows) for name in self._fields[:3]})

    @property
    def _parts(self) -> np.ndarray:
        """Marks the columns of `w` and those of `v`. Without XLA, a product with it is quicker than a slice."""
        is_w = np.arange(self.values.shape[1]) < self.split
        return np.array([is_w, ~is_w], np.float32)

    def spread(self, pairs: tf.Tensor) -> tf.Tensor:
        """From a number for `w` and one for `v` to a number for each column."""
        if in_xla():
            pairs = materialized(pairs)
            return tf.where(self._parts[0] > 0, pairs[:, :1], pairs[:, 1:])
        return pairs @ self._parts

    def mean_squares(self, rows: tf.Tensor) -> tf.Tensor:
        sizes = self._parts.sum(axis=1).clip(1)
        if in_xla() and rows.shape[1] <= _FEW_COLUMNS:  # it fuses such sums, where it would call a library to reduce
            squares, zeros = tf.unstack(rows**2, axis=1), tf.zeros_like(rows[:, 0])
            return tf.stack([sum(squares[: self.split], zeros), sum(squares[self.split :], zeros)], axis=1) / sizes
        return tf.square(rows) @ (self._parts.T / sizes)

    def caught_up(self) -> tf.Tensor:
        elapsed = self.clock - tf.maximum(self.state[:, 3:], self.settled_at)
        decay = tf.exp(-2 * elapsed * self.strengths / (tf.sqrt(self.state[:, :2]) + self.epsilon))
        return self.values * self.spread(decay)

    def stepped(self, gradient: tf.Tensor, rate: tf.Tensor, step: tf.Tensor, log_beta: float) -> list[tf.Tensor]:
        """The values and the state after a step, for rows whose values have caught up."""
        values, gap = self.values, tf.maximum(step - self.state[:, 2:3], 1)
        renewed, newest = (tf.math.expm1(n * log_beta) / tf.math.expm1(step * log_beta) for n in (gap, 1))
        renewed = tf.minimum(renewed, 1.0)  # rounding could make a square negative
        pull = tf.square(2 * self.strengths) * self.mean_squares(values)
        squares = (1 - renewed) * self.state[:, :2] + renewed * pull + newest * self.mean_squares(gradient)
        values -= gradient * self.spread(rate / (tf.sqrt(squares) + self.epsilon))
        return [values, tf.concat([squares, tf.zeros_like(squares) + tf.stack([step, self.clock])], axis=1)]


def read(table: TableState, rows: tf.Tensor) -> tf.Tensor:
    return materialized(table.take(rows).caught_up())


def update(table: TableState, gradient: tf.Tensor | tf.IndexedSlices, *scalars: Any, reread: bool) -> None:
    """Steps the rows that `gradient` touches. `reread` says that they have changed since this step read them."""
    rows = DistinctRows.of(gradient)
    by_row = tf.ensure_shape(rows.values, [None, table.values.shape[1]])  # gathering from workers loses it
    taken = table.take(rows.indices)
    current = taken.caught_up() if reread or rows.current is None else rows.current
    values, state = taken._replace(values=current).stepped(by_row, *scalars)
    places = rows.indices
    if in_xla():  # where a write beyond the end is dropped
        places = tf.where(tf.range(tf.size(places)) < rows.count, places, table.values.shape[0])
    _write(table.values, places, values)
    _write(table.state, places, state)


def settle(table: TableState) -> None:
    count = table.values.shape[0]
    for start in range(0, count, _SETTLED_AT_ONCE):
        rows = tf.range(start, min(start + _SETTLED_AT_ONCE, count))
        _write(table.values, rows, read(table, rows))


def _write(variable: tf.Variable, rows: tf.Tensor, values: tf.Tensor) -> None:
    """In place."""
    tf.raw_ops.ResourceScatterUpdate(resource=variable.handle, indices=rows, updates=values)
