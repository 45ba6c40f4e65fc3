"""The table behind label statistics: for each value of each key, a cell with its trials and its clicks."""

from __future__ import annotations

import base64
import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.statistics.outcomes import Outcomes

MOST_CELLS = 2_000_000  # 32 MB; beyond that the rarest are forgotten


@dataclasses.dataclass(frozen=True, eq=False)
class Cells:
    """Never changed in place. The last cell stands for all unseen values, and stays empty."""

    codes: np.ndarray = dataclasses.field(default_factory=lambda: np.array([np.iinfo(np.int64).max]))  # sorted
    counts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(1, np.float32))
    sums: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(1, np.float32))

    def with_rows(self, codes: np.ndarray, outcomes: Outcomes) -> Cells:
        """These cells and some more rows, whose `codes` are `(keys, rows)`."""
        parts = [(self.codes, self.counts, self.sums)]
        for column in codes:
            rows, distinct = pd.factorize(column)
            parts.append((distinct, np.bincount(rows, outcomes.trials), np.bincount(rows, outcomes.clicks)))
        listed, counts, sums = map(np.concatenate, zip(*parts, strict=True))
        merged, places = np.unique(listed, return_inverse=True)
        counts, sums = (np.bincount(places, values).astype(np.float32) for values in (counts, sums))
        kept = np.sort(np.argsort(-counts[:-1], kind="stable")[:MOST_CELLS]) if len(merged) > MOST_CELLS else slice(-1)
        return Cells(*(np.append(array[kept], array[-1]) for array in (merged, counts, sums)))

    def with_totals(self, counts: np.ndarray, sums: np.ndarray) -> Cells:
        return Cells(self.codes, counts.astype(np.float32), sums.astype(np.float32))

    def to_data(self) -> dict[str, str]:
        """Little-endian int64 and float32, in Base64: as JSON numbers they would take three times the room."""
        arrays = {
            "codes": self.codes.astype("<i8"),
            "counts": self.counts.astype("<f4"),
            "sums": self.sums.astype("<f4"),
        }
        return {name: base64.b64encode(array.tobytes()).decode() for name, array in arrays.items()}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Cells:
        types = {"codes": "<i8", "counts": "<f4", "sums": "<f4"}
        return cls(*(np.frombuffer(base64.b64decode(data[name]), dtype) for name, dtype in types.items()))
