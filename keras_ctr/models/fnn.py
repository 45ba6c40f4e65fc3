from collections.abc import Sequence
from typing import Any

from keras import KerasTensor

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import BiasedFieldConcat, mlp, to_logit
from keras_ctr.models import families
from keras_ctr.models.base import CTRModel


class FNN(CTRModel):
    """A network on an FM's embeddings (Zhang, Du and Wang, 2016, arXiv:1601.02376).

        logit = MLP(w0, w_1, v_1, …, w_F, v_F)

    Start it from a trained FM with `kc.callbacks.FMWeightTransfer`. The defaults are the paper's form. With
    `field_bias=False` and `activation="relu"` it is the common plain form, which reads only the vectors. That
    form soon overfits a copied table, so its `embedding_dropout` is 0.4 by default.

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: K, the length of each value's vector.
        hidden_units: The width of each hidden layer.
        activation: Any Keras activation, "prelu" or "dice".
        field_bias: Whether the network also reads `w0` and each value's weight.
        dropout: The dropout rate after each hidden layer.
        batch_norm: Whether each hidden layer has batch normalization.
        **kwargs: As in `CTRModel`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> FNN(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
        (2, 1)
    """

    family = families.FNN
    multiplies_vectors = False

    def __init__(
        self,
        encoder: FieldEncoder,
        embedding_dim: int = 16,
        hidden_units: Sequence[int] = (200, 300, 100),
        activation: Any = "tanh",
        field_bias: bool = True,
        dropout: float = 0.0,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        def logit(w: KerasTensor, v: KerasTensor) -> KerasTensor:
            z = BiasedFieldConcat()([w, v]) if field_bias else v
            return to_logit(mlp(z, hidden_units, activation, dropout, batch_norm))

        self.default_embedding_dropout = 0.0 if field_bias else families.STRONG_DROPOUT
        super().__init__(encoder, logit, embedding_dim, field_bias=field_bias, **kwargs)
