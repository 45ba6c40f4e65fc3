from keras import KerasTensor, ops

from keras_ctr.layers.shapes import FieldLayer, Shape, register


@register
class FieldWeightedInteraction(FieldLayer):
    """The pair term of FwFM (Pan et al., 2018, arXiv:1806.03514): `Σ_{i<j} r_ij <v_i, v_j>`.

    `(B, F, K)` gives `(B, 1)`. `r` is the upper triangle of `strengths`; it starts at 1, which is an FM.
    """

    def build(self, shape: Shape) -> None:
        self.strengths = self.add_weight((shape[1], shape[1]), "ones", name="strengths")

    def call(self, v: KerasTensor) -> KerasTensor:
        partners = ops.einsum("ij,bjk->bik", ops.triu(self.strengths, k=1), v)
        return ops.sum(v * partners, axis=(1, 2))[:, None]
