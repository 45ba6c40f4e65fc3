from collections.abc import Sequence

import keras
from keras import KerasTensor, ops

from keras_ctr.layers.shapes import Shape, register, softmax
from keras_ctr.layers.steps import HIDDEN, ages, is_real, normalized


@register
class HistoryAttention(keras.layers.Layer):
    """Pools a history for a candidate c, in favour of the steps that are like c, and of the recent ones.

        s_l = β cos(e_l, c) − γ log(age_l)
        y = Σ_l weight_l exp(s_l) e_l,  scaled so that the weights keep their sum

    The newest step has the age 1. β and γ are learned, but start at 2 and 0.5 and not at random, because a network on
    ids is often at its best after an epoch or two. `[c, e, weights]`, of shapes `(B, K)`, `(B, L, K)` and `(B, L)`,
    gives `(B, K)`. A weight of 0 marks padding.

    Example:
        >>> tuple(HistoryAttention()([ops.ones((2, 4)), ops.ones((2, 3, 4)), ops.ones((2, 3))]).shape)
        (2, 4)
    """

    def build(self, shapes: Sequence[Shape]) -> None:
        self.likeness = self.add_weight((), keras.initializers.Constant(2.0), name="likeness")
        self.recency = self.add_weight((), keras.initializers.Constant(0.5), name="recency")

    def call(self, inputs: Sequence[KerasTensor]) -> KerasTensor:
        candidate, history, weights = inputs
        cosines = ops.mean(normalized(history) * normalized(candidate)[:, None], axis=2)
        scores = self.likeness * cosines - self.recency * ops.log(ops.maximum(ages(weights), 1))

        sizes, padding = ops.abs(weights), 1 - is_real(weights)
        shares = softmax(scores + ops.log(sizes + padding) + HIDDEN * padding, axis=1)
        new_weights = ops.sign(weights) * shares * ops.sum(sizes, axis=1, keepdims=True)
        return ops.sum(new_weights[..., None] * history, axis=1)

    def compute_output_shape(self, shapes: Sequence[Shape]) -> Shape:
        return shapes[0]
