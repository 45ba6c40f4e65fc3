from keras import KerasTensor, ops

from keras_ctr.layers.shapes import FieldLayer, no_pairs, pairs, register


@register
class InnerProducts(FieldLayer):
    """The product layer of PNN (Qu et al., 2016, arXiv:1611.00144): `<v_i, v_j>` for each pair `i < j`.

    `(B, F, K)` gives `(B, F(F - 1) / 2)`, ordered by `i`, then `j`.

    Example:
        >>> tuple(InnerProducts()(ops.ones((2, 3, 4))).shape)
        (2, 3)
    """

    def call(self, v: KerasTensor) -> KerasTensor:
        fields = v.shape[1]
        if fields == 1:
            return no_pairs(v, 0)
        first, second = pairs(fields)
        products = ops.reshape(ops.einsum("bik,bjk->bij", v, v), (-1, fields * fields))
        return ops.take(products, first * fields + second, axis=1)
