import math
from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import AttentionalInteraction
from keras_ctr.layers.mlp import regularized
from keras_ctr.models import families
from keras_ctr.models.base import CTRModel


class AFM(CTRModel):
    """The attentional FM (Xiao et al., 2017, arXiv:1708.04617).

        logit = w0 + Σ_i w_i + pᵀ Σ_{i<j} a_ij v_i ⊙ v_j

    `AttentionalInteraction` gives `a_ij`, which add up to 1. Each number of `p` starts as the number of pairs, so with
    even attention the model is an FM. From a small `p`, L2 would remove the vectors before they had any effect.

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: K, the length of each value's vector.
        attention_dim: The width of the attention network.
        dropout: The dropout rate of the pooled pairs.
        **kwargs: As in `CTRModel`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> AFM(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
        (2, 1)
    """

    family = families.SHALLOW
    pairs_fields = True
    default_learning_rate = 1e-2

    def __init__(
        self,
        encoder: FieldEncoder,
        embedding_dim: int = 16,
        attention_dim: int = 16,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        def logit(w: KerasTensor, v: KerasTensor) -> KerasTensor:
            pooled = regularized(AttentionalInteraction(attention_dim)(v), dropout)
            pairs = keras.initializers.Constant(math.comb(v.shape[1], 2))
            return ops.sum(w, axis=1) + keras.layers.Dense(1, use_bias=False, kernel_initializer=pairs)(pooled)

        super().__init__(encoder, logit, embedding_dim, **kwargs)
