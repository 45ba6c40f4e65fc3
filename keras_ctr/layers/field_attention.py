from typing import Any

from keras import KerasTensor, ops

from keras_ctr.layers.shapes import FieldLayer, Shape, register, softmax


@register
class FieldAttention(FieldLayer):
    """The interacting layer of AutoInt (Song et al., 2019, arXiv:1810.11921). In each head:

        α_ij = softmax over j of <W_query v_i, W_key v_j>
        u_i = Σ_j α_ij W_value v_j

    The result is `relu(heads' u_i side by side + W_residual v_i)`. `(B, F, K)` gives `(B, F, heads · head_dim)`.

    Args:
        heads: The number of heads.
        head_dim: The length of each head's vectors.

    Example:
        >>> tuple(FieldAttention(heads=2, head_dim=5)(ops.ones((2, 3, 4))).shape)
        (2, 3, 10)
    """

    def __init__(self, heads: int = 2, head_dim: int = 16, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads, self.head_dim = heads, head_dim

    def build(self, shape: Shape) -> None:
        self.query, self.key, self.value, self.residual = (
            self.add_weight((shape[2], self.heads * self.head_dim), name=name)
            for name in ("query", "key", "value", "residual")
        )

    def call(self, v: KerasTensor) -> KerasTensor:
        query, key, value = (
            ops.reshape(ops.matmul(v, kernel), (-1, v.shape[1], self.heads, self.head_dim))
            for kernel in (self.query, self.key, self.value)
        )
        attention = softmax(ops.einsum("bihd,bjhd->bhij", query, key), axis=3)
        mixed = ops.reshape(ops.einsum("bhij,bjhd->bihd", attention, value), (-1, v.shape[1], self.value.shape[1]))
        return ops.relu(mixed + ops.matmul(v, self.residual))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"heads": self.heads, "head_dim": self.head_dim}
