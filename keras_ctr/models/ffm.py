from typing import Any

from keras import KerasTensor, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import FieldAwareInteraction
from keras_ctr.models import families
from keras_ctr.models.base import CTRModel


class FFM(CTRModel):
    """The field-aware FM (Juan, Zhuang, Chin and Lin, 2016): a value has one vector `v_ij` for each field j.

        logit = w0 + Σ_i w_i + Σ_{i<j} <v_ij, v_ji>

    Its table is F times as wide as an FM's. The transfer starts each of a value's vectors as the FM's.

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: K, the length of each value's vector.
        **kwargs: As in `CTRModel`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> FFM(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
        (2, 1)
    """

    family = families.SHALLOW
    pairs_fields = True
    default_learning_rate = 1e-2

    def __init__(self, encoder: FieldEncoder, embedding_dim: int = 16, **kwargs: Any) -> None:
        def logit(w: KerasTensor, v: KerasTensor) -> KerasTensor:
            return ops.sum(w, axis=1) + FieldAwareInteraction()(v)

        super().__init__(encoder, logit, embedding_dim, field_aware=True, **kwargs)
