from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import FieldAttention, mlp, to_logit
from keras_ctr.models.base import CTRModel


class AutoInt(CTRModel):
    """Self-attention over the fields (Song et al., 2019, arXiv:1810.11921).

        logit = uᵀ Attention(… Attention(v)) + MLP(v_1, …, v_F)

    That is the paper's AutoInt+; with `hidden_units=()` the MLP is left out.

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: K, the length of each value's vector.
        hidden_units: The width of each hidden layer.
        activation: Any Keras activation, "prelu" or "dice".
        dropout: The dropout rate after each hidden layer.
        batch_norm: Whether each hidden layer has batch normalization.
        attention_layers: The number of attention layers.
        heads: The number of heads.
        head_dim: The length of each head's vectors.
        **kwargs: As in `CTRModel`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> AutoInt(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
        (2, 1)
    """

    pairs_fields = True
    use_xla = False  # its many small matrix products are slower there

    def __init__(
        self,
        encoder: FieldEncoder,
        embedding_dim: int = 16,
        hidden_units: Sequence[int] = (256, 128),
        activation: Any = "silu",
        dropout: float = 0.0,
        batch_norm: bool = False,
        attention_layers: int = 2,
        heads: int = 2,
        head_dim: int = 16,
        **kwargs: Any,
    ) -> None:
        def logit(w: KerasTensor, v: KerasTensor) -> KerasTensor:
            x = v
            for _ in range(attention_layers):
                x = FieldAttention(heads, head_dim)(x)
            attended = to_logit(keras.layers.Flatten()(x))
            if not hidden_units:
                return attended
            return attended + to_logit(mlp(v, hidden_units, activation, dropout, batch_norm))

        super().__init__(encoder, logit, embedding_dim, field_bias=False, **kwargs)
