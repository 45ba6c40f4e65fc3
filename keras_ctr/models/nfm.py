from collections.abc import Sequence
from typing import Any

from keras import KerasTensor, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import BiInteraction, mlp, to_logit
from keras_ctr.layers.mlp import regularized
from keras_ctr.models import families
from keras_ctr.models.base import CTRModel


class NFM(CTRModel):
    """The neural FM (He and Chua, 2017, arXiv:1708.05027).

        logit = w0 + Σ_i w_i + MLP(Σ_{i<j} v_i ⊙ v_j)

    As in the paper, `batch_norm` also applies to the pooled pairs.
    An MLP on products soon overfits a table that is copied from an FM, so `embedding_dropout` is 0.4 by default.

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
        >>> NFM(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
        (2, 1)
    """

    family = families.MAGNIFYING
    pairs_fields = True
    default_embedding_dropout = families.STRONG_DROPOUT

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
            pooled = regularized(BiInteraction()(v), batch_norm=batch_norm)
            return ops.sum(w, axis=1) + to_logit(mlp(pooled, hidden_units, activation, dropout, batch_norm))

        super().__init__(encoder, logit, embedding_dim, **kwargs)
