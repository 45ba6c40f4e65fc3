from collections.abc import Sequence
from typing import Any

from keras import KerasTensor, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import BilinearInteraction, SqueezeExcitation, mlp, to_logit
from keras_ctr.models import families
from keras_ctr.models.base import CTRModel


class FiBiNET(CTRModel):
    """Bilinear pairs of plain and of reweighted fields (Huang, Zhang and Zhang, 2019, arXiv:1905.09433).

        logit = w0 + Σ_i w_i + MLP(Bilinear(v), Bilinear(SENET(v)))

    The MLP reads F(F - 1)K numbers, which is slow with many fields. `bilinear` is `BilinearInteraction`'s `per`.
    An MLP on products soon overfits a table that is copied from an FM, so `embedding_dropout` is 0.4 by default.

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: K, the length of each value's vector.
        hidden_units: The width of each hidden layer.
        activation: Any Keras activation, "prelu" or "dice".
        dropout: The dropout rate after each hidden layer.
        batch_norm: Whether each hidden layer has batch normalization.
        bilinear: Whether there is one matrix for "all" pairs, for each "field" or for each "pair".
        reduction: By what factor the squeeze narrows the fields.
        **kwargs: As in `CTRModel`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> FiBiNET(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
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
        bilinear: str = "all",
        reduction: float = 3,
        **kwargs: Any,
    ) -> None:
        def logit(w: KerasTensor, v: KerasTensor) -> KerasTensor:
            pairs = [BilinearInteraction(bilinear)(x) for x in (v, SqueezeExcitation(reduction)(v))]
            deep = mlp(ops.concatenate(pairs, axis=1), hidden_units, activation, dropout, batch_norm)
            return ops.sum(w, axis=1) + to_logit(deep)

        super().__init__(encoder, logit, embedding_dim, **kwargs)
