from keras import KerasTensor, ops

from keras_ctr.layers.head import Head
from keras_ctr.layers.shapes import Shape, register


@register
class Amount(Head):
    """The head of a regression: `slope · (centre + deviation / 2 · (logit + bias)) + shift`, from `(B, 1)` to `(B, 1)`.

    `centre` and `deviation` are the mean and the standard deviation of the targets. On that scale, squared error has
    the gradients that log loss has at a click rate of one half, so rates of learning and L2 carry over. If no target
    was `negative`, no prediction is. Training leaves that out, and the calibration in `slope` and `shift` too.
    """

    def build(self, shape: Shape) -> None:
        super().build(shape)
        self.centre = self.add_weight((), "zeros", trainable=False, name="centre")
        self.deviation = self.add_weight((), "ones", trainable=False, name="deviation")
        self.negative = self.add_weight((), "ones", trainable=False, name="negative")

    def logit(self, network_output: KerasTensor, calibrated: bool) -> KerasTensor:
        """The link is the identity, so this is the prediction itself."""
        amount = self.centre + self.deviation / 2 * (ops.cast(network_output, "float32") + self.bias)
        if not calibrated:
            return amount
        amount = self.slope * amount + self.shift
        return ops.maximum(amount, self.negative * ops.minimum(amount, 0.0))

    def call(self, network_output: KerasTensor, training: bool = False) -> KerasTensor:
        return self.logit(network_output, calibrated=not training)
