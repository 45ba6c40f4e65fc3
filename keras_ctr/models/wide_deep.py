from collections.abc import Sequence
from typing import Any

from keras import KerasTensor, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import mlp, to_logit
from keras_ctr.models.base import CTRModel


class WideDeep(CTRModel):
    """Logistic regression beside a network (Cheng et al., 2016, arXiv:1606.07792).

        logit = w0 + Σ_i w_i + MLP(v_1, …, v_F)

    The paper's crossed features are columns like any other: add them to the table.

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
        >>> WideDeep(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
        (2, 1)
    """

    multiplies_vectors = False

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
            return ops.sum(w, axis=1) + to_logit(mlp(v, hidden_units, activation, dropout, batch_norm))

        super().__init__(encoder, logit, embedding_dim, **kwargs)
