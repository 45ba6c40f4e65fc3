from collections.abc import Sequence
from typing import Any

from keras import KerasTensor, ops

from keras_ctr._legacy import paper_attention
from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import HistoryAttention, TargetAttention, mlp, to_logit
from keras_ctr.models.base import CTRModel
from keras_ctr.models.histories import SideFields, histories_of


class DIN(CTRModel):
    """The deep interest network (Zhou et al., 2018, arXiv:1706.06978).

        logit = MLP(v_1, …, v_F),  where a history's vector is  Σ_l a(e_l, c) e_l

    Each `Sequence` field is pooled by attention to the candidate `c`, in the field whose rows it shares.
    With no such field, this is `DNN` with Dice.

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: K, the length of each value's vector.
        hidden_units: The width of each hidden layer.
        activation: Any Keras activation, "prelu" or "dice".
        dropout: The dropout rate after each hidden layer.
        batch_norm: Whether each hidden layer has batch normalization.
        attention_units: The width of the paper's attention network, `TargetAttention`, which sums a history whatever
            the field's `pooling`. By default there is none, and `HistoryAttention` pools, which learns sooner.
        side_fields: For a history, the `Sequence` fields that have a value for each of its steps, as in
            `{"history": ["history_category"]}`. They are weighed together with it.
        **kwargs: As in `CTRModel`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> DIN(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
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
        attention_units: int | None = None,
        side_fields: SideFields | None = None,
        **kwargs: Any,
    ) -> None:
        saved = self._arguments.settings  # a file from before there was a choice has settings, but not this one
        units = saved.setdefault("attention_units", int(attention_units or (paper_attention.UNITS if saved else 0)))

        def logit(w: KerasTensor, v: KerasTensor, looked_up: Sequence[Any]) -> KerasTensor:
            vectors = ops.unstack(v, axis=1)
            for history in histories_of(encoder, vectors, looked_up, side_fields):
                undo_mean = history.field.pooling == "mean"
                pool = TargetAttention(units, undo_mean) if units else HistoryAttention()
                history.replace_in(vectors, pool([history.candidate, history.steps, history.weights]))
            return to_logit(mlp(ops.stack(vectors, axis=1), hidden_units, activation, dropout, batch_norm))

        super().__init__(encoder, logit, embedding_dim, field_bias=False, return_histories=True, **kwargs)

    def load_weights(self, filepath: Any, *args: Any, **kwargs: Any) -> None:
        """A default DIN takes the paper's attention to load weights that have it, as those of format version 1 do."""
        if not self._arguments.settings["attention_units"] and paper_attention.is_in(filepath):
            paper_attention.rebuild(self, filepath, *args, **kwargs)
        super().load_weights(filepath, *args, **kwargs)
