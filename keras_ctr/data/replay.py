"""A sample of the encoded rows that a model has trained on, which an update trains on again so as not to forget."""

import dataclasses
import io
from base64 import b64decode, b64encode
from typing import Any, Self

import numpy as np

from keras_ctr.data.rows import WEIGHT, weights_of
from keras_ctr.fields.arrays import Arrays, concatenate, length, take
from keras_ctr.fields.forms import Features

MOST_BYTES = 4 << 20
_AGE, _LOT = "age", "lot"  # the rows that have come since; and a random number, of which the lowest are kept


@dataclasses.dataclass(frozen=True, eq=False)
class Replay:
    """Never changed in place. Each row has the label statistics that it was trained with, so not its own label."""

    arrays: Arrays = dataclasses.field(default_factory=dict)  # in the order of their lots

    def with_rows(self, sample: Arrays, rows: int, seed: int, memory: float = np.inf) -> Self:
        """With a `sample` of so many further `rows`, and without those that more than `memory` rows have followed."""
        count = length(sample)
        lots = np.random.default_rng(seed).random(count, np.float32) * np.float32(count / rows)
        parts = [sample | {WEIGHT: weights_of(sample).astype(np.float32), _AGE: np.zeros_like(lots), _LOT: lots}]
        if Features.prefix in sample:
            parts[0][Features.prefix] = sample[Features.prefix].astype(np.float16)
        if self.arrays:
            older = self.arrays | {_AGE: self.arrays[_AGE] + np.float32(rows)}
            parts.append(take(older, np.flatnonzero(older[_AGE] <= memory)))
        arrays = concatenate(parts)
        room = MOST_BYTES // sum(array[0].nbytes for array in arrays.values())
        return type(self)(take(arrays, np.argsort(arrays[_LOT])[:room]))

    def sample(self, most: int, like: Arrays, since: float) -> Arrays:
        """At most so many of those that are no older than `since`, with the keys and the types of other rows."""
        arrays = self.arrays or like
        rows = np.flatnonzero(self.arrays[_AGE] <= since)[:most] if self.arrays else np.empty(0, int)
        return {key: arrays[key][rows].astype(array.dtype) for key, array in like.items()}

    def dumps(self) -> str:
        arrays: dict[str, Any] = self.arrays
        np.savez_compressed(content := io.BytesIO(), **arrays)
        return b64encode(content.getvalue()).decode()

    @classmethod
    def loads(cls, text: str | None) -> Self:
        return cls(dict(np.load(io.BytesIO(b64decode(text)))) if text else {})
