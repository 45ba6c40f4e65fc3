from typing import Any

from keras import KerasTensor, ops

from keras_ctr.layers.shapes import FieldLayer, Shape, no_pairs, pairs, pick, register, softmax


@register
class AttentionalInteraction(FieldLayer):
    """The pooling of AFM (Xiao et al., 2017, arXiv:1708.04617).

        a_ij = softmax over pairs of  hᵀ relu(W (v_i ⊙ v_j) + b)
        y = Σ_{i<j} a_ij v_i ⊙ v_j

    `(B, F, K)` gives `(B, K)`.

    Args:
        attention_dim: The width of the attention network.

    Example:
        >>> tuple(AttentionalInteraction(8)(ops.ones((2, 3, 4))).shape)
        (2, 4)
    """

    def __init__(self, attention_dim: int = 16, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.attention_dim = attention_dim

    def build(self, shape: Shape) -> None:
        self.kernel = self.add_weight((shape[2], self.attention_dim), name="kernel")
        self.bias = self.add_weight((self.attention_dim,), "zeros", name="bias")
        self.h = self.add_weight((self.attention_dim, 1), name="h")

    def call(self, v: KerasTensor) -> KerasTensor:
        if v.shape[1] == 1:
            return no_pairs(v, v.shape[2])
        first, second = pairs(v.shape[1])
        products = pick(v, first) * pick(v, second)
        scores = ops.matmul(ops.relu(ops.matmul(products, self.kernel) + self.bias), self.h)
        return ops.sum(softmax(scores, axis=1) * products, axis=1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"attention_dim": self.attention_dim}
