"""What `RowAdam` needs beside the kernels."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import keras

from keras_ctr.backend.common.optimizer import Gradient, SingleCopyOptimizer, dense, local, number_in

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


class StatelessOptimizer(SingleCopyOptimizer):
    def stateless_apply(
        self, optimizer_variables: list[jax.Array], grads: list[Gradient], trainable_variables: list[jax.Array]
    ) -> tuple[list[jax.Array], list[jax.Array]]:
        """For a Keras model of the user's, whose loop gives an optimizer no variable that it does not train."""
        groups = self.trained_variables(), self.variables
        pairs = [*zip(groups[0], trainable_variables, strict=True), *zip(groups[1], optimizer_variables, strict=True)]
        penalties = (variable.row_l2 for variable in groups[0] if hasattr(variable, "row_l2"))
        pairs += [(penalty.strengths, penalty.last_read) for penalty in penalties if penalty.last_read is not None]
        with keras.StatelessScope(pairs):
            self.apply(grads)
            return [variable.value for variable in groups[0]], [variable.value for variable in groups[1]]


Optimizer = StatelessOptimizer
