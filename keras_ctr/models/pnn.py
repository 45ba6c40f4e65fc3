from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import InnerProducts, mlp, to_logit
from keras_ctr.models import families
from keras_ctr.models.base import CTRModel


class PNN(CTRModel):
    """The product-based network, with inner products (Qu et al., 2016, arXiv:1611.00144).

        logit = MLP(v_1, …, v_F, <v_1, v_2>, …, <v_{F-1}, v_F>)

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: K, the length of each value's vector.
        hidden_units: The width of each hidden layer.
        activation: Any Keras activation, "prelu" or "dice".
        dropout: The dropout rate after each hidden layer.
        batch_norm: Whether each hidden layer has batch normalization.
        **kwargs: As in `CTRModel`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> PNN(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
        (2, 1)
    """

    family = families.MAGNIFYING
    pairs_fields = True

    def __init__(
        self,
        encoder: FieldEncoder,
        embedding_dim: int = 16,
        hidden_units: Sequence[int] = (256, 128),
        activation: Any = "silu",
        dropout: float = 0.0,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        def logit(w: KerasTensor, v: KerasTensor) -> KerasTensor:
            x = ops.concatenate([keras.layers.Flatten()(v), InnerProducts()(v)], axis=1)
            return to_logit(mlp(x, hidden_units, activation, dropout, batch_norm))

        super().__init__(encoder, logit, embedding_dim, field_bias=False, **kwargs)
