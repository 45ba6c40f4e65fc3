from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import CrossNetwork, mlp, to_logit
from keras_ctr.models.base import CTRModel


class DCNv2(CTRModel):
    """The deep and cross network, version 2 (Wang et al., 2021, arXiv:2008.13535), on `x = (v_1, …, v_F)`.

        logit = uᵀ [Cross(x), MLP(x)]      or, if `stacked`,      logit = uᵀ MLP(Cross(x))

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: K, the length of each value's vector.
        hidden_units: The width of each hidden layer.
        activation: Any Keras activation, "prelu" or "dice".
        dropout: The dropout rate after each hidden layer.
        batch_norm: Whether each hidden layer has batch normalization.
        cross_layers: The number of cross layers.
        stacked: Whether the MLP reads the cross network's output, and not its input.
        **kwargs: As in `CTRModel`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> DCNv2(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
        (2, 1)
    """

    def __init__(
        self,
        encoder: FieldEncoder,
        embedding_dim: int = 16,
        hidden_units: Sequence[int] = (256, 128),
        activation: Any = "silu",
        dropout: float = 0.0,
        batch_norm: bool = False,
        cross_layers: int = 3,
        stacked: bool = False,
        **kwargs: Any,
    ) -> None:
        def logit(w: KerasTensor, v: KerasTensor) -> KerasTensor:
            x = keras.layers.Flatten()(v)
            crossed = CrossNetwork(cross_layers)(x)
            deep = mlp(crossed if stacked else x, hidden_units, activation, dropout, batch_norm)
            return to_logit(deep if stacked else ops.concatenate([crossed, deep], axis=1))

        super().__init__(encoder, logit, embedding_dim, field_bias=False, **kwargs)
