from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr.layers.shapes import FieldLayer, Shape, no_pairs, pairs, pick, register


@register
class BilinearInteraction(FieldLayer):
    """The pair vectors of FiBiNET (Huang, Zhang and Zhang, 2019, arXiv:1905.09433): `p_ij = (v_i W) ⊙ v_j`.

    `(B, F, K)` gives `(B, F(F - 1) / 2, K)`. There is one `W` for "all" pairs, for each "field" i, or for each "pair".

    Args:
        per: Whether there is one matrix for "all" pairs, for each "field" or for each "pair".

    Example:
        >>> tuple(BilinearInteraction()(ops.ones((2, 3, 4))).shape)
        (2, 3, 4)
    """

    def __init__(self, per: str = "all", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if per not in ("all", "field", "pair"):
            raise ValueError(f"`per` must be 'all', 'field' or 'pair'. Received: per={per!r}")
        self.per = per

    def build(self, shape: Shape) -> None:
        count = {"all": 1, "field": shape[1], "pair": len(pairs(shape[1])[0])}[self.per]
        initializer = keras.initializers.RandomNormal(stddev=shape[2] ** -0.5)
        self.kernels = self.add_weight((count, shape[2], shape[2]), initializer, name="kernels")

    def call(self, v: KerasTensor) -> KerasTensor:
        if v.shape[1] == 1:
            return no_pairs(v, 0, v.shape[2])
        first, second = pairs(v.shape[1])
        if self.per == "all":
            left = pick(ops.matmul(v, self.kernels[0]), first)
        elif self.per == "field":
            left = pick(ops.einsum("bfk,fkl->bfl", v, self.kernels), first)
        else:
            left = ops.einsum("bpk,pkl->bpl", pick(v, first), self.kernels)
        return left * pick(v, second)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"per": self.per}
