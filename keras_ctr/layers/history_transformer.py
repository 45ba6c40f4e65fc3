from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr.layers.shapes import Shape, register
from keras_ctr.layers.steps import HIDDEN, ages, is_real, normalized


@register
class HistoryTransformer(keras.layers.Layer):
    """The transformer block of BST (Chen et al., 2019, arXiv:1905.06874), over a history and its candidate c.

        x_l = e_l + p_age(l),  where the candidate has the age 0
        s = x + MultiHeadAttention(norm(x))
        y = s + W_2 leaky_relu(W_1 norm(s) + b_1)

    `norm` scales each vector to a mean square of 1. It stands before each part, whose last matrix starts at zero, so
    the block starts by handing on an FM's vectors unchanged. `[c, e, weights]`, of shapes `(B, K)`, `(B, L, K)` and
    `(B, L)`, gives the new `(c, e)`. A weight of 0 marks padding.

    Args:
        max_length: The oldest age that has a position `p` of its own.
        heads: The number of heads.
        head_dim: The length of each head's vectors.

    Example:
        >>> c, e = HistoryTransformer(20)([ops.ones((2, 4)), ops.ones((2, 3, 4)), ops.ones((2, 3))])
        >>> tuple(c.shape), tuple(e.shape)
        ((2, 4), (2, 3, 4))
    """

    def __init__(self, max_length: int, heads: int = 2, head_dim: int = 8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_length, self.heads, self.head_dim = max_length, heads, head_dim

    def build(self, shapes: Sequence[Shape]) -> None:
        width, inner = shapes[0][1], self.heads * self.head_dim
        self.positions = self.add_weight((self.max_length + 1, width), "zeros", name="positions")
        self.query, self.key, self.value = (self.add_weight((width, inner), name=n) for n in ("query", "key", "value"))
        self.mix = self.add_weight((inner, width), "zeros", name="mix")
        self.hidden = self.add_weight((width, 2 * width), name="hidden")
        self.hidden_bias = self.add_weight((2 * width,), "zeros", name="hidden_bias")
        self.back = self.add_weight((2 * width, width), "zeros", name="back")

    def call(self, inputs: Sequence[KerasTensor]) -> tuple[KerasTensor, KerasTensor]:
        candidate, history, weights = inputs
        age = ops.pad(ops.minimum(ages(weights), self.max_length), [[0, 0], [1, 0]])
        real = ops.pad(is_real(weights), [[0, 0], [1, 0]], constant_values=1)
        places = ops.one_hot(ops.cast(age, "int32"), self.max_length + 1, dtype=self.compute_dtype)
        x = ops.concatenate([candidate[:, None], history], axis=1) + ops.matmul(places, self.positions)
        x = x + self._attend(normalized(x), real)
        x = x + ops.matmul(ops.leaky_relu(ops.matmul(normalized(x), self.hidden) + self.hidden_bias), self.back)
        return x[:, 0], x[:, 1:]

    def _attend(self, x: KerasTensor, real: KerasTensor) -> KerasTensor:
        query, key, value = (
            ops.split(ops.matmul(x, kernel), self.heads, axis=2) for kernel in (self.query, self.key, self.value)
        )
        padding = HIDDEN * (1 - real[:, None])
        heads = [
            ops.matmul(ops.softmax(ops.matmul(q, ops.swapaxes(k, 1, 2)) * self.head_dim**-0.5 + padding), v)
            for q, k, v in zip(query, key, value, strict=True)
        ]
        return ops.matmul(ops.concatenate(heads, axis=2), self.mix)

    def compute_output_shape(self, shapes: Sequence[Shape]) -> tuple[Shape, Shape]:
        return shapes[0], shapes[1]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"max_length": self.max_length, "heads": self.heads, "head_dim": self.head_dim}
