from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import MaskBlock, mlp, to_logit
from keras_ctr.layers.field_normalization import FieldNormalization
from keras_ctr.layers.mlp import regularized
from keras_ctr.models import families
from keras_ctr.models.base import CTRModel


class MaskNet(CTRModel):
    """Hidden layers under masks that each example computes (Wang, She and Zhang, 2021, arXiv:2102.07619).

    With `e = (v_1, …, v_F)` and `x = (LayerNorm(v_1), …, LayerNorm(v_F))`:

        serial:    logit = uᵀ Block(e, … Block(e, x)),  with one block for each of `hidden_units`
        parallel:  logit = MLP(Block_1(e, x), …, Block_n(e, x)),  for n = `parallel_blocks` of `block_units` each

    Without `normalize_vectors`, `x = e`. `ratio` is `MaskBlock`'s.

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: K, the length of each value's vector.
        hidden_units: The width of each hidden layer.
        dropout: The dropout rate after each hidden layer.
        ratio: The width of a mask's hidden layer, as a multiple of its input's.
        parallel_blocks: The number of blocks side by side; 0 puts them in series.
        block_units: The width of each parallel block.
        normalize_vectors: Whether each field's vector gets layer normalization.
        **kwargs: As in `CTRModel`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> MaskNet(FieldEncoder().fit(X), embedding_dim=4).predict(X).shape
        (2, 1)
    """

    family = families.MAGNIFYING
    multiplies_vectors = False  # its blocks normalize the products, so their size does not matter

    def __init__(
        self,
        encoder: FieldEncoder,
        embedding_dim: int = 16,
        hidden_units: Sequence[int] = (256, 128),
        dropout: float = 0.0,
        ratio: float = 1.0,
        parallel_blocks: int = 0,
        block_units: int = 64,
        normalize_vectors: bool = True,
        **kwargs: Any,
    ) -> None:
        def logit(w: KerasTensor, v: KerasTensor) -> KerasTensor:
            e = keras.layers.Flatten()(v)
            x = keras.layers.Flatten()(FieldNormalization()(v)) if normalize_vectors else e
            if parallel_blocks:
                blocks = [regularized(MaskBlock(block_units, ratio)([e, x]), dropout) for _ in range(parallel_blocks)]
                return to_logit(mlp(ops.concatenate(blocks, axis=1), hidden_units, dropout=dropout))
            for units in hidden_units:
                x = regularized(MaskBlock(units, ratio)([e, x]), dropout)
            return to_logit(x)

        super().__init__(encoder, logit, embedding_dim, field_bias=False, **kwargs)
