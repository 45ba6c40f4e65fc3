from collections.abc import Sequence
from typing import Any

from keras import KerasTensor, ops

from keras_ctr import fields
from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import TargetAttention, mlp, to_logit
from keras_ctr.models.base import CTRModel


class DIN(CTRModel):
    """The deep interest network (Zhou et al., 2018, arXiv:1706.06978).

        logit = MLP(v_1, …, v_F),  where a history's vector is  Σ_l a(e_l, c) e_l

    Each `Sequence` field is pooled by `TargetAttention`, for the candidate `c` in the field whose rows it shares.
    As in the paper, that is a sum, whatever the field's `pooling`.
    With no such field, this is `DNN` with Dice.

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: K, the length of each value's vector.
        hidden_units: The width of each hidden layer.
        activation: Any Keras activation, "prelu" or "dice".
        dropout: The dropout rate after each hidden layer.
        batch_norm: Whether each hidden layer has batch normalization.
        attention_units: The width of the attention network.
        **kwargs: As in `CTRModel`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> model = DIN(FieldEncoder().fit(X), embedding_dim=4)
        >>> tuple(model(model.encoder.transform(X)).shape)
        (2, 1)
    """

    multiplies_vectors = False

    def __init__(
        self,
        encoder: FieldEncoder,
        embedding_dim: int = 16,
        hidden_units: Sequence[int] = (256, 128),
        activation: Any = "dice",
        dropout: float = 0.0,
        batch_norm: bool = False,
        attention_units: int = 36,
        **kwargs: Any,
    ) -> None:
        def logit(w: KerasTensor, v: KerasTensor, histories: Sequence[Any]) -> KerasTensor:
            vectors = ops.unstack(v, axis=1)
            sequences = [field for field in encoder.fields_ if isinstance(field, fields.Sequence)]
            for field, (history, weights) in zip(sequences, histories, strict=True):
                candidate = vectors[encoder.index(field.shares)]
                attention = TargetAttention(attention_units, undo_mean=field.pooling == "mean")
                vectors[encoder.index(field.name)] = attention([candidate, history, weights])
            return to_logit(mlp(ops.stack(vectors, axis=1), hidden_units, activation, dropout, batch_norm))

        super().__init__(encoder, logit, embedding_dim, field_bias=False, return_histories=True, **kwargs)
