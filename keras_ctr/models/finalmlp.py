from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import BilinearFusion, FeatureGate, mlp
from keras_ctr.models.base import CTRModel


class FinalMLP(CTRModel):
    """Two gated MLPs, fused bilinearly (Mao et al., 2023, arXiv:2304.00902), on `x = (v_1, …, v_F)`.

        logit = Fusion(MLP_1(Gate_1 ⊙ x), MLP_2(Gate_2 ⊙ x))

    `contexts` names the columns that each gate reads, such as the user's for one and the item's for the other. A
    gate with none is the same for every row. `second_units` and `second_dropout` shape the second MLP.

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: K, the length of each value's vector.
        hidden_units: The width of each hidden layer.
        activation: Any Keras activation, "prelu" or "dice".
        dropout: The dropout rate after each hidden layer.
        batch_norm: Whether each hidden layer has batch normalization.
        second_units: The widths of the second MLP.
        second_dropout: The dropout rate of the second MLP.
        contexts: For each of the two gates, the columns that it reads.
        gate_units: The width of each gate's hidden layer.
        heads: Into how many parts the fusion cuts its inputs.
        **kwargs: As in `CTRModel`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> FinalMLP(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
        (2, 1)
    """

    def __init__(
        self,
        encoder: FieldEncoder,
        embedding_dim: int = 16,
        hidden_units: Sequence[int] = (256, 128),
        activation: Any = "silu",
        dropout: float = 0.0,
        batch_norm: bool = False,
        second_units: Sequence[int] = (128,),
        second_dropout: float = 0.0,
        contexts: Sequence[Sequence[Any]] = ((), ()),
        gate_units: int = 64,
        heads: int = 8,
        **kwargs: Any,
    ) -> None:
        def context(v: KerasTensor, columns: Sequence[Any]) -> KerasTensor:
            if not columns:
                return ops.ones_like(v[:, 0, :1])
            return ops.concatenate([v[:, encoder.index(column)] for column in columns], axis=1)

        def logit(w: KerasTensor, v: KerasTensor) -> KerasTensor:
            x = keras.layers.Flatten()(v)
            first, second = (FeatureGate(gate_units)([x, context(v, columns)]) for columns in contexts)
            first = mlp(first, hidden_units, activation, dropout, batch_norm)
            second = mlp(second, second_units, activation, second_dropout, batch_norm)
            return BilinearFusion(heads)([first, second])

        super().__init__(encoder, logit, embedding_dim, field_bias=False, **kwargs)
