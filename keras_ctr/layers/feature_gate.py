from typing import Any

import keras
from keras import KerasTensor

from keras_ctr.layers.shapes import Shape, register


@register
class FeatureGate(keras.layers.Layer):
    """The feature selection of FinalMLP (Mao et al., 2023, arXiv:2304.00902): `y = 2 sigmoid(MLP(context)) ⊙ x`.

    `[x, context]`, of shapes `(B, n)` and `(B, m)`, gives `(B, n)`. The MLP has one ReLU layer of `units`.

    Args:
        units: The width of the hidden layer.

    Example:
        >>> from keras import ops
        >>> tuple(FeatureGate(8)([ops.ones((2, 4)), ops.ones((2, 6))]).shape)
        (2, 4)
    """

    def __init__(self, units: int = 64, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, shapes: list[Shape]) -> None:
        self.hidden, self.gate = keras.layers.Dense(self.units, "relu"), keras.layers.Dense(shapes[0][1], "sigmoid")
        self.hidden.build(shapes[1])
        self.gate.build((None, self.units))

    def call(self, inputs: list[KerasTensor]) -> KerasTensor:
        x, context = inputs
        return 2 * self.gate(self.hidden(context)) * x

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}
