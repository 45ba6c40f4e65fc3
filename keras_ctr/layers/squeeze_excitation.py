from typing import Any

from keras import KerasTensor, ops

from keras_ctr.layers.shapes import FieldLayer, Shape, register


@register
class SqueezeExcitation(FieldLayer):
    """The SENET layer of FiBiNET (Huang, Zhang and Zhang, 2019, arXiv:1905.09433), which weighs whole fields.

        a = relu(W_2 relu(W_1 z)),  where z_i is the mean of v_i
        y_i = a_i v_i

    `(B, F, K)` gives `(B, F, K)`. The middle has `F / reduction` units.

    Args:
        reduction: By what factor the squeeze narrows the fields.

    Example:
        >>> tuple(SqueezeExcitation()(ops.ones((2, 3, 4))).shape)
        (2, 3, 4)
    """

    def __init__(self, reduction: float = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reduction = reduction

    def build(self, shape: Shape) -> None:
        middle = max(int(shape[1] // self.reduction), 1)
        self.squeeze = self.add_weight((shape[1], middle), name="squeeze")
        self.excite = self.add_weight((middle, shape[1]), name="excite")

    def call(self, v: KerasTensor) -> KerasTensor:
        middle = ops.relu(ops.matmul(ops.mean(v, axis=2), self.squeeze))
        return ops.relu(ops.matmul(middle, self.excite))[..., None] * v

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"reduction": self.reduction}
