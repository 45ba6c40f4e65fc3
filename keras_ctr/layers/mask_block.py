from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr.layers.field_normalization import FieldNormalization
from keras_ctr.layers.shapes import Shape, register


@register
class MaskBlock(keras.layers.Layer):
    """The block of MaskNet (Wang, She and Zhang, 2021, arXiv:2102.07619).

        mask = W_2 relu(W_1 e + b_1) + b_2
        y = relu(LayerNorm(W (mask ⊙ x)))

    `[e, x]`, the flat embeddings `(B, m)` and the input `(B, n)`, gives `(B, units)`. `W_1` has `ratio · n` units.

    Args:
        units: The width of the output.
        ratio: The width of a mask's hidden layer, as a multiple of its input's.

    Example:
        >>> tuple(MaskBlock(5)([ops.ones((2, 4)), ops.ones((2, 6))]).shape)
        (2, 5)
    """

    def __init__(self, units: int, ratio: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.ratio = units, ratio

    def build(self, shapes: Sequence[Shape]) -> None:
        (_, guide), (_, width) = shapes
        middle = max(int(self.ratio * width), 1)
        self.aggregate, self.project = keras.layers.Dense(middle, "relu"), keras.layers.Dense(width)
        self.hidden, self.normalize = keras.layers.Dense(self.units, use_bias=False), FieldNormalization()
        self.aggregate.build((None, guide))
        self.project.build((None, middle))
        self.hidden.build((None, width))
        self.normalize.build((None, self.units))

    def call(self, inputs: Sequence[KerasTensor]) -> KerasTensor:
        embeddings, x = inputs
        return ops.relu(self.normalize(self.hidden(self.project(self.aggregate(embeddings)) * x)))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units, "ratio": self.ratio}
