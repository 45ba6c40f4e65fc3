from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import FieldWeightedInteraction, to_logit
from keras_ctr.models.base import CTRModel


class FwFM(CTRModel):
    """The field-weighted FM (Pan et al., 2018, arXiv:1806.03514), which learns how much each pair of fields matters.

        logit = w0 + Σ_i w_i + Σ_{i<j} r_ij <v_i, v_j>

    With `linear_vectors`, it is the paper's form whose linear term reads the vectors: `w_i = <u_i, v_i>`, for one
    `u_i` a field. Other arguments are those of `CTRModel`.
    """

    default_learning_rate = 1e-2

    def __init__(
        self, encoder: FieldEncoder, embedding_dim: int = 16, linear_vectors: bool = False, **kwargs: Any
    ) -> None:
        def logit(w: KerasTensor, v: KerasTensor) -> KerasTensor:
            linear = to_logit(keras.layers.Flatten()(v)) if linear_vectors else ops.sum(w, axis=1)
            return linear + FieldWeightedInteraction()(v)

        super().__init__(encoder, logit, embedding_dim, field_bias=not linear_vectors, **kwargs)
