"""The work on a table's rows, written for XLA: shapes are fixed, so lists of rows are padded and carry a count."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from keras_ctr.backend.tensorflow.tensors import compiled, in_xla, materialized

INITIAL_SQUARE = 1e-8
_CHUNK = 2048
_FEW_COLUMNS = 32


def is_small(table: keras.Variable | tf.Variable) -> bool:
    """Whether a copy of the whole table at each step, which only XLA avoids, costs next to nothing."""
    return table.shape[0] * table.shape[1] <= 1 << 16


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Runs `function` under XLA: as part of the caller's program if that is compiled too. A small table needs none."""
    alone = compiled(function)

    @functools.wraps(function)
    def call(table: TableState, *arguments: Any) -> Any:
        return (function if in_xla() or is_small(table.values) or not table.use_xla else alone)(table, *arguments)

    return call


def _sum_of_squares(rows: tf.Tensor) -> tf.Tensor:
    """Of each row. XLA fuses the sum of a few columns into its neighbours, where it would call a library to reduce."""
    if in_xla() and 0 < rows.shape[1] <= _FEW_COLUMNS:
        return sum(column**2 for column in tf.unstack(rows, axis=1))
    return tf.reduce_sum(rows**2, axis=1)


def padded(tensor: tf.Tensor) -> tf.Tensor:
    """XLA compiles once for each shape, so a varying length is rounded up to a power of two."""
    count = tf.shape(tensor)[0]
    lengths = tf.constant([2**power for power in range(8, 31)])
    length = tf.reduce_min(lengths[lengths >= count])
    return tf.pad(tensor, [[0, length - count]] + [[0, 0]] * (len(tensor.shape) - 1))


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
        count, rows = tf.size(rows), padded(rows)
        return cls(tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows)), rows, count)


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


def summed(gradient: tf.Tensor, places: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Adds up the rows of `gradient` by their places. XLA is three times as fast if their width is a multiple of 4."""
    width = gradient.shape[-1]
    wide = tf.pad(tf.reshape(gradient, [-1, width]), [[0, 0], [0, -width % 4 if in_xla() else 0]])
    return tf.math.unsorted_segment_sum(wide, tf.reshape(places, [-1]), count)[:, :width]


class TableState(NamedTuple):
    """A table, or some of its rows, and what their decay depends on. `RowAdam` documents the rule."""

    values: tf.Tensor
    state: tf.Tensor  # for each row: the mean squares of `w` and of `v`, then the step and the clock of its last touch
    strengths: tf.Tensor
    split: int
    clock: tf.Tensor
    settled_at: tf.Tensor
    epsilon: tf.Tensor
    use_xla: bool

    def take(self, rows: tf.Tensor) -> TableState:
        return self._replace(**{name: tf.gather(getattr(self, name), rows) for name in self._fields[:3]})

    def spread(self, pairs: tf.Tensor) -> tf.Tensor:
        """From a number for `w` and one for `v` to a number for each column."""
        pairs = materialized(pairs)
        return tf.where(tf.range(self.values.shape[1]) < self.split, pairs[:, :1], pairs[:, 1:])

    def mean_squares(self, rows: tf.Tensor) -> tf.Tensor:
        parts = [rows[:, : self.split], rows[:, self.split :]]
        return tf.stack([_sum_of_squares(part) / max(part.shape[1], 1) for part in parts], axis=1)

    def caught_up(self) -> tf.Tensor:
        elapsed = self.clock - tf.maximum(self.state[:, 3:], self.settled_at)
        decay = tf.exp(-2 * self.strengths[:, :] * elapsed / (tf.sqrt(self.state[:, :2]) + self.epsilon))
        return self.values * self.spread(decay)

    def stepped(self, gradient: tf.Tensor, rate: tf.Tensor, step: tf.Tensor, log_beta: float) -> list[tf.Tensor]:
        """The values and the state after a step, for rows whose values have caught up."""
        values, gap = self.values, tf.maximum(step - self.state[:, 2:3], 1)
        renewed, newest = (tf.math.expm1(n * log_beta) / tf.math.expm1(step * log_beta) for n in (gap, 1))
        renewed = tf.minimum(renewed, 1.0)  # rounding could make a square negative
        pull = (2 * self.strengths) ** 2 * self.mean_squares(values)
        squares = (1 - renewed) * self.state[:, :2] + renewed * pull + newest * self.mean_squares(gradient)
        values -= gradient * self.spread(rate / (tf.sqrt(squares) + self.epsilon))
        return [values, tf.concat([squares, tf.zeros_like(squares) + tf.stack([step, self.clock])], axis=1)]


@_compiled
def read(table: TableState, rows: tf.Tensor) -> tf.Tensor:
    return materialized(table.take(rows).caught_up())


def update(table: TableState, gradient: tf.Tensor | tf.IndexedSlices, *scalars: Any, reread: bool) -> None:
    """Steps the rows that `gradient` touches. `reread` says that they have changed since this step read them."""
    rows = DistinctRows.of(gradient)
    values = tf.ensure_shape(rows.values, [None, table.values.shape[1]])  # gathering from workers loses it
    _update(table, rows.indices, rows.count, values, None if reread else rows.current, *scalars)


@_compiled
def _update(
    table: TableState, rows: tf.Tensor, count: tf.Tensor, gradient: tf.Tensor, current: tf.Tensor | None, *scalars: Any
) -> None:
    taken = table.take(rows)
    results = taken._replace(values=taken.caught_up() if current is None else current).stepped(gradient, *scalars)
    if in_xla():  # where lengths are fixed, but a write beyond the end is dropped
        rows = tf.where(tf.range(tf.size(rows)) < count, rows, table.values.shape[0])
    else:
        rows, results = rows[:count], [result[:count] for result in results]
    for variable, result in zip((table.values, table.state), results, strict=True):
        variable.assign(tf.tensor_scatter_nd_update(variable, rows[:, None], result))


@_compiled
def settle(table: TableState) -> None:
    """Under XLA it goes chunk by chunk, or the decay of every row would be held in memory."""
    count = table.values.shape[0]

    def next_chunk(start: tf.Tensor, values: tf.Tensor) -> list[tf.Tensor]:
        rows = tf.minimum(start + tf.range(_CHUNK), count - 1)  # the last row may get its result several times
        caught_up = table._replace(values=values).take(rows).caught_up()
        return [start + _CHUNK, tf.tensor_scatter_nd_update(values, rows[:, None], caught_up)]

    if in_xla():
        table.values.assign(tf.while_loop(lambda at, _: at < count, next_chunk, [0, table.values.read_value()])[1])
    else:
        table.values.assign(table.caught_up())
