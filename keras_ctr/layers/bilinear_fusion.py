from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr.layers.shapes import Shape, register


@register
class BilinearFusion(keras.layers.Layer):
    """The output of FinalMLP (Mao et al., 2023, arXiv:2304.00902), with both inputs cut into `heads` equal parts.

        y = w_1ᵀ a + w_2ᵀ b + Σ_h a_hᵀ W_h b_h

    `[a, b]`, of shapes `(B, m)` and `(B, n)`, gives `(B, 1)`.

    Args:
        heads: Into how many parts both inputs are cut.

    Example:
        >>> tuple(BilinearFusion(heads=2)([ops.ones((2, 4)), ops.ones((2, 6))]).shape)
        (2, 1)
    """

    def __init__(self, heads: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads

    def build(self, shapes: Sequence[Shape]) -> None:
        (_, m), (_, n) = shapes
        if m % self.heads or n % self.heads:
            raise ValueError(f"The widths {m} and {n} must be multiples of heads={self.heads}.")
        self.linear = self.add_weight((m + n, 1), name="linear")
        initializer = keras.initializers.RandomNormal(stddev=(2 * self.heads / (m * n)) ** 0.5)
        self.kernels = self.add_weight((self.heads, m // self.heads, n // self.heads), initializer, name="kernels")

    def call(self, inputs: Sequence[KerasTensor]) -> KerasTensor:
        a, b = (ops.reshape(x, (-1, self.heads, x.shape[1] // self.heads)) for x in inputs)
        products = ops.sum(ops.einsum("bhm,hmn->bhn", a, self.kernels) * b, axis=(1, 2))
        return ops.matmul(ops.concatenate(inputs, axis=1), self.linear) + products[:, None]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"heads": self.heads}
