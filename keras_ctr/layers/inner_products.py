from keras import KerasTensor

from keras_ctr.layers.shapes import FieldLayer, inner_products, register


@register
class InnerProducts(FieldLayer):
    """The product layer of PNN (Qu et al., 2016, arXiv:1611.00144): `<v_i, v_j>` for each pair `i < j`.

    `(B, F, K)` gives `(B, F(F - 1) / 2)`, ordered by `i`, then `j`.

    Example:
        >>> from keras import ops
        >>> tuple(InnerProducts()(ops.ones((2, 3, 4))).shape)
        (2, 3)
    """

    def call(self, v: KerasTensor) -> KerasTensor:
        return inner_products(v, v)
