from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr.layers.shapes import Shape, register


@register
class CrossNetwork(keras.layers.Layer):
    """The cross layers of DCN V2 (Wang et al., 2021, arXiv:2008.13535): `x_{l+1} = x_0 ⊙ (W_l x_l + b_l) + x_l`.

    `(B, n)` gives `(B, n)`.

    Args:
        depth: The number of cross layers.

    Example:
        >>> tuple(CrossNetwork(depth=2)(ops.ones((2, 4))).shape)
        (2, 4)
    """

    def __init__(self, depth: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.depth, self.input_spec = depth, keras.InputSpec(ndim=2)

    def build(self, shape: Shape) -> None:
        self.kernels = [self.add_weight((shape[1], shape[1]), name=f"kernel_{n}") for n in range(self.depth)]
        self.biases = [self.add_weight((shape[1],), "zeros", name=f"bias_{n}") for n in range(self.depth)]

    def call(self, x0: KerasTensor) -> KerasTensor:
        x = x0
        for kernel, bias in zip(self.kernels, self.biases, strict=True):
            x = x0 * (ops.matmul(x, kernel) + bias) + x
        return x

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"depth": self.depth}
