"""Batches for Keras's loops on JAX and PyTorch, as NumPy arrays."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np

from keras_ctr.backend.common.own_batches import checked, first_labels, is_batched

__all__ = ["Dataset", "checked", "dataset", "first_labels", "is_batched", "prefetched"]

Arrays = dict[str, np.ndarray]


class Dataset(keras.utils.PyDataset):
    """Passes of `count` batches, which Keras asks for in their order. The first of them starts a new pass."""

    is_checked = True

    def __init__(self, passes: Callable[[], Iterator[tuple[Any, ...]]], count: int | None) -> None:
        super().__init__()
        self.passes, self.count, self.index = passes, count, -1

    @property
    def num_batches(self) -> int | None:
        return self.count

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        if index != self.index:  # Keras looks at the first batch before it starts
            if index == 0:
                self.batches = self.passes()
            self.index, self.batch = index, next(self.batches)
        return self.batch


def dataset(
    blocks: Callable[[], Iterator[Arrays]],
    specs: Mapping[str, Any],
    arrange: Callable[[Arrays], tuple[Any, ...]],
    size: int,
    count: int | None,
) -> Dataset:
    """Cuts a pass of `blocks` into its `count` batches, as `arrange` makes them. With no count, they never end."""

    def batches() -> Iterator[tuple[Any, ...]]:
        stream = blocks() if count is not None else (block for _ in itertools.count() for block in blocks())
        return map(arrange, _cut(_ahead({key: block[key] for key in specs} for block in stream), size))

    return Dataset(batches, count)


def _ahead(blocks: Iterator[Arrays]) -> Iterator[Arrays]:
    """A thread makes the next block while the steps use this one."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = thread.submit(next, blocks, None)
            yield block


def _cut(blocks: Iterator[Arrays], size: int) -> Iterator[Arrays]:
    rest: Arrays = {}
    for block in blocks:
        joined = {key: np.concatenate([rest[key], array]) if rest else array for key, array in block.items()}
        length = len(next(iter(joined.values())))
        end = length - length % size
        for start in range(0, end, size):
            yield {key: array[start : start + size] for key, array in joined.items()}
        rest = {key: array[end:] for key, array in joined.items()} if end < length else {}
    if rest:
        yield rest


def prefetched(batches: Dataset, most: int | None = None) -> Dataset:
    return Dataset(batches.passes, most or batches.count)
