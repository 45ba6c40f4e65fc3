import contextlib
from collections.abc import Iterator

import keras
from keras import KerasTensor

from keras_ctr.layers.shapes import Shape, register


@register
class ClickProbability(keras.layers.Layer):
    """The last layer of every model: `sigmoid(slope · (logit + bias) + shift)`, from `(B, 1)` to `(B, 1)`.

    `slope` and `shift` hold the calibration. Training leaves them out, so it goes on fitting the rows as given.
    """

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self._gives_logits = False

    @contextlib.contextmanager
    def giving_logits(self) -> Iterator[None]:
        """Within this, a call returns `logit + bias`, which keeps its precision where the sigmoid would lose it."""
        self._gives_logits = True
        try:
            yield
        finally:
            self._gives_logits = False

    def build(self, shape: Shape) -> None:
        if tuple(shape[1:]) != (1,):
            raise ValueError(f"Expected one logit a row, of shape (B, 1). Received: {shape}")
        self.bias = self.add_weight((1,), "zeros", name="bias")
        self.slope = self.add_weight((), "ones", trainable=False, name="slope")
        self.shift = self.add_weight((), "zeros", trainable=False, name="shift")

    def call(self, logit: KerasTensor, training: bool = False) -> KerasTensor:
        logit = logit + self.bias
        if self._gives_logits:
            return logit
        return keras.activations.sigmoid(logit if training else self.slope * logit + self.shift)
