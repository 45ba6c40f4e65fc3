from collections.abc import Sequence
from typing import Any

from keras import KerasTensor

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import mlp
from keras_ctr.models.multi_task import MultiTaskModel
from keras_ctr.tasks.funnel import Funnel
from keras_ctr.tasks.multi import Tasks


class ESMM(MultiTaskModel):
    """The entire-space multi-task model (Ma et al., 2018, arXiv:1804.07931), for a click and the purchase after it.

        p(buy) = p(click) · p(buy | click)

    Each factor has its own network on the shared vectors. The losses are on `p(click)` and `p(buy)`, over all
    impressions, so the conversion rate is learned without keeping only the clicked rows. It is the third output.

    Args:
        encoder: A fitted `FieldEncoder`.
        tasks: The names of the two labels, the earlier step first.
        embedding_dim: K, the length of each value's vector.
        hidden_units: The width of each layer, in both networks.
        activation: Any Keras activation, "prelu" or "dice".
        dropout: The dropout rate after each hidden layer.
        batch_norm: Whether each hidden layer has batch normalization.
        **kwargs: As in `MultiTaskModel`, such as `task_weights`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> sorted(ESMM(FieldEncoder().fit(X), ["click", "buy"]).predict(X))
        ['buy', 'buy_given_click', 'click']
    """

    task_class = Funnel

    def __init__(
        self,
        encoder: FieldEncoder,
        tasks: Tasks,
        embedding_dim: int = 16,
        hidden_units: Sequence[int] = (128, 64),
        activation: Any = "silu",
        dropout: float = 0.0,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        def towers(x: KerasTensor, count: int) -> list[KerasTensor]:
            return [mlp(x, hidden_units, activation, dropout, batch_norm) for _ in range(count)]

        super().__init__(encoder, towers, embedding_dim, tasks, **kwargs)
