"""Quicker forms of the three operations that take most of a training step on a CPU."""

from collections.abc import Callable
from typing import Any

import torch

from keras_ctr.backend.torch import private

_LARGE = 100_000  # numbers; on fewer, the detour through Python costs more than it saves
# oneDNN has to copy a transposed matrix. That pays only with AVX-512, where it saves a third of MKL's time on AMD.
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


class _Rows(torch.autograd.Function):
    """`index_select`, whose gradient is five times as quick when it is added up column by column."""

    @staticmethod
    def forward(context: Any, table: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        context.rows, context.count = rows.long(), len(table)
        return table.index_select(0, rows)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        sums = gradient.new_zeros(gradient.shape[1], context.count).index_add_(1, context.rows, gradient.T)
        return sums.T.contiguous(), None


class _Product(torch.autograd.Function):
    """`matmul` by oneDNN, which TensorFlow also uses. PyTorch's default, MKL, is slower on AMD's processors."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, kernel: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(x, kernel)
        return private.product(x, kernel)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x, kernel = context.saved_tensors
        by_kernel = private.product(gradient.T, x).T if _HAS_AVX512 else x.T @ gradient
        return private.product(gradient, kernel.T), by_kernel


class _Tanh(torch.autograd.Function):
    """`2 sigmoid(2x) - 1`, which takes half the time of `tanh`."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(y := x.mul(2).sigmoid_().mul_(2).sub_(1))
        return y

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> torch.Tensor:
        return torch.ops.aten.tanh_backward(gradient, *context.saved_tensors)


def _is_matrix(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.is_cpu and x.dtype == torch.float32 and x.ndim == 2 and x.requires_grad


class QuickerOnCpu(torch.overrides.TorchFunctionMode):
    """Within it, Keras's layers use those forms on large matrices."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in _QUICKER and not kwargs and all(map(_is_matrix, args)) and args[0].numel() > _LARGE:
            return _QUICKER[function](*args)
        return function(*args, **kwargs or {})


def rows_of(table: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    return _Rows.apply(table, rows) if _is_matrix(table) else table.index_select(0, rows)


_QUICKER = {torch.matmul: _Product.apply, torch.tanh: _Tanh.apply, torch.Tensor.tanh: _Tanh.apply}
