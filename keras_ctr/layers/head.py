import keras
from keras import KerasTensor

from keras_ctr.layers.shapes import Shape


class Head(keras.layers.Layer):
    """From a network's logit, `(B, 1)`, to a task's prediction, `(B, 1)`, always in float32.

    `slope` and `shift` hold the calibration. Training leaves them out, so it goes on fitting the rows as given.
    """

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})

    def build(self, shape: Shape) -> None:
        if tuple(shape[1:]) != (1,):
            raise ValueError(f"Expected one logit a row, of shape (B, 1). Received: {shape}")
        self.bias = self.add_weight((1,), "zeros", name="bias")
        self.slope = self.add_weight((), "ones", trainable=False, name="slope")
        self.shift = self.add_weight((), "zeros", trainable=False, name="shift")

    def logit(self, network_output: KerasTensor, calibrated: bool) -> KerasTensor:
        """What goes into the link. It keeps its precision where a probability would lose it."""
        logit = keras.ops.cast(network_output, "float32") + self.bias
        return self.slope * logit + self.shift if calibrated else logit
