"""The last layer of each task, from a network's logits to predictions."""

from collections.abc import Mapping

import keras
from keras import KerasTensor, ops

from keras_ctr.backend import tensors
from keras_ctr.layers.shapes import Shape, register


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
        logit = ops.cast(network_output, "float32") + self.bias
        return self.slope * logit + self.shift if calibrated else logit


@register
class ClickProbability(Head):
    """The head of a click model: `sigmoid(slope · (logit + bias) + shift)`, from `(B, 1)` to `(B, 1)`."""

    def call(self, network_output: KerasTensor, training: bool = False) -> KerasTensor:
        sigmoid = tensors.sigmoid_for_loss if training else keras.activations.sigmoid
        return sigmoid(self.logit(network_output, calibrated=not training))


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
        amount = self.centre + self.deviation / 2 * super().logit(network_output, calibrated=False)
        if not calibrated:
            return amount
        amount = self.slope * amount + self.shift
        return ops.maximum(amount, self.negative * ops.minimum(amount, 0.0))

    def call(self, network_output: KerasTensor, training: bool = False) -> KerasTensor:
        return self.logit(network_output, calibrated=not training)


class TaskHeads(keras.layers.Layer):
    """One head for each task: from logits `(B, T)` to a dict of predictions `(B, 1)`."""

    def __init__(self, heads: Mapping[str, keras.Layer]) -> None:
        super().__init__(dtype="float32")
        self.names, self.heads = list(heads), list(heads.values())

    def build(self, shape: Shape) -> None:
        if tuple(shape[1:]) != (len(self.heads),):
            raise ValueError(f"Expected a logit for each task, of shape (B, {len(self.heads)}). Received: {shape}")
        for head in self.heads:
            head.build((shape[0], 1))

    def logit(self, network_output: KerasTensor, calibrated: bool) -> KerasTensor:
        logits = [head.logit(network_output[:, n : n + 1], calibrated) for n, head in enumerate(self.heads)]
        return ops.concatenate(logits, axis=1)

    def call(self, network_output: KerasTensor, training: bool = False) -> dict[str, KerasTensor]:
        predictions = [head(network_output[:, n : n + 1], training=training) for n, head in enumerate(self.heads)]
        return dict(zip(self.names, predictions, strict=True))


class FunnelHeads(TaskHeads):
    """For two steps, of which the second needs the first: `p(both) = p(first) · p(second | first)`."""

    def __init__(self, heads: Mapping[str, keras.Layer], conditional: str) -> None:
        super().__init__(heads)
        self.conditional = conditional

    def call(self, network_output: KerasTensor, training: bool = False) -> dict[str, KerasTensor]:
        first, second = self.names
        own = super().call(network_output, training)
        return {first: own[first], second: own[first] * own[second], self.conditional: own[second]}
