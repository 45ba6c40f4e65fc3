"""The operations that `keras.ops` lacks or makes slower, and the tracing of graphs."""

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_ctr._system.quiet import quietly
from keras_ctr.backend.common.tensors import hashed_uniform, padded_length
from keras_ctr.backend.tensorflow import private, threads

__all__ = ["padded_length"]

WIDEST_FLOAT = "float64"
CAN_COMPILE_LOOKUP = False  # by Keras: XLA would drop the check of ids, and make the gradient dense

take = tf.gather  # `(x, indices, axis=0)`, for indices that are never negative. Its gradient is sparse.
split = tf.split  # `(x, lengths, axis)`
constant = keras.ops.convert_to_tensor  # `(array, dtype=None)`, for an array that never changes
sigmoid_for_loss = keras.activations.sigmoid  # Keras's log loss finds the logit behind it

_compiling = contextvars.ContextVar("compiling", default=False)


def _noting_xla(function: Callable[..., Any], *arguments: Any) -> Any:
    context = contextvars.copy_context()
    context.run(_compiling.set, not tf.executing_eagerly())
    return context.run(function, *arguments)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` as an XLA program."""
    return tf.function(functools.partial(_noting_xla, function), jit_compile=True, autograph=False)


def in_xla() -> bool:
    """Whether the caller is part of a `compiled` function."""
    return _compiling.get()


def materialized(tensor: tf.Tensor) -> tf.Tensor:
    """Makes XLA compute `tensor` in a pass of its own, where fusing it with its consumer is slower."""
    return tf.grad_pass_through(private.barrier)(tensor) if in_xla() else tensor


def has_values(tensors: Any) -> bool:
    """Whether these are numbers, and not the symbols of a graph that is being traced."""
    return tf.executing_eagerly()


def uniform(shape: Sequence[int | tf.Tensor], generator: keras.random.SeedGenerator) -> tf.Tensor:
    """Random numbers in [0, 1)."""
    if not in_xla():
        return keras.random.uniform(shape, dtype="float32", seed=generator)
    return materialized(hashed_uniform(tf.reshape(tf.range(tf.reduce_prod(shape)), shape), generator))


def weighted_sums(table: tf.Tensor, rows: tf.Tensor, weights: tf.Tensor, owners: tf.Tensor, count: int) -> tf.Tensor:
    """`sums[b, n] = Σ weights[b, r] · table[rows[b, r]]`, over the `r` whose owner is `n`, for `count` owners.

    As a product with a sparse matrix, it and its gradient take a fifth of the time of gathering and adding up.
    """
    examples = tf.shape(rows)[0]
    lines = count * tf.range(examples)[:, None] + owners
    places = tf.transpose(tf.reshape(tf.stack([lines, rows]), [2, -1]))
    shape = tf.cast(tf.stack([count * examples, tf.shape(table)[0]]), tf.int64)
    matrix = {"a_indices": places, "a_values": tf.reshape(weights, [-1]), "a_shape": shape}
    return tf.reshape(tf.raw_ops.SparseTensorDenseMatMul(**matrix, b=table), [-1, count, table.shape[1]])


def with_rank(tensor: tf.Tensor, rank: int) -> tf.Tensor:
    """Gives a `rank` to a tensor whose rank is not known, such as one from `tf.py_function`."""
    return tf.ensure_shape(tensor, [None] * rank) if tf.TensorShape(tensor.shape).rank is None else tensor


def asserted(value: Any, holds: tf.Tensor, message: str, *shown: tf.Tensor) -> Any:
    """A tensor, or a dict of them, as it is. Unless all of `holds` is true, the run fails with `message`."""
    check = tf.raw_ops.Assert(condition=tf.reduce_all(holds), data=[message, *shown], summarize=10)
    with tf.control_dependencies([check]):
        return tf.nest.map_structure(tf.identity, value)


def may_be_set(flags: keras.Variable) -> bool:
    """Whether any of the `flags` may be other than 0 when this code runs. A graph goes by what they are now."""
    with tf.init_scope():
        return bool(flags.numpy().any())


def scaled_normal(shape: tuple[int, int], scales: np.ndarray, generator: keras.random.SeedGenerator) -> tf.Tensor:
    """Within a graph the product overwrites its factor, so a large table never exists twice."""
    draw = tf.function(lambda seed: tf.random.stateless_normal(shape, seed) * scales, autograph=False)
    with quietly():
        return draw(tf.cast(generator.next(), tf.int64))


def side_by_side(w: tf.Tensor, v: tf.Tensor) -> tf.Tensor:
    """`(B, F, 1 + K)`. In a graph, a `w` and a `v` that come straight from one `split` need no copy for that."""
    if tf.is_symbolic_tensor(w) and tf.is_symbolic_tensor(v) and w.op.type == "SplitV":
        if [part.ref() for part in w.op.outputs] == [w.ref(), v.ref()] and w.op.inputs[0].shape[2] == 1 + v.shape[2]:
            return w.op.inputs[0]
    return keras.ops.concatenate([w, v], axis=2)


def traced(
    function: Callable[..., Any],
    specs: Sequence[tuple[tuple[int | None, ...], str]],
    variables: Sequence[keras.Variable],
) -> Callable[..., Any]:
    """`function`, which reads the `variables`, as one graph for any number of threads.

    It takes contiguous arrays of these types, unchecked.
    """
    with tf.init_scope(), quietly():
        graph = tf.function(function, autograph=False).get_concrete_function(*(tf.TensorSpec(*spec) for spec in specs))
    scope = threads.in_turn(graph)

    def call(*arrays: np.ndarray) -> Any:
        with scope():
            return private.call_unchecked(graph, arrays)

    return call
