from typing import Any

from keras import KerasTensor, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import FieldWeightedInteraction
from keras_ctr.models import families
from keras_ctr.models.base import CTRModel


class FwFM(CTRModel):
    """The field-weighted FM (Pan et al., 2018, arXiv:1806.03514), which learns how much each pair of fields matters.

        logit = w0 + Σ_i w_i + Σ_{i<j} r_ij <v_i, v_j>

    `r` starts at 1, so that a copied FM predicts as before. From random weights, with many rows and a weak L2,
    `strength_initializer="glorot_normal"` does better.

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: K, the length of each value's vector.
        strength_initializer: The Keras initializer of the pairs' strengths.
        **kwargs: As in `CTRModel`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> FwFM(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
        (2, 1)
    """

    family = families.SHALLOW
    pairs_fields = True
    default_learning_rate = 1e-2

    def __init__(
        self, encoder: FieldEncoder, embedding_dim: int = 16, strength_initializer: str = "ones", **kwargs: Any
    ) -> None:
        def logit(w: KerasTensor, v: KerasTensor) -> KerasTensor:
            return ops.sum(w, axis=1) + FieldWeightedInteraction(strength_initializer)(v)

        super().__init__(encoder, logit, embedding_dim, **kwargs)
