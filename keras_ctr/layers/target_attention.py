from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr._legacy.formats import with_later_weights
from keras_ctr.layers.dice import Dice
from keras_ctr.layers.shapes import Shape, register


@register
class TargetAttention(keras.layers.Layer):
    """The local activation unit of DIN (Zhou et al., 2018, arXiv:1706.06978), which pools a history for a candidate c.

        a_l = uᵀ Dice(W [e_l, c, e_l ⊙ c] + b) + u_0
        y = Σ_l weight_l a_l e_l

    As in the paper, the `a_l` are not normalised. `[c, e, weights]`, of shapes `(B, K)`, `(B, L, K)` and `(B, L)`,
    gives `(B, K)`. Padding has a weight of 0, and takes no part in Dice's statistics either. With
    `undo_mean`, the weights are those of a mean, and are multiplied by the history's length to make it a sum.

    Args:
        units: The width of the hidden layer.
        undo_mean: Whether to turn the weights of a mean into those of a sum.

    Example:
        >>> tuple(TargetAttention(8)([ops.ones((2, 4)), ops.ones((2, 3, 4)), ops.ones((2, 3))]).shape)
        (2, 4)
    """

    def __init__(self, units: int = 36, undo_mean: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden, self.dice = keras.layers.Dense(units), Dice()
        self.score = keras.layers.Dense(1, bias_initializer="ones")  # starts near plain pooling
        self.undo_mean = self.add_weight((), "ones", trainable=False, name="undo_mean") if undo_mean else None

    def build(self, shapes: Sequence[Shape]) -> None:
        self.hidden.build((None, None, 3 * shapes[0][1]))
        for layer in (self.dice, self.score):
            layer.build((None, None, self.hidden.units))

    def call(self, inputs: Sequence[KerasTensor], training: bool = False) -> KerasTensor:
        candidate, history, weights = inputs
        if self.undo_mean is not None:
            length = ops.sum(ops.cast(ops.not_equal(weights, 0), weights.dtype), axis=1, keepdims=True)
            weights = ops.where(self.undo_mean > 0, weights * length, weights)
        candidate = candidate[:, None] + ops.zeros_like(history)
        hidden = self.hidden(ops.concatenate([history, candidate, history * candidate], axis=2))
        scores = self.score(self.dice(hidden, training=training, real=ops.not_equal(weights, 0)))
        return ops.sum(ops.cast(weights, history.dtype)[..., None] * scores * history, axis=1)

    def load_own_variables(self, store: Any) -> None:
        # Release 1 kept the mean.
        super().load_own_variables(with_later_weights(store, {} if self.undo_mean is None else {"0": 0.0}))

    def compute_output_shape(self, shapes: Sequence[Shape]) -> Shape:
        return shapes[0]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.hidden.units, "undo_mean": self.undo_mean is not None}
