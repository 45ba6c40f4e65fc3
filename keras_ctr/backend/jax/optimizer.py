"""What `RowAdam` needs beside the kernels."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import keras

from keras_ctr.backend.common.optimizer import Gradient, dense, local, number_in
from keras_ctr.backend.common.optimizer import SingleCopyOptimizer as Optimizer

__all__ = ["Gradient", "Optimizer", "adam", "dense", "local", "number_in"]


def adam(
    variable: keras.Variable,
    slots: Sequence[keras.Variable],
    gradient: jax.Array,
    step: jax.Array,
    rate: jax.Array,
    beta_1: float,
    beta_2: float,
    epsilon: float,
) -> None:
    mean, square = slots
    mean.assign_add((1 - beta_1) * (gradient - mean.value))
    square.assign_add((1 - beta_2) * (gradient**2 - square.value))
    unbiased_rate = rate * jnp.sqrt(1 - beta_2**step) / (1 - beta_1**step)
    variable.assign_sub(unbiased_rate * mean.value / (jnp.sqrt(square.value) + epsilon))
