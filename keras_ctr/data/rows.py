"""Encoded rows, in memory or on disk, and the batches made of them."""

import hashlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_ctr._system import memory, scratch
from keras_ctr.backend import batches
from keras_ctr.data.moments import Moments
from keras_ctr.fields.arrays import Arrays, Spec, concatenate, length, shapes_of, take, widen, widest

Redraw = Callable[[Iterator[Arrays]], Iterator[Arrays]]

LABEL, WEIGHT = "label", "weight"
CELLS, OUTCOME = "cells", "outcome"  # for redrawing label statistics: the cells of a row, and its trials and clicks
SHARD_ROWS = 8192
_BLOCK_ROWS = 8192
_SHUFFLE_BYTES = 64 << 20


def weights_of(arrays: Arrays) -> np.ndarray:
    return arrays[WEIGHT].astype(float) if WEIGHT in arrays else np.ones(length(arrays))


def is_sampled(rows: int, most: int) -> np.ndarray:
    """Marks all of so many rows, or about `most` of them."""
    return np.random.default_rng(0).random(rows) * rows < most


class Rows:
    """A model's inputs, with labels and weights if there are any, in shards.

    Args:
        chunks: The rows, in order. There must be at least one chunk, though it may be empty.
        on_disk: Whether to keep them in temporary files, which go when this object does.
    """

    def __init__(self, chunks: Iterable[Arrays], on_disk: bool = False) -> None:
        self._folder = scratch.folder_for(self) if on_disk else None
        self._shards: list[Arrays | Path] = []
        self._lengths: list[int] = []
        self._redraw: Redraw | None = None
        self._moments: list[Moments] = []
        self._weight = 0.0
        shapes = []
        for chunk in chunks:
            self._empty = {key: array[:0].copy() for key, array in chunk.items()}
            shapes.append(shapes_of(chunk))
            self._add(chunk)
        self._shapes = widest(shapes)

    @classmethod
    def of(cls, chunks: Iterable[Arrays]) -> Self:
        """In memory if the chunks turn out to be small, and on disk otherwise."""
        chunks, first = iter(chunks), []
        for chunk in chunks:
            first.append(chunk)
            if sum(array.nbytes for part in first for array in part.values()) > _SHUFFLE_BYTES:
                return cls(itertools.chain((first.pop(0) for _ in range(len(first))), chunks), on_disk=True)
        return cls([concatenate(first)])

    def _add(self, chunk: Arrays) -> None:
        if LABEL in chunk:
            weights = weights_of(chunk)
            self._moments.append(Moments.of(chunk[LABEL], weights))
            self._weight += float(np.sum(weights, dtype=float))
        if self._folder is None:
            self._shards.append(chunk)
            self._lengths.append(length(chunk))
            return
        for start in range(0, length(chunk), SHARD_ROWS):
            path = self._folder / str(len(self._shards))
            with path.open("wb") as file:
                for key in self._empty:
                    np.save(file, chunk[key][start : start + SHARD_ROWS])
            self._shards.append(path)
            self._lengths.append(min(SHARD_ROWS, length(chunk) - start))

    def _load(self, shard: Arrays | Path) -> Arrays:
        if isinstance(shard, Path):
            with shard.open("rb") as file:
                shard = {key: np.load(file) for key in self._empty}
        return {key: widen(array, self._shapes[key]) for key, array in shard.items()}

    def __len__(self) -> int:
        return sum(self._lengths)

    def __iter__(self) -> Iterator[Arrays]:
        return map(self._load, self._shards or [self._empty])

    @property
    def mean_weight(self) -> float:
        self._require_weight()
        return self._weight / len(self)

    @property
    def moments(self) -> Moments:
        """Of the labels."""
        self._require_weight()
        return Moments.joined(self._moments)

    def _require_weight(self) -> None:
        if not self._weight:
            raise ValueError("There are no rows to learn from, or all their sample weights are zero.")

    @property
    def has_cells(self) -> bool:
        """Whether the rows have label statistics that may know their own labels, and the means to redraw them."""
        return CELLS in self._empty and self._redraw is None

    def column(self, key: str) -> np.ndarray | None:
        """All labels or all weights, in memory."""
        return np.concatenate([shard[key] for shard in self]) if key in self._empty else None

    def sample(self, most: int) -> Arrays:
        """All rows or, if there are more than `most`, about that many of them; in memory."""
        marks, start, parts = is_sampled(len(self), most), 0, []
        for block in self.blocks(np.random.default_rng(0)) if self._redraw else self:
            parts.append(take(block, np.flatnonzero(marks[start : start + length(block)])))
            start += length(block)
        return concatenate(parts)

    def digest(self) -> str:
        """Equal for equal rows in the same order, however they are cut into shards."""
        hashes = {key: hashlib.sha256() for key in self._empty}
        for shard in self:
            for key, array in shard.items():
                hashes[key].update(np.ascontiguousarray(array).data)
        return hashlib.sha256(b"".join(hashed.digest() for hashed in hashes.values())).hexdigest()

    def map(self, function: Callable[[Arrays], Arrays]) -> Self:
        return type(self)(map(function, self), on_disk=self._folder is not None).redrawn(self._redraw)

    def with_class_weights(self, by_class: dict[int, float]) -> Self:
        def weigh(arrays: Arrays) -> Arrays:
            weights = weights_of(arrays) * np.where(arrays[LABEL] > 0, by_class[1], by_class[0])
            return arrays | {WEIGHT: weights.astype(np.float32)}

        return self.map(weigh)

    def with_unit_weights(self) -> Self:
        """With weights whose mean is 1, so that their unit does not change the regularisation."""
        mean = np.float32(self.mean_weight)
        return self if abs(mean - 1) < 1e-6 else self.map(lambda arrays: arrays | {WEIGHT: arrays[WEIGHT] / mean})

    def redrawn(self, redraw: Redraw | None) -> Self:
        """Sets what turns the blocks of each pass into those that a model gets. It may change them in place."""
        self._redraw = redraw
        return self

    def numbered(self) -> Iterator[tuple[int, Arrays]]:
        """Each shard, and the position of its first row."""
        start = 0
        for shard in self:
            yield start, shard
            start += length(shard)

    def marked(self, marks: np.ndarray) -> Iterator[Arrays]:
        """Copies of the marked rows, shard by shard. A shard that has none is not read."""
        for shard, own in zip(self._shards, np.split(marks, np.cumsum(self._lengths)), strict=False):
            if own.any():
                yield take(self._load(shard), np.flatnonzero(own))

    def select(self, wanted: Callable[[np.ndarray], np.ndarray]) -> Self:
        """The rows whose positions `wanted` marks."""
        chunks = (take(s, np.flatnonzero(wanted(start + np.arange(length(s))))) for start, s in self.numbered())
        return (self.of(chunks) if self._folder else type(self)(chunks)).redrawn(self._redraw)

    def split(self, share: float) -> tuple[Self, Self]:
        """Takes off the last `share` of the rows, as Keras's `validation_split` does."""
        cut = int(len(self) * (1 - share))
        if not 0 < cut < len(self):
            raise ValueError(f"A validation split of {share} of {len(self):,} rows leaves one part empty.")
        return self.select(lambda position: position < cut), self.select(lambda position: position >= cut)

    def blocks(self, rng: np.random.Generator | None = None) -> Iterator[Arrays]:
        """One pass, a block at a time. With `rng`, shards are drawn at random and their rows mixed, 64 MB at once."""
        return self._redraw(self._blocks(rng)) if self._redraw else self._blocks(rng)

    def _blocks(self, rng: np.random.Generator | None) -> Iterator[Arrays]:
        for shards in self._pools(rng):
            if self._folder and rng:
                memory.release()  # each stream has a new thread, which cannot reuse what the last one freed
            pool = concatenate([self._load(self._shards[number]) for number in shards])
            order = np.arange(length(pool)) if rng is None else rng.permutation(length(pool))
            for start in range(0, len(order), _BLOCK_ROWS):
                yield take(pool, order[start : start + _BLOCK_ROWS])

    def _pools(self, rng: np.random.Generator | None) -> list[np.ndarray]:
        """The numbers of the shards that are read together."""
        if rng is None:
            return list(np.arange(len(self._shards))[:, None])
        order = rng.permutation(len(self._shards))
        most_rows = max(_SHUFFLE_BYTES // (4 * sum(map(math.prod, self._shapes.values()))), 4 * SHARD_ROWS)
        pools = np.cumsum(np.take(self._lengths, order)) // most_rows
        return [order[pools == pool] for pool in np.unique(pools)]

    def dataset(self, size: int, seed: int | None = None, endless: bool = False) -> batches.Dataset:
        """Batches for Keras, shuffled anew at each pass if there is a `seed`. `endless` ones are all full."""
        passes, keys = itertools.count(), [key for key in self._empty if key not in (CELLS, OUTCOME)]

        def next_pass() -> Iterator[Arrays]:
            return self.blocks(None if seed is None else np.random.default_rng([seed, next(passes)]))

        specs = {key: Spec((None, *self._shapes[key]), self._empty[key].dtype.name) for key in keys}
        return batches.dataset(next_pass, specs, _for_keras, size, None if endless else math.ceil(len(self) / size))


def _for_keras(batch: dict[str, Any]) -> tuple[Any, ...]:
    """The inputs, and then the labels and the weights, if there are any."""
    targets = [batch.pop(key) for key in (LABEL, WEIGHT) if key in batch]
    return (batch, *targets)
