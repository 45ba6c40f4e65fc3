from keras import KerasTensor, ops

from keras_ctr.layers.shapes import FieldLayer, register


@register
class FMInteraction(FieldLayer):
    """The pair term of a factorization machine (Rendle, 2010), in time linear in F.

        Σ_{i<j} <v_i, v_j> = ½ Σ_k [(Σ_i v_ik)² - Σ_i v_ik²]

    `(B, F, K)` gives `(B, 1)`.

    Example:
        >>> ops.convert_to_numpy(FMInteraction()(ops.array([[[1.0, 2.0], [3.0, 4.0]]]))).tolist()
        [[11.0]]
    """

    def call(self, v: KerasTensor) -> KerasTensor:
        squares = ops.square(ops.sum(v, axis=1)) - ops.sum(ops.square(v), axis=1)
        return 0.5 * ops.sum(squares, axis=1, keepdims=True)
