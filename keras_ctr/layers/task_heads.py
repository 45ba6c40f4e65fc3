from collections.abc import Mapping

import keras
from keras import KerasTensor, ops

from keras_ctr.layers.shapes import Shape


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
