from typing import Any

from keras import KerasTensor, ops

from keras_ctr.layers.shapes import FieldLayer, Shape, register


@register
class FieldWeightedInteraction(FieldLayer):
    """The pair term of FwFM (Pan et al., 2018, arXiv:1806.03514): `Σ_{i<j} r_ij <v_i, v_j>`.

    `(B, F, K)` gives `(B, 1)`. `r` is the upper triangle of `strengths`. `initializer` names the Keras initializer
    for it; at 1, the layer starts as an FM's.

    Args:
        initializer: The name of the Keras initializer for `r`.

    Example:
        >>> tuple(FieldWeightedInteraction()(ops.ones((2, 3, 4))).shape)
        (2, 1)
    """

    def __init__(self, initializer: str = "ones", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.initializer = initializer

    def build(self, shape: Shape) -> None:
        self.strengths = self.add_weight((shape[1], shape[1]), self.initializer, name="strengths")

    def call(self, v: KerasTensor) -> KerasTensor:
        partners = ops.einsum("ij,bjk->bik", ops.triu(self.strengths, k=1), v)
        return ops.sum(v * partners, axis=(1, 2))[:, None]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"initializer": self.initializer}
