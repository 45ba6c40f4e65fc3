import keras
from keras import KerasTensor, ops

from keras_ctr.layers.shapes import register


@register
class Dense(keras.layers.Dense):
    """Keras's linear layer for an input of width 0, which leaves only its bias. It has that name in weight files."""

    def call(self, inputs: KerasTensor) -> KerasTensor:
        zeros = ops.zeros((ops.shape(inputs)[0], self.units), self.compute_dtype)
        return zeros + self.bias if self.use_bias else zeros


def dense(x: KerasTensor, units: int, use_bias: bool) -> KerasTensor:
    """Adds a linear layer. Some CPU kernels abort on a product of empty tensors, so none is made."""
    layer = keras.layers.Dense if x.shape[-1] else Dense
    return layer(units, use_bias=use_bias)(x)
