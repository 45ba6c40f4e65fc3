from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor

from keras_ctr.layers.batch_normalization import BatchNormalization
from keras_ctr.layers.dense import dense
from keras_ctr.layers.dice import Dice
from keras_ctr.layers.dropout import Dropout


def activation_layer(activation: Any) -> keras.Layer:
    if isinstance(activation, keras.Layer):  # each hidden layer needs its own
        return type(activation).from_config(activation.get_config() | {"name": None})
    learned = {"prelu": keras.layers.PReLU, "dice": Dice}.get(str(activation).lower())
    return learned() if learned else keras.layers.Activation(activation)


def mlp(
    x: KerasTensor,
    hidden_units: Sequence[int],
    activation: Any = "relu",
    dropout: float = 0.0,
    batch_norm: bool = False,
) -> KerasTensor:
    """Flattens the symbolic tensor `x` and adds hidden layers: dense, batch normalization, activation, dropout.

    `activation` is any Keras activation, "prelu" or "dice".

    Args:
        x: A symbolic tensor, such as the fields' vectors.
        hidden_units: The width of each hidden layer.
        activation: Of each.
        dropout: The dropout rate after each.
        batch_norm: Whether each has batch normalization.
    """
    if len(x.shape) > 2:
        x = keras.layers.Flatten()(x)
    for units in hidden_units:
        x = regularized(dense(x, units, use_bias=not batch_norm), batch_norm=batch_norm)
        x = regularized(activation_layer(activation)(x), dropout)
    return x


def regularized(x: KerasTensor, dropout: float = 0.0, batch_norm: bool = False) -> KerasTensor:
    if batch_norm:
        x = BatchNormalization(momentum=0.9, epsilon=1e-5)(x)
    return Dropout(dropout)(x) if dropout else x


def to_logit(x: KerasTensor) -> KerasTensor:
    """A linear map from `(B, n)` to `(B, 1)`. The bias is the model's."""
    return dense(x, 1, use_bias=False)
