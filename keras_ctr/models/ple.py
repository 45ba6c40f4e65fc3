from collections.abc import Sequence
from typing import Any

from keras import KerasTensor

from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.base import require_count
from keras_ctr.layers import mlp
from keras_ctr.models.multi_task import MultiTaskModel, mixture
from keras_ctr.tasks.multi import Tasks


class PLE(MultiTaskModel):
    """Progressive layered extraction (Tang et al., 2020): each task has experts of its own beside the shared ones.

    At each level, a task's gate mixes its own experts with the shared ones, and the shared gate mixes all of them.
    The last level feeds the towers. With one level it is the paper's CGC.

    Args:
        encoder: A fitted `FieldEncoder`.
        tasks: "binary", "rate" or "regression" for each label, by its name. In a list of names, all are binary.
        embedding_dim: K, the length of each value's vector.
        hidden_units: The width of each layer of an expert.
        tower_units: The width of each layer of a task's own tower.
        shared_experts: How many experts all tasks share, at each level.
        own_experts: How many experts each task has to itself, at each level.
        levels: How many levels of experts there are.
        activation: Any Keras activation, "prelu" or "dice".
        dropout: The dropout rate after each hidden layer.
        batch_norm: Whether each hidden layer has batch normalization.
        **kwargs: As in `MultiTaskModel`, such as `task_weights`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> sorted(PLE(FieldEncoder().fit(X), {"click": "binary", "spend": "regression"}).predict(X))
        ['click', 'spend']
    """

    def __init__(
        self,
        encoder: FieldEncoder,
        tasks: Tasks,
        embedding_dim: int = 16,
        hidden_units: Sequence[int] = (64,),
        tower_units: Sequence[int] = (64,),
        shared_experts: int = 2,
        own_experts: int = 1,
        levels: int = 2,
        activation: Any = "relu",
        dropout: float = 0.0,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        for name, number in {"shared_experts": shared_experts, "own_experts": own_experts, "levels": levels}.items():
            require_count(name, number)

        def hidden(x: KerasTensor, units: Sequence[int]) -> KerasTensor:
            return mlp(x, units, activation, dropout, batch_norm)

        def towers(x: KerasTensor, count: int) -> list[KerasTensor]:
            common, by_task = x, [x] * count
            for _ in range(levels):
                shared = [hidden(common, hidden_units) for _ in range(shared_experts)]
                own = [[hidden(x_t, hidden_units) for _ in range(own_experts)] for x_t in by_task]
                by_task = [mixture(x_t, experts + shared) for x_t, experts in zip(by_task, own, strict=True)]
                common = mixture(common, [expert for experts in own for expert in experts] + shared)
            return [hidden(x_t, tower_units) for x_t in by_task]

        super().__init__(encoder, towers, embedding_dim, tasks, **kwargs)
