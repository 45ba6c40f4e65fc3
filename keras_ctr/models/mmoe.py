from collections.abc import Sequence
from typing import Any

from keras import KerasTensor

from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.base import require_count
from keras_ctr.layers import mlp
from keras_ctr.models.multi_task import MultiTaskModel, mixture
from keras_ctr.tasks.multi import Tasks


class MMoE(MultiTaskModel):
    """A multi-gate mixture of experts (Ma et al., 2018): the tasks share the experts, and each has its own gate.

        logit_t = tower_t(Σ_e softmax(W_t x)_e · expert_e(x)),  where x = (v_1, …, v_F)

    Args:
        encoder: A fitted `FieldEncoder`.
        tasks: "binary", "rate" or "regression" for each label, by its name. In a list of names, all are binary.
        embedding_dim: K, the length of each value's vector.
        hidden_units: The width of each layer of an expert.
        tower_units: The width of each layer of a task's own tower.
        experts: How many experts there are.
        activation: Any Keras activation, "prelu" or "dice".
        dropout: The dropout rate after each hidden layer.
        batch_norm: Whether each hidden layer has batch normalization.
        **kwargs: As in `MultiTaskModel`, such as `task_weights`.

    Example:
        >>> X = {"user": ["ann", "bob"], "item": [3, 7]}
        >>> sorted(MMoE(FieldEncoder().fit(X), {"click": "binary", "spend": "regression"}).predict(X))
        ['click', 'spend']
    """

    def __init__(
        self,
        encoder: FieldEncoder,
        tasks: Tasks,
        embedding_dim: int = 16,
        hidden_units: Sequence[int] = (64,),
        tower_units: Sequence[int] = (64,),
        experts: int = 4,
        activation: Any = "silu",
        dropout: float = 0.0,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        require_count("experts", experts)

        def towers(x: KerasTensor, count: int) -> list[KerasTensor]:
            shared = [mlp(x, hidden_units, activation, dropout, batch_norm) for _ in range(experts)]
            return [mlp(mixture(x, shared), tower_units, activation, dropout, batch_norm) for _ in range(count)]

        super().__init__(encoder, towers, embedding_dim, tasks, **kwargs)
