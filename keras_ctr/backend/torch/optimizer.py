"""What `RowAdam` needs beside the kernels."""

from collections.abc import Sequence

import keras
import torch

from keras_ctr.backend.common.optimizer import Gradient, dense, local, number_in
from keras_ctr.backend.common.optimizer import SingleCopyOptimizer as Optimizer

__all__ = ["Gradient", "Optimizer", "adam", "dense", "local", "number_in"]


@torch.no_grad()
def adam(
    variable: keras.Variable,
    slots: Sequence[keras.Variable],
    gradient: torch.Tensor,
    step: torch.Tensor,
    rate: torch.Tensor,
    beta_1: float,
    beta_2: float,
    epsilon: float,
) -> None:
    mean, square = (slot.value for slot in slots)
    mean.lerp_(gradient, 1 - beta_1)
    square.lerp_(gradient.square(), 1 - beta_2)
    unbiased_rate = rate * (1 - beta_2**step).sqrt() / (1 - beta_1**step)
    variable.value.addcdiv_(mean * unbiased_rate, square.sqrt().add_(epsilon), value=-1)
