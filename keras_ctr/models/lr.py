from typing import Any

from keras import KerasTensor, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.models import families
from keras_ctr.models.base import CTRModel


class LR(CTRModel):
    """Logistic regression, the baseline with no interactions (McMahan et al., 2013, use it for ad clicks).

        logit = w0 + Σ_i w_i

    It has no vectors: `embedding_dim` is there so that all models can be made alike.

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: Not used.
        **kwargs: As in `CTRModel`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> LR(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
        (2, 1)
    """

    family = families.LINEAR
    default_learning_rate = 1e-2

    def __init__(self, encoder: FieldEncoder, embedding_dim: int = 16, **kwargs: Any) -> None:
        def logit(w: KerasTensor, v: KerasTensor) -> KerasTensor:
            return ops.sum(w, axis=1)

        super().__init__(encoder, logit, 0, **kwargs)
