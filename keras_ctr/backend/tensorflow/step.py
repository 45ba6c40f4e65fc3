"""The training step of the zoo's models."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_ctr._system import compat
from keras_ctr.backend.tensorflow import cluster, kernels
from keras_ctr.backend.tensorflow.tensors import compiled, materialized

Inputs = dict[str, tf.Tensor]
Step = Callable[[Any], Any]

BRIEF_STEPS = 500


def is_brief(count: float, table: keras.Variable) -> bool:
    """Whether `count` steps take less time than compiling them."""
    return count < BRIEF_STEPS and kernels.is_small(table)


class SparseStep:
    """Keras's `train_step` for `RowAdam`, as one XLA program where that is possible.

    It reads each table row that the batch touches once, caught up with its decay; runs the model on those; and hands
    the optimizer one gradient for each.
    """

    def __init__(self, model: compat.Model, use_xla: bool) -> None:
        self.model, self.lookup = model, model.parts.lookup
        self.table = self.lookup.table
        # Within an XLA program, replicas cannot synchronise and a gradient cannot lose its padding.
        self.use_xla = use_xla and model.optimizer.keeps_gradients() and not (model.run_eagerly or model.distributed)
        if any(type(layer) is keras.layers.Dropout for layer in compat.layers_of(model, keras.layers.Dropout)):
            self.use_xla = False  # its random numbers would cost more than XLA saves
        self.step = self._step
        if self.use_xla:
            self.step = compiled(self._step)
            self.scratch = kernels.scratch_for(self.table)

    def __call__(self, data: Any) -> dict[str, tf.Tensor]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        return self.step(self.lookup.layout.checked(x), y, sample_weight)  # XLA would drop the check

    def _step(self, x: Inputs, y: tf.Tensor, sample_weight: tf.Tensor | None) -> dict[str, tf.Tensor]:
        model, optimizer, parts = self.model, self.model.optimizer, self.model.parts
        others = [weight for weight in model.trainable_weights if weight is not self.table]

        x = self.lookup.prepare(x, training=True)
        touched, count, places = self._find_table_rows(x)
        current = optimizer.current(self.table, touched)
        values = [materialized(tf.gather(current, form_places)) for form_places in places]
        with tf.GradientTape() as tape:
            tape.watch(values)
            looked_up = self.lookup.pool(values, x, training=True)
            y_pred = parts.head(parts.logit(looked_up, training=True), training=True)
            loss = model.compute_loss(x, y, y_pred, sample_weight, training=True)
            scaled = optimizer.scale_loss(loss)
        sources = [values, [weight.value for weight in others]]
        value_gradients, gradients = tape.gradient(scaled, sources, unconnected_gradients="zero")

        by_read = tf.concat([tf.reshape(gradient, [-1, self.table.shape[1]]) for gradient in value_gradients], axis=0)
        by_row = kernels.summed(by_read, _flat(places), tf.size(touched))
        distinct = kernels.DistinctRows(by_row, touched, count, current)
        optimizer.apply([optimizer.as_gradient(distinct, list(self.table.shape)), *gradients], [self.table, *others])

        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        mean_loss = next(metric for metric in model.metrics if metric.name == "loss")
        mean_loss.update_state(loss * replicas, sample_weight=tf.shape(keras.tree.flatten(y_pred)[0])[0])
        return model.compute_metrics(x, y, y_pred, sample_weight)

    def _find_table_rows(self, x: Inputs) -> tuple[tf.Tensor, tf.Tensor, list[tf.Tensor]]:
        """The different rows that `x` reads, padded; their count; and the place among them of each form's reads."""
        rows = self.lookup.table_rows(x)
        if self.use_xla:
            most = sum(form.most_rows(x) for form in self.lookup.layout.forms)
            touched, count, places = kernels.unique(materialized(_flat(rows)), most, self.scratch)
        else:
            touched, places = tf.unique(_flat(rows))
            count = tf.size(touched)
            touched = kernels.padded(touched)
        pieces = tf.split(places, tf.stack([tf.size(block) for block in rows]), num=len(rows))
        return touched, count, [tf.reshape(piece, tf.shape(block)) for piece, block in zip(pieces, rows, strict=True)]


def _flat(tensors: list[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def from_iterator(model: compat.Model, step: Step, keras_function: Step) -> Step:
    """The function that takes a `step` on an iterator's next batch: Keras's, unless that would fail or be slow."""
    if cluster.workers(model.distribute_strategy) > 1:
        return cluster.step_function(model.distribute_strategy, step)
    if model.steps_per_execution > 1 or model.run_eagerly or model.distributed:
        return keras_function
    # Fetching the batch within the step's graph saves Keras's second trace, and a millisecond of each step.
    fetch_and_step = tf.function(lambda iterator: step(next(iterator)), autograph=False)
    return lambda iterator: (fetch_and_step if isinstance(iterator, tf.data.Iterator) else keras_function)(iterator)
