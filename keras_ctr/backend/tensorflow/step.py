"""The training step of the zoo's models."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from keras_ctr._system import compat, memory
from keras_ctr.backend.tensorflow import batches, cluster, kernels, threads
from keras_ctr.backend.tensorflow.tensors import compiled, materialized

Inputs = dict[str, tf.Tensor]
Step = Callable[[Any], Any]

_LARGE_TABLE, _MOST_FIELDS = 100_000, 200


def is_worth_compiling(table: keras.Variable, fields: int) -> bool:
    """XLA gains on the many different rows that a batch reads of a large table. Many fields take it minutes."""
    return table.shape[0] > _LARGE_TABLE and fields <= _MOST_FIELDS


class SparseStep:
    """Keras's `train_step` for `RowAdam`, as one XLA program where that pays.

    It reads each table row that the batch touches once, caught up with its decay; runs the model on those; and hands
    the optimizer one gradient for each.
    """

    def __init__(self, model: compat.Model, allows_xla: bool) -> None:
        self.model, self.lookup = model, model.parts.lookup
        self.table = self.lookup.table
        # Within an XLA program, replicas cannot synchronise and a gradient cannot lose its padding.
        can_compile = allows_xla and model.optimizer.keeps_gradients() and not (model.run_eagerly or model.distributed)
        self.use_xla = can_compile and is_worth_compiling(self.table, len(self.lookup.layout.slots))
        if any(type(layer) is keras.layers.Dropout for layer in compat.layers_of(model, keras.layers.Dropout)):
            self.use_xla = False  # its random numbers would cost more than XLA saves
        self.step = self._step
        if self.use_xla:
            self.step = compiled(self._step)
            self.scratch = kernels.scratch_for(self.table)
        self.graph = tf.function(model.train_step, autograph=False)

    def __call__(self, data: Any) -> dict[str, tf.Tensor]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        return self.step(self.lookup.layout.checked(x), y, sample_weight)  # XLA would drop the check

    @contextlib.contextmanager
    def within(self, stream: tf.data.Dataset) -> Iterator[None]:
        """Meanwhile the model takes its steps within a `stream` of full batches, where that is quicker."""
        model, usual = self.model, self.model.train_function
        results = threads.results(self.graph, batches.prefetched(stream.repeat()))
        streamed = memory.managed(lambda _: next(results))
        if threads.has_only_cpus() and _is_plain(model) and not self.use_xla:
            model.train_function = streamed
        try:
            yield
        finally:
            results.close()
            if model.train_function is streamed:  # a callback may have made another
                model.train_function = usual

    def _step(self, x: Inputs, y: tf.Tensor, sample_weight: tf.Tensor | None) -> dict[str, tf.Tensor]:
        model, optimizer, parts = self.model, self.model.optimizer, self.model.parts
        others = [weight for weight in model.trainable_weights if weight is not self.table]

        x = self.lookup.prepare(x, training=True)
        touched, count, places = self._find_table_rows(x)
        current = optimizer.current(self.table, touched)
        with tf.GradientTape() as tape:
            tape.watch(current)
            looked_up = self.lookup.pool(current, places, x, training=True)
            y_pred = parts.head(parts.logit(looked_up, training=True), training=True)
            loss = model.compute_loss(x, y, y_pred, sample_weight, training=True)
            scaled = optimizer.scale_loss(loss)
        sources = [current, *(weight.value for weight in others)]
        by_read, *gradients = tape.gradient(scaled, sources, unconnected_gradients="zero")

        distinct = kernels.DistinctRows(kernels.summed(by_read, tf.size(touched)), touched, count, current)
        optimizer.apply([optimizer.as_gradient(distinct, list(self.table.shape)), *gradients], [self.table, *others])

        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        mean_loss = next(metric for metric in model.metrics if metric.name == "loss")
        mean_loss.update_state(loss * replicas, sample_weight=tf.shape(keras.tree.flatten(y_pred)[0])[0])
        return model.compute_metrics(x, y, y_pred, sample_weight)

    def _find_table_rows(self, x: Inputs) -> tuple[tf.Tensor, tf.Tensor, dict[Any, tf.Tensor]]:
        """The different rows that `x` reads; their count, if XLA pads them; and the place among them of each read."""
        forms = self.lookup.layout.forms if self.use_xla else self.lookup.summed_forms()
        rows = [form.rows(x) for form in forms]
        flat = tf.concat([tf.reshape(block, [-1]) for block in rows], axis=0)
        if self.use_xla:
            most = sum(form.most_rows(x) for form in forms)
            touched, count, places = kernels.unique(materialized(flat), most, self.scratch)
        else:
            touched, places = tf.unique(flat)
            count = tf.size(touched)
        pieces = tf.split(places, tf.stack([tf.size(block) for block in rows]), num=len(rows))
        return touched, count, dict(zip(forms, map(tf.reshape, pieces, map(tf.shape, rows)), strict=True))


def _is_plain(model: compat.Model) -> bool:
    return model.steps_per_execution == 1 and not (model.run_eagerly or model.distributed)


def from_iterator(model: compat.Model, step: Step, keras_function: Step) -> Step:
    """The function that takes a `step` on an iterator's next batch: Keras's, unless that would fail or be slow."""
    if cluster.workers(model.distribute_strategy) > 1:
        return cluster.step_function(model.distribute_strategy, step)
    if not _is_plain(model):
        return keras_function

    graph, scope = tf.function(step, autograph=False), None  # apart, so that the variables it makes wait for no batch

    # Fetching the batch within the step's graph saves Keras's second trace, and a millisecond of each step.
    @tf.function(autograph=False)
    def fetch_and_step(iterator: tf.data.Iterator) -> Any:
        batch = next(iterator)
        with tf.control_dependencies(tf.nest.flatten(batch)[:1]):  # or a step would count after the last batch
            return graph(batch)

    def take_step(iterator: Any) -> Any:
        nonlocal scope
        if not isinstance(iterator, tf.data.Iterator):
            return keras_function(iterator)
        scope = scope or threads.in_turn(fetch_and_step.get_concrete_function(iterator))
        with scope():
            return fetch_and_step(iterator)

    return take_step
