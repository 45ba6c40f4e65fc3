"""The base class of the models that predict several labels, and the gate of those that have experts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from keras import KerasTensor, layers, ops

from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import to_logit
from keras_ctr.layers.dense import dense
from keras_ctr.models import families
from keras_ctr.models.base import CTRModel
from keras_ctr.tasks.multi import MultiTask, Tasks


class MultiTaskModel(CTRModel):
    """A model with one tower for each task. Labels, losses, metrics and predictions are dicts by task.

    Args:
        encoder: A fitted `FieldEncoder`.
        towers: From the fields' vectors, `(B, F·K)`, and the number of tasks, to each task's last hidden layer.
        embedding_dim: K, the length of each value's vector.
        tasks: "binary", "rate" or "regression" for each label, by its name. In a list of names, all are binary.
        task_weights: A factor for the loss of some tasks, by name. The others have 1.
        **kwargs: As in `CTRModel`.
    """

    family = families.MLP
    multiplies_vectors = False
    task_class: ClassVar[type[MultiTask]] = MultiTask

    def __init__(
        self,
        encoder: FieldEncoder,
        towers: Callable[[KerasTensor, int], Sequence[KerasTensor]],
        embedding_dim: int,
        tasks: Tasks,
        task_weights: Mapping[str, float] | None = None,
        **kwargs: Any,
    ) -> None:
        task = self.task_class.of(tasks, task_weights)

        def logits(w: KerasTensor, v: KerasTensor) -> KerasTensor:
            return ops.concatenate([to_logit(x) for x in towers(layers.Flatten()(v), len(task.tasks))], axis=1)

        super().__init__(encoder, logits, embedding_dim, task=task, field_bias=False, **kwargs)


def mixture(x: KerasTensor, experts: Sequence[KerasTensor]) -> KerasTensor:
    """Adds a gate, which weighs the `experts` by what it reads in `x` (Ma et al., 2018): `Σ_e softmax(W x)_e · f_e`.

    Args:
        x: A symbolic tensor, `(B, n)`.
        experts: Symbolic tensors of one shape, `(B, units)`, which is also that of the result.
    """
    if len(experts) == 1:
        return experts[0]
    gate = ops.softmax(dense(x, len(experts), use_bias=False))
    return ops.sum(ops.expand_dims(gate, 2) * ops.stack(experts, axis=1), axis=1)
