from collections.abc import Sequence
from typing import Any

from keras import KerasTensor, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import HistoryAttention, HistoryTransformer, mlp, to_logit
from keras_ctr.models.base import CTRModel
from keras_ctr.models.histories import SideFields, histories_of


class BST(CTRModel):
    """The behaviour sequence transformer (Chen et al., 2019, arXiv:1905.06874).

        logit = MLP(v_1, …, v_F, c'),  where  c', e' = transformer(c, e)  and a history's vector is  Σ_l a_l e'_l

    The steps `e` of each `Sequence` field and its candidate `c` attend to each other in a `HistoryTransformer`.
    With no such field, this is `DNN`. It departs from the paper in four ways:

    - A step's position is its number of steps before the candidate, since a `Sequence` has no times. The position's
      vector is added to the step's. The paper concatenates a vector of the time between the two.
    - Each part of a block normalizes its input, has no dropout, and starts at zero, so the model starts from an FM's
      vectors as they are. The paper has dropout, and layer normalization after each sum.
    - `HistoryAttention` pools the steps' outputs, since histories differ in length. The paper concatenates them.
    - The default sizes are smaller than the paper's eight heads and hidden units (1024, 512, 256).

    Args:
        encoder: A fitted `FieldEncoder`.
        embedding_dim: K, the length of each value's vector.
        hidden_units: The width of each hidden layer.
        activation: Any Keras activation, "prelu" or "dice".
        dropout: The dropout rate after each hidden layer.
        batch_norm: Whether each hidden layer has batch normalization.
        blocks: The number of transformer blocks.
        heads: The number of heads in each.
        head_dim: The length of each head's vectors.
        side_fields: As in `DIN`.
        **kwargs: As in `CTRModel`.

    Example:
        >>> from keras_ctr import fields
        >>> X = {"item": [3, 7], "seen": [[7], [5, 3]]}
        >>> BST(FieldEncoder({"seen": fields.Sequence("item")}).fit(X), embedding_dim=4).predict(X).shape
        (2, 1)
    """

    multiplies_vectors = False

    def __init__(
        self,
        encoder: FieldEncoder,
        embedding_dim: int = 16,
        hidden_units: Sequence[int] = (256, 128),
        activation: Any = "leaky_relu",
        dropout: float = 0.0,
        batch_norm: bool = False,
        blocks: int = 1,
        heads: int = 2,
        head_dim: int = 8,
        side_fields: SideFields | None = None,
        **kwargs: Any,
    ) -> None:
        def logit(w: KerasTensor, v: KerasTensor, looked_up: Sequence[Any]) -> KerasTensor:
            vectors, candidates = ops.unstack(v, axis=1), []
            for history in histories_of(encoder, vectors, looked_up, side_fields):
                candidate, steps = history.candidate, history.steps
                for _ in range(blocks):
                    block = HistoryTransformer(history.field.max_length, heads, head_dim)
                    candidate, steps = block([candidate, steps, history.weights])
                history.replace_in(vectors, HistoryAttention()([candidate, steps, history.weights]))
                candidates.append(candidate)
            x = ops.concatenate([*vectors, *candidates], axis=1)
            return to_logit(mlp(x, hidden_units, activation, dropout, batch_norm))

        super().__init__(encoder, logit, embedding_dim, field_bias=False, return_histories=True, **kwargs)
