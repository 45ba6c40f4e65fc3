"""The training step on PyTorch."""

from collections.abc import Callable
from typing import Any

import keras
import torch

from keras_ctr._system import compat
from keras_ctr.backend.common.cluster import SingleDeviceModel
from keras_ctr.backend.common.step import Forward, Inputs, Logs, Step
from keras_ctr.backend.torch import cpu, kernels


class EagerStep(Step):
    def __init__(self, model: compat.Model, allows_xla: bool) -> None:
        super().__init__(model)
        self.scratch = keras.ops.zeros(self.table.shape[:1], "int32")

    @torch.no_grad()
    def __call__(self, data: Any) -> Logs:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        return self.train(self.lookup.layout.checked(x), y, sample_weight)

    def touched_rows(self, x: Inputs, rows: list[torch.Tensor]) -> tuple[torch.Tensor, int, list[torch.Tensor]]:
        touched, places = kernels.unique(torch.cat([block.reshape(-1) for block in rows]), self.scratch)
        pieces = places.split([block.numel() for block in rows])
        return touched, len(touched), [piece.reshape(block.shape) for piece, block in zip(pieces, rows, strict=True)]

    def gradients(
        self, forward: Forward, current: torch.Tensor, weights: list[keras.Variable]
    ) -> tuple[Any, list[Any]]:
        with torch.enable_grad(), cpu.QuickerOnCpu():
            loss, made = forward(current.requires_grad_())
        sources = [current, *(weight.value for weight in weights)]
        return made, list(torch.autograd.grad(loss, sources, materialize_grads=True))


def from_iterator(model: compat.Model, step: Any, keras_function: Callable[..., Any]) -> Callable[..., Any]:
    return keras_function


Model, SparseStep = SingleDeviceModel, EagerStep
