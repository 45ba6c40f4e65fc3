from collections.abc import Sequence

import keras
from keras import KerasTensor, ops

from keras_ctr.backend import tensors
from keras_ctr.layers.shapes import Shape, register


@register
class BiasedFieldConcat(keras.layers.Layer):
    """The input of FNN's network (Zhang, Du and Wang, 2016): `z = (w0, w_1, v_1, …, w_F, v_F)`.

    `[w, v]` of shapes `(B, F, 1)` and `(B, F, K)` gives `(B, 1 + F(K + 1))`. The layer owns `w0`.

    Example:
        >>> z = BiasedFieldConcat()([ops.array([[[1.0], [4.0]]]), ops.array([[[2.0], [5.0]]])])
        >>> ops.convert_to_numpy(z).tolist()
        [[0.0, 1.0, 2.0, 4.0, 5.0]]
    """

    def build(self, shapes: Sequence[Shape]) -> None:
        fits = len(shapes) == 2 and all(len(shape) == 3 for shape in shapes) and [*shapes[0][1:]] == [shapes[1][1], 1]
        if not fits:
            raise ValueError(f"Expected [w, v] of shapes (B, F, 1) and (B, F, K). Received: {shapes}")
        self.w0 = self.add_weight((1,), "zeros", name="w0")

    def call(self, inputs: Sequence[KerasTensor]) -> KerasTensor:
        w, v = inputs
        fields = ops.reshape(tensors.side_by_side(w, v), (-1, v.shape[1] * (v.shape[2] + 1)))
        return ops.concatenate([ops.broadcast_to(self.w0, (ops.shape(fields)[0], 1)), fields], axis=1)
