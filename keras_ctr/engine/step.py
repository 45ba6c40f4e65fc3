"""The training step of the zoo's models."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_ctr import row_kernels
from keras_ctr.layers.field_embedding import FieldEmbedding

BRIEF_STEPS = 500


def is_brief(count: float, table: keras.Variable) -> bool:
    """Whether `count` steps take less time than compiling them."""
    return count < BRIEF_STEPS and row_kernels.is_small(table)


class SparseStep:
    """Keras's `train_step` for `RowAdam`, as one XLA program where that is possible.

    It reads each row that the batch touches once, caught up with its decay; runs the model on those; and hands
    the optimizer one gradient for each row.
    """

    def __init__(self, model: keras.Model, embedding: FieldEmbedding, use_xla: bool) -> None:
        self.model, self.embedding, self.table = model, embedding, embedding.table
        # Replicas cannot synchronise from within an XLA program.
        self.use_xla = use_xla and not (model.run_eagerly or model._distribute_strategy)
        if any(type(layer) is keras.layers.Dropout for layer in model._flatten_layers()):
            self.use_xla = False  # its random numbers would cost more than XLA saves
        self.step = self._step
        if self.use_xla:
            self.step = tf.function(functools.partial(self._step), jit_compile=True, autograph=False)
            self.scratch = tf.Variable(tf.zeros(self.table.shape[:1], tf.int32), trainable=False)

    def __call__(self, data: Any) -> dict[str, tf.Tensor]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        return self.step(self.embedding.layout.checked(x), y, sample_weight)  # XLA would drop the check

    def _step(self, x: Any, y: tf.Tensor, sample_weight: tf.Tensor | None) -> dict[str, tf.Tensor]:
        model, optimizer = self.model, self.model.optimizer
        others = [weight for weight in model.trainable_weights if weight is not self.table]

        x = self.embedding.prepare(x, training=True)
        touched, count, places = self._find_rows(x)
        values = row_kernels.materialized(tf.gather(optimizer.current(self.table, touched, count), places))
        with tf.GradientTape() as tape, self.embedding.reading(values, x):
            tape.watch(values)
            y_pred = model(x, training=True)
            loss = model.compute_loss(x, y, y_pred, sample_weight, training=True)
            scaled = optimizer.scale_loss(loss)
        gradient, *gradients = tape.gradient(scaled, [values, *(w.value for w in others)], unconnected_gradients="zero")

        summed = row_kernels.summed(tf.convert_to_tensor(gradient), places, tf.size(touched))
        if tf.distribute.has_strategy():
            gradient = tf.IndexedSlices(summed[:count], touched[:count], tf.constant(list(self.table.shape)))
        else:
            gradient = row_kernels.DistinctRows(summed, touched, count)
        optimizer.apply([gradient, *gradients], [self.table, *others])

        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        model._loss_tracker.update_state(loss * replicas, sample_weight=tf.shape(y_pred)[0])
        return model.compute_metrics(x, y, y_pred, sample_weight)

    def _find_rows(self, x: Any) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        rows = self.embedding.rows(x)
        if self.use_xla:
            most = self.embedding.layout.most_rows(x)
            touched, count, places = row_kernels.unique(tf.reshape(rows, [-1]), most, self.scratch)
        else:
            touched, places = tf.unique(tf.reshape(rows, [-1]))
            touched, count = row_kernels.padded(touched), tf.size(touched)
        return touched, count, tf.reshape(places, tf.shape(rows))


def fetching(step: Callable[[Any], Any], keras_function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Fetches the batch within the step's graph. That saves Keras's second trace, and a millisecond of each step."""

    @tf.function(autograph=False)
    def fetch_and_step(iterator: tf.data.Iterator) -> Any:
        return step(next(iterator))

    return lambda iterator: (fetch_and_step if isinstance(iterator, tf.data.Iterator) else keras_function)(iterator)
