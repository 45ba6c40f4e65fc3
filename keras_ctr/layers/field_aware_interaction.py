from keras import KerasTensor, ops

from keras_ctr.layers.shapes import FieldLayer, Shape, register


@register
class FieldAwareInteraction(FieldLayer):
    """The pair term of FFM (Juan et al., 2016): `Σ_{i<j} <v_ij, v_ji>`, where `v_ij` is field i's vector for field j.

    `(B, F, F·K)`, which holds each field's F vectors side by side, gives `(B, 1)`.

    Example:
        >>> tuple(FieldAwareInteraction()(ops.ones((2, 3, 12))).shape)
        (2, 1)
    """

    def build(self, shape: Shape) -> None:
        if shape[2] % shape[1]:
            raise ValueError(f"Expected one vector for each pair of fields, (B, F, F·K). Received: {shape}")

    def call(self, v: KerasTensor) -> KerasTensor:
        fields = v.shape[1]
        v = ops.reshape(v, (-1, fields, fields, v.shape[2] // fields))
        products = ops.sum(v * ops.swapaxes(v, 1, 2), axis=3)
        return ops.sum(ops.triu(ops.ones((fields, fields), v.dtype), k=1) * products, axis=(1, 2))[:, None]
