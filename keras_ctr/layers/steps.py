"""What the layers over a history `(B, L, K)` share. A weight of 0 marks padding, which may stand anywhere."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, ops

from keras_ctr.layers.shapes import Shape, register

HIDDEN = -1e9  # a score that softmax gives no weight


def is_real(weights: KerasTensor) -> KerasTensor:
    """1 for a step, and 0 for padding."""
    return ops.cast(ops.not_equal(weights, 0), "float32")


def ages(weights: KerasTensor) -> KerasTensor:
    """1 for the newest step, 2 for the one before and so on, and 0 for padding."""
    real = is_real(weights)
    return real * (1 + ops.sum(real, axis=1, keepdims=True) - ops.cumsum(real, axis=1))


def normalized(vectors: KerasTensor) -> KerasTensor:
    """Each vector scaled to a mean square of 1."""
    return vectors * ops.rsqrt(ops.mean(ops.square(vectors), axis=-1, keepdims=True) + 1e-6)


@register
class AlignedSteps(keras.layers.Layer):
    """Puts the vectors of a side field, such as each item's category, at the places of its history's steps.

    `[weights, side, side_weights]`, of shapes `(B, L)`, `(B, M, K)` and `(B, M)`, gives `(B, L, K)`. Where the two
    lists differ in length nothing says which value belongs to which step, so each step gets the side's mean.

    Example:
        >>> tuple(AlignedSteps()([ops.ones((2, 3)), ops.ones((2, 5, 4)), ops.ones((2, 5))]).shape)
        (2, 3, 4)
    """

    def call(self, inputs: Sequence[KerasTensor]) -> KerasTensor:
        weights, side, side_weights = inputs
        length, side_length = (ops.sum(is_real(w), axis=1)[:, None, None] for w in (weights, side_weights))
        same_age = ops.cast(ops.equal(ages(weights)[:, :, None], ages(side_weights)[:, None]), "float32")
        shares = ops.where(ops.equal(length, side_length), same_age, 1 / ops.maximum(side_length, 1))
        return ops.matmul(ops.cast(shares * is_real(side_weights)[:, None], side.dtype), side)

    def compute_output_shape(self, shapes: Sequence[Shape]) -> Shape:
        return (*shapes[0], shapes[1][2])
