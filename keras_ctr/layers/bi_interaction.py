from keras import KerasTensor, ops

from keras_ctr.layers.shapes import FieldLayer, register


@register
class BiInteraction(FieldLayer):
    """The pooling of NFM (He and Chua, 2017, arXiv:1708.05027): `Σ_{i<j} v_i ⊙ v_j`.

    `(B, F, K)` gives `(B, K)`.

    Example:
        >>> tuple(BiInteraction()(ops.ones((2, 3, 4))).shape)
        (2, 4)
    """

    def call(self, v: KerasTensor) -> KerasTensor:
        return 0.5 * (ops.square(ops.sum(v, axis=1)) - ops.sum(ops.square(v), axis=1))
