import keras
from keras import KerasTensor

from keras_ctr.layers.head import Head
from keras_ctr.layers.shapes import register


@register
class ClickProbability(Head):
    """The head of a click model: `sigmoid(slope · (logit + bias) + shift)`, from `(B, 1)` to `(B, 1)`.

    `slope` and `shift` hold the calibration. Training leaves them out, so it goes on fitting the rows as given.
    """

    def call(self, network_output: KerasTensor, training: bool = False) -> KerasTensor:
        return keras.activations.sigmoid(self.logit(network_output, calibrated=not training))
