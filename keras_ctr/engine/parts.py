"""The three parts of every model: inputs → lookup → network → head → prediction."""

import dataclasses
from typing import Any

import keras

from keras_ctr.fields.forms import Inputs
from keras_ctr.layers.lookup.field_embedding import FieldEmbedding


@dataclasses.dataclass(frozen=True)
class Parts:
    """A model's layers by their roles. They are the model's own, not copies.

    Attributes:
        lookup: From encoded inputs to each field's weight and vector.
        network: From the lookup's outputs, as a flat list, to one logit an example.
        head: The task's last layer, with the bias and the calibration.
    """

    lookup: FieldEmbedding
    network: keras.Model
    head: keras.Layer

    def logit(self, looked_up: tuple[Any, ...], training: bool = False) -> keras.KerasTensor:
        return self.network(keras.tree.flatten(looked_up), training=training)

    def predict(self, inputs: Inputs) -> keras.KerasTensor:
        """The whole model, for inputs whose ids need no check."""
        return self.head(self.logit(self.lookup.look_up(inputs)), training=False)
