"""The table behind label statistics: for each value of each key, a cell with its trials and its clicks."""

import dataclasses
from base64 import b64decode, b64encode
from typing import Self

import numpy as np
import pandas as pd

from keras_ctr.statistics.outcomes import Outcomes

MOST_CELLS = 2_000_000  # 32 MB; beyond that the rarest are forgotten
_SAVED = {"codes": "<i8", "counts": "<f4", "sums": "<f4"}  # little-endian on every machine


@dataclasses.dataclass(frozen=True, eq=False)
class Cells:
    """Never changed in place. The last cell stands for all unseen values, and stays empty."""

    codes: np.ndarray = dataclasses.field(default_factory=lambda: np.array([np.iinfo(np.int64).max]))  # sorted
    counts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(1, np.float32))
    sums: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(1, np.float32))

    def with_rows(self, codes: np.ndarray, outcomes: Outcomes) -> Self:
        """These cells and some more rows, whose `codes` are `(keys, rows)`."""
        parts = [(self.codes, self.counts, self.sums)]
        for column in codes:
            rows, distinct = pd.factorize(column)
            parts.append((distinct, np.bincount(rows, outcomes.trials), np.bincount(rows, outcomes.clicks)))
        listed, counts, sums = map(np.concatenate, zip(*parts, strict=True))
        merged, places = np.unique(listed, return_inverse=True)
        counts, sums = (np.bincount(places, values).astype(np.float32) for values in (counts, sums))
        kept = np.sort(np.argsort(-counts[:-1], kind="stable")[:MOST_CELLS]) if len(merged) > MOST_CELLS else slice(-1)
        return type(self)(*(np.append(array[kept], array[-1]) for array in (merged, counts, sums)))

    def to_data(self) -> dict[str, str]:
        """In Base64: as JSON numbers they would take three times the room."""
        return {name: b64encode(getattr(self, name).astype(dtype).tobytes()).decode() for name, dtype in _SAVED.items()}

    @classmethod
    def from_data(cls, data: dict[str, str]) -> Self:
        return cls(*(np.frombuffer(b64decode(data[name]), dtype) for name, dtype in _SAVED.items()))
