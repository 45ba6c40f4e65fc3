from typing import Any

from keras import KerasTensor, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import FMInteraction
from keras_ctr.models import families
from keras_ctr.models.base import CTRModel


class FM(CTRModel):
    """The factorization machine (Rendle, 2010).

        logit = w0 + Σ_i w_i + Σ_{i<j} <v_i, v_j>

    Its loss first rests at the level of logistic regression, and falls again when the pairs start to help: give
    early stopping a patience of several epochs. Unless you give an L2, rare values are shrunken by how little
    the labels differ between them, so that a network that starts from the FM does not inherit memorised labels.

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: K, the length of each value's vector.
        **kwargs: As in `CTRModel`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> FM(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
        (2, 1)
    """

    family = families.FM
    shrinks_rare_rows = True
    default_learning_rate = 1e-2

    def __init__(self, encoder: FieldEncoder, embedding_dim: int = 16, **kwargs: Any) -> None:
        def logit(w: KerasTensor, v: KerasTensor) -> KerasTensor:
            return ops.sum(w, axis=1) + FMInteraction()(v)

        super().__init__(encoder, logit, embedding_dim, **kwargs)
