from collections.abc import Sequence
from typing import Any

from keras import KerasTensor

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import mlp
from keras_ctr.models.multi_task import MultiTaskModel
from keras_ctr.tasks.multi import Tasks


class SharedBottom(MultiTaskModel):
    """One network that all tasks share, and a tower for each (Caruana, 1997).

        logit_t = tower_t(MLP(v_1, …, v_F))

    Args:
        encoder: A fitted `FieldEncoder`.
        tasks: "binary", "rate" or "regression" for each label, by its name. In a list of names, all are binary.
        embedding_dim: K, the length of each value's vector.
        hidden_units: The width of each shared layer.
        tower_units: The width of each layer of a task's own tower.
        activation: Any Keras activation, "prelu" or "dice".
        dropout: The dropout rate after each hidden layer.
        batch_norm: Whether each hidden layer has batch normalization.
        **kwargs: As in `MultiTaskModel`, such as `task_weights`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> sorted(SharedBottom(FieldEncoder().fit(X), {"click": "binary", "spend": "regression"}).predict(X))
        ['click', 'spend']
    """

    def __init__(
        self,
        encoder: FieldEncoder,
        tasks: Tasks,
        embedding_dim: int = 16,
        hidden_units: Sequence[int] = (128,),
        tower_units: Sequence[int] = (64,),
        activation: Any = "silu",
        dropout: float = 0.0,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        def towers(x: KerasTensor, count: int) -> list[KerasTensor]:
            bottom = mlp(x, hidden_units, activation, dropout, batch_norm)
            return [mlp(bottom, tower_units, activation, dropout, batch_norm) for _ in range(count)]

        super().__init__(encoder, towers, embedding_dim, tasks, **kwargs)
