"""What `RowAdam` needs on JAX and PyTorch, which have no sparse gradients and one copy of each variable."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import keras
from keras import KerasTensor, ops

from keras_ctr._system import compat


@dataclasses.dataclass
class TouchedRows:
    """A gradient whose first `count` rows are all different. The rest are padding, with values of zero.

    `current` is what the step read of those rows, if it did. The update then need not read them again.
    """

    values: KerasTensor
    indices: KerasTensor
    count: KerasTensor | int
    current: Any = None


Gradient: TypeAlias = KerasTensor | TouchedRows


def local(variable: keras.Variable) -> keras.Variable:
    return variable


def number_in(variable: keras.Variable) -> float:
    return float(variable.value)


def dense(gradient: Gradient, variable: keras.Variable) -> KerasTensor:
    if not isinstance(gradient, TouchedRows):
        return gradient
    return ops.segment_sum(gradient.values, gradient.indices, variable.shape[0])


class SingleCopyOptimizer(compat.SparseOptimizer):
    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self._positions = {id(variable): position for position, variable in enumerate(variables)}

    def index_of(self, variable: keras.Variable) -> int:
        return self._positions[id(variable)]

    def on_each_copy(self, variable: keras.Variable, change: Callable[[keras.Variable], None]) -> None:
        change(variable)

    def clip(self, gradients: Sequence[Gradient]) -> list[Gradient]:
        clipped = super().clip([g.values if isinstance(g, TouchedRows) else g for g in gradients])
        return [
            dataclasses.replace(g, values=values) if isinstance(g, TouchedRows) else values
            for g, values in zip(gradients, clipped, strict=True)
        ]
