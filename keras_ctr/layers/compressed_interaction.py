from collections.abc import Sequence
from typing import Any

from keras import KerasTensor, ops

from keras_ctr.layers.shapes import FieldLayer, Shape, register


@register
class CompressedInteraction(FieldLayer):
    """The CIN of xDeepFM (Lian et al., 2018, arXiv:1803.05170).

        X^k_h = Σ_i Σ_j W^k_ijh  X^{k-1}_i ⊙ X^0_j

    Layer k has `units[k]` maps `X^k_h`, each summed over its K numbers. `(B, F, K)` gives `(B, sum(units))`.

    Args:
        units: The number of maps in each layer.

    Example:
        >>> tuple(CompressedInteraction((5, 2))(ops.ones((2, 3, 4))).shape)
        (2, 7)
    """

    def __init__(self, units: Sequence[int] = (16, 16), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = list(units)

    def build(self, shape: Shape) -> None:
        self.kernels = [
            self.add_weight((before * shape[1], after), name=f"kernel_{n}")
            for n, (before, after) in enumerate(zip([shape[1], *self.units], self.units, strict=False))
        ]

    def call(self, v: KerasTensor) -> KerasTensor:
        x = x0 = ops.swapaxes(v, 1, 2)
        pooled = []
        for kernel in self.kernels[:-1]:
            products = ops.reshape(x[..., :, None] * x0[..., None, :], (-1, v.shape[2], kernel.shape[0]))
            x = ops.matmul(products, kernel)
            pooled.append(ops.sum(x, axis=1))
        # Only the sums of the last maps are needed, and summing first costs a K-th as much.
        products = ops.reshape(ops.einsum("bki,bkj->bij", x, x0), (-1, self.kernels[-1].shape[0]))
        return ops.concatenate([*pooled, ops.matmul(products, self.kernels[-1])], axis=1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}
