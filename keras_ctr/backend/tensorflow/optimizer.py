"""What `RowAdam` needs beside the kernels: sparse gradients, and variables of which each replica has a copy."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import keras
import tensorflow as tf

from keras_ctr._system import compat
from keras_ctr.backend.tensorflow.kernels import DistinctRows, distinct

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices


def _copies(variable: keras.Variable) -> tuple[tf.Variable, ...]:
    return tf.distribute.get_strategy().experimental_local_results(variable.value)


def local(variable: keras.Variable) -> tf.Variable:
    """The copy that belongs to the replica at work."""
    if not isinstance(variable.value, tf.distribute.DistributedValues):
        return variable.value
    return next(copy for copy in _copies(variable) if copy.handle is variable.value.handle)


def number_in(variable: keras.Variable) -> float:
    """`variable.numpy()` takes three times as long."""
    value = variable.value
    if isinstance(value, tf.distribute.DistributedValues):
        return float(value.numpy())
    return float(tf.raw_ops.ReadVariableOp(resource=value.handle, dtype=value.dtype).numpy())


def dense(gradient: Gradient, variable: keras.Variable) -> tf.Tensor:
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    return tf.math.unsorted_segment_sum(gradient.values, gradient.indices, variable.shape[0])


def adam(
    variable: keras.Variable,
    slots: Sequence[keras.Variable],
    gradient: Gradient,
    step: tf.Tensor,
    rate: tf.Tensor,
    beta_1: float,
    beta_2: float,
    epsilon: float,
) -> None:
    """Adam's step, as one operation. The `slots` are the mean and the square."""
    handles = {name: each.value.handle for name, each in zip(("var", "m", "v"), (variable, *slots), strict=True)}
    scalars = {"lr": rate, "beta1": beta_1, "beta2": beta_2, "epsilon": epsilon}
    scalars |= {"beta1_power": beta_1**step, "beta2_power": beta_2**step}
    scalars = {name: tf.cast(value, variable.dtype) for name, value in scalars.items()}
    tf.raw_ops.ResourceApplyAdam(grad=tf.convert_to_tensor(gradient), **handles, **scalars)


class Optimizer(compat.SparseOptimizer):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._strategy = tf.distribute.get_strategy()

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self._positions = {id(each): n for n, v in enumerate(variables) for each in (v, v.value, *_copies(v))}

    def index_of(self, variable: keras.Variable | tf.Variable) -> int:
        """The position among the built variables of `variable`, which may be one replica's copy."""
        return self._positions[id(variable)]

    def on_each_copy(self, variable: keras.Variable, change: Callable[[keras.Variable], None]) -> None:
        self._strategy.extended.update(variable.value, lambda _: change(variable), group=False)

    def keeps_gradients(self) -> bool:
        return super().keeps_gradients() and not tf.distribute.has_strategy()

    def as_gradient(self, rows: DistinctRows, shape: Sequence[int] | None = None) -> tf.IndexedSlices:
        """Where Keras rebuilds a gradient, it would take the padding for rows."""
        if self.keeps_gradients():
            return rows
        return tf.IndexedSlices(rows.values[: rows.count], rows.indices[: rows.count], shape and tf.constant(shape))

    def clip(self, gradients: Sequence[Gradient]) -> list[Gradient]:
        """The gradients of a repeated id are summed first, and stay sparse."""
        summed = [distinct(g) if isinstance(g, tf.IndexedSlices) else g for g in gradients]
        clipped = super().clip([g.values if isinstance(g, DistinctRows) else g for g in summed])
        return [
            self.as_gradient(DistinctRows(values, g.indices, g.count)) if isinstance(g, DistinctRows) else values
            for g, values in zip(summed, clipped, strict=True)
        ]
