"""The work on a table's rows. Under XLA shapes are fixed, so lists of rows are padded and carry a count."""

from typing import Any

import keras
import tensorflow as tf

from keras_ctr.backend.tensorflow.tensors import in_xla


class DistinctRows(tf.IndexedSlices):
    """A gradient whose first `count` rows are all different. The rest are padding, with values of zero.

    `current` is what the step read of those rows, if it did. The update then need not read them again.
    """

    def __init__(self, values: tf.Tensor, indices: tf.Tensor, count: tf.Tensor, current: Any = None) -> None:
        super().__init__(values, indices)
        self.count, self.current = count, current


def distinct(gradient: tf.Tensor | tf.IndexedSlices) -> DistinctRows:
    if isinstance(gradient, DistinctRows):
        return gradient
    if not isinstance(gradient, tf.IndexedSlices):
        return DistinctRows(gradient, tf.range(gradient.shape[0]), tf.shape(gradient)[0])
    rows, places = tf.unique(tf.cast(gradient.indices, tf.int32))
    return DistinctRows(tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows)), rows, tf.size(rows))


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


def write(variable: tf.Variable, rows: tf.Tensor, values: tf.Tensor) -> None:
    """In place."""
    tf.raw_ops.ResourceScatterUpdate(resource=variable.handle, indices=rows, updates=values)
