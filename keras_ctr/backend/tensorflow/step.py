"""The training step on TensorFlow."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_ctr._system import compat, memory
from keras_ctr.backend.common.step import Forward, Inputs, Logs, Step
from keras_ctr.backend.tensorflow import batches, cluster, kernels, threads
from keras_ctr.backend.tensorflow.tensors import compiled, materialized

Function = Callable[[Any], Any]
Model = compat.Model

_LARGE_TABLE, _MOST_FIELDS = 100_000, 200


def is_worth_compiling(table: keras.Variable, fields: int) -> bool:
    """XLA gains on the many different rows that a batch reads of a large table. Many fields take it minutes."""
    return table.shape[0] > _LARGE_TABLE and fields <= _MOST_FIELDS


class SparseStep(Step):
    """A graph, or one XLA program where that pays."""

    def __init__(self, model: compat.Model, allows_xla: bool) -> None:
        super().__init__(model)
        # Within an XLA program, replicas cannot synchronise and a gradient cannot lose its padding.
        can_compile = allows_xla and model.optimizer.keeps_gradients() and not (model.run_eagerly or model.distributed)
        self.use_xla = can_compile and is_worth_compiling(self.table, len(self.lookup.layout.slots))
        if any(type(layer) is keras.layers.Dropout for layer in compat.layers_of(model, keras.layers.Dropout)):
            self.use_xla = False  # its random numbers would cost more than XLA saves
        self.step = self.train
        if self.use_xla:
            self.step = compiled(self.train)
            self.scratch = kernels.scratch_for(self.table)
        self.graph = tf.function(model.train_step, autograph=False)

    def __call__(self, data: Any) -> Logs:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        return self.step(self.lookup.layout.checked(x), y, sample_weight)  # XLA would drop the check

    @contextlib.contextmanager
    def within(self, stream: tf.data.Dataset) -> Iterator[None]:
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

    def forms(self) -> Sequence[Any]:
        return super().forms() if self.use_xla else self.lookup.summed_forms()

    def touched_rows(self, x: Inputs, rows: list[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor, list[tf.Tensor]]:
        flat = tf.concat([tf.reshape(block, [-1]) for block in rows], axis=0)
        if self.use_xla:
            most = sum(form.most_rows(x) for form in self.forms())
            touched, count, places = kernels.unique(materialized(flat), most, self.scratch)
        else:
            touched, places = tf.unique(flat)
            count = tf.size(touched)
        pieces = tf.split(places, tf.stack([tf.size(block) for block in rows]), num=len(rows))
        return touched, count, list(map(tf.reshape, pieces, map(tf.shape, rows)))

    def gradients(self, forward: Forward, current: tf.Tensor, weights: list[keras.Variable]) -> tuple[Any, list[Any]]:
        with tf.GradientTape() as tape:
            tape.watch(current)
            loss, made = forward(current)
        return made, tape.gradient(loss, [current, *(weight.value for weight in weights)], unconnected_gradients="zero")

    def table_gradient(self, by_row: Any, touched: tf.Tensor, count: tf.Tensor, current: Any) -> tf.IndexedSlices:
        rows = kernels.DistinctRows(kernels.summed(by_row, tf.size(touched)), touched, count, current)
        return self.model.optimizer.as_gradient(rows, list(self.table.shape))


def _is_plain(model: compat.Model) -> bool:
    return model.steps_per_execution == 1 and not (model.run_eagerly or model.distributed)


def from_iterator(model: compat.Model, step: Function, keras_function: Function) -> Function:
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
        # No part of a step may run after the last batch. TensorFlow would drop a dependency on the batch itself.
        with tf.control_dependencies([tf.group(batch)]):
            return graph(batch)

    def take_step(iterator: Any) -> Any:
        nonlocal scope
        if not isinstance(iterator, tf.data.Iterator):
            return keras_function(iterator)
        scope = scope or threads.in_turn(fetch_and_step.get_concrete_function(iterator))
        with scope():
            return fetch_and_step(iterator)

    return take_step
