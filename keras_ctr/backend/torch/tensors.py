"""The operations that `keras.ops` lacks or makes slower. Nothing is traced: every tensor has its values."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import torch

from keras_ctr.backend.common.tensors import padded_length, sigmoid_for_loss, with_rank
from keras_ctr.backend.torch import cpu

__all__ = ["padded_length", "sigmoid_for_loss", "with_rank"]

WIDEST_FLOAT = "float32"
CAN_COMPILE_LOOKUP = False

_constants: dict[tuple[int, str | None, torch.device], torch.Tensor] = {}


def constant(array: np.ndarray, dtype: str | None = None) -> torch.Tensor:
    """It stays on the device for as long as the `array` lives, which must not change."""
    key = (id(array), dtype, keras.ops.convert_to_tensor(0).device)
    if key not in _constants:
        _constants[key] = keras.ops.convert_to_tensor(array, dtype)
        weakref.finalize(array, _constants.pop, key, None)
    return _constants[key]


def take(x: Any, indices: Any, axis: int = 0) -> torch.Tensor:
    x, indices = keras.ops.convert_to_tensor(x), keras.ops.convert_to_tensor(indices)
    taken = x.index_select(axis, indices.ravel()) if axis else cpu.rows_of(x, indices.ravel())
    return taken.reshape(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])


def split(x: torch.Tensor, lengths: Sequence[int], axis: int) -> list[torch.Tensor]:
    parts = list(x.split(list(lengths), axis))
    if axis == 2 and len(parts) == 2:
        parts[0].split_from = x, parts[1]
    return parts


def side_by_side(w: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """A `w` and a `v` that come straight from one `split` need no copy for that."""
    whole, rest = getattr(w, "split_from", (None, None))
    return whole if rest is v else torch.cat([w, v], dim=2)


def in_xla() -> bool:
    return False


def materialized(tensor: torch.Tensor) -> torch.Tensor:
    return tensor


def has_values(tensors: Any) -> bool:
    """Not while Keras works out shapes."""
    return not any(getattr(tensor, "is_meta", False) for tensor in keras.tree.flatten(tensors))


def may_be_set(flags: keras.Variable) -> bool:
    return has_values(flags.value) and bool(flags.value.any())


def uniform(shape: Sequence[int], generator: keras.random.SeedGenerator) -> torch.Tensor:
    return keras.random.uniform(shape, dtype="float32", seed=generator)


def asserted(value: Any, holds: torch.Tensor, message: str, *shown: torch.Tensor) -> Any:
    if has_values(holds) and not holds.all():
        faults = (str(keras.ops.convert_to_numpy(tensor[~holds][:10])) for tensor in shown)
        raise ValueError(" ".join([message, *faults]))
    return value


def scaled_normal(shape: tuple[int, int], scales: np.ndarray, generator: keras.random.SeedGenerator) -> torch.Tensor:
    return keras.random.normal(shape, seed=generator).mul_(constant(scales))


def traced(function: Callable[..., Any], specs: Sequence[Any], variables: Sequence[Any]) -> Callable[..., Any]:
    return torch.no_grad()(function)
