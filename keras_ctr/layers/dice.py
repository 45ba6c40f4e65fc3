from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr.layers.batch_normalization import BatchNormalization
from keras_ctr.layers.shapes import Shape, register


@register
class Dice(keras.layers.Layer):
    """A PReLU whose bend follows the data (Zhou et al., 2018, arXiv:1706.06978).

        p = sigmoid((x - mean) / √(variance + ε))
        y = p x + (1 - p) α x

    The mean and variance are the batch's in training, and moving averages otherwise. Any shape gives the same shape.
    The call argument `real` marks the vectors that are not padding.

    Args:
        epsilon: ε.
        momentum: Of the moving averages.

    Example:
        >>> tuple(Dice()(ops.ones((2, 4))).shape)
        (2, 4)
    """

    def __init__(self, epsilon: float = 1e-8, momentum: float = 0.9, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.normalize = BatchNormalization(center=False, scale=False, epsilon=epsilon, momentum=momentum)

    def build(self, shape: Shape) -> None:
        self.normalize.build(shape)
        self.alpha = self.add_weight(shape[-1:], "zeros", name="alpha")

    def call(self, x: KerasTensor, training: bool = False, real: KerasTensor | None = None) -> KerasTensor:
        p = ops.sigmoid(self.normalize(x, training=training, mask=real))
        return p * x + (1 - p) * self.alpha * x

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"epsilon": self.normalize.epsilon, "momentum": self.normalize.momentum}
