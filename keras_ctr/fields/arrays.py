"""Encoded rows as a dict of arrays, whose lists may be padded to different lengths."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

Arrays = dict[str, np.ndarray]


class Spec(NamedTuple):
    """The type of an input. `None` in its shape stands for any length, and its dtype is a name such as "int32"."""

    shape: tuple[int | None, ...]
    dtype: str

    @classmethod
    def of(cls, spec: Any) -> Self:
        """From anything with a `shape` and a `dtype`, such as the `tf.TensorSpec` of a user's kind."""
        return cls(tuple(spec.shape), getattr(spec.dtype, "name", spec.dtype))


def length(arrays: Arrays) -> int:
    return len(next(iter(arrays.values())))


def take(arrays: Arrays, rows: Any) -> Arrays:
    if isinstance(rows, slice):
        return {key: array[rows] for key, array in arrays.items()}
    return {key: array.take(rows, axis=0) for key, array in arrays.items()}


def widen(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return array if array.shape[1:] == shape else np.pad(array, [(0, 0), (0, shape[0] - array.shape[1])])


def widest(parts: Iterable[dict[str, tuple[int, ...]]]) -> dict[str, tuple[int, ...]]:
    first, *others = parts
    return {key: max([shape, *(part[key] for part in others)]) for key, shape in first.items()}


def shapes_of(arrays: Arrays) -> dict[str, tuple[int, ...]]:
    return {key: array.shape[1:] for key, array in arrays.items()}


def concatenate(parts: Sequence[Arrays]) -> Arrays:
    """Joins chunks, padding their lists to one length."""
    if len(parts) == 1:
        return parts[0]
    shapes = widest(map(shapes_of, parts))
    return {key: np.concatenate([widen(part[key], shape) for part in parts]) for key, shape in shapes.items()}
