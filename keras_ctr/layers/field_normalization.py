import keras
from keras import KerasTensor, ops

from keras_ctr.layers.shapes import Shape, register


@register
class FieldNormalization(keras.layers.Layer):
    """Layer normalization of each vector on the last axis, with a gain and a bias for each number of an example."""

    def build(self, shape: Shape) -> None:
        self.gain = self.add_weight(shape[1:], "ones", name="gain")
        self.bias = self.add_weight(shape[1:], "zeros", name="bias")

    def call(self, x: KerasTensor) -> KerasTensor:
        centred = x - ops.mean(x, axis=-1, keepdims=True)
        variance = ops.mean(ops.square(centred), axis=-1, keepdims=True)
        return centred * ops.rsqrt(variance + 1e-5) * self.gain + self.bias
