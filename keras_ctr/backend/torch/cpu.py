"""Quicker forms of the operations that take most of a training step on a CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import torch

from keras_ctr.backend.torch import private

_LARGE = 100_000  # numbers; on fewer, the detour through Python costs more than it saves
# oneDNN has to copy a transposed matrix. That pays only with AVX-512, where it saves a third of MKL's time on AMD.
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


class _Rows(torch.autograd.Function):
    """`index_select`, with its gradient as a sparse product, which is several times quicker than PyTorch's own."""

    @staticmethod
    def forward(context: Any, table: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        context.rows, context.count = rows, len(table)
        return table.index_select(0, rows)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        if gradient.requires_grad:  # for a second derivative, which SciPy cannot give
            return gradient.new_zeros(context.count, gradient.shape[1]).index_add(0, context.rows, gradient), None
        reads = len(context.rows)
        one_in_each_column = np.ones(reads, np.float32), context.rows.numpy(), np.arange(reads + 1)
        is_read = scipy.sparse.csc_array(one_in_each_column, shape=(context.count, reads))
        return torch.from_numpy(is_read @ gradient.numpy()), None


class _Product(torch.autograd.Function):
    """`matmul` by oneDNN, which TensorFlow also uses. PyTorch's default, MKL, is slower on AMD's processors."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, kernel: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(x, kernel)
        return private.product(x, kernel)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x, kernel = context.saved_tensors
        by_x = private.product(gradient, kernel.T)
        if not _HAS_AVX512:
            return by_x, x.T @ gradient
        if x.numel() < gradient.numel():  # the smaller one is copied
            return by_x, private.product(x.T, gradient)
        return by_x, private.product(gradient.T, x).T.contiguous()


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


def write(table: torch.Tensor, rows: torch.Tensor, values: torch.Tensor) -> None:
    """`index_copy_`, which moves one number at a time. NumPy can move a whole row at once."""
    if not (table.is_cpu and table.dtype == values.dtype == torch.float32 and values.numel() > _LARGE):
        table.index_copy_(0, rows.long(), values)
        return
    whole_row = np.dtype((np.void, table[0].nbytes))
    target, source = (matrix.detach().numpy().view(whole_row)[:, 0] for matrix in (table, values.contiguous()))
    target[rows.numpy()] = source


_QUICKER = {torch.matmul: _Product.apply, torch.tanh: _Tanh.apply, torch.Tensor.tanh: _Tanh.apply}
