"""The table behind label statistics: for each value of each key, a cell with its trials and its clicks."""

import dataclasses
import functools
from base64 import b64decode, b64encode
from typing import Self

import numpy as np
import pandas as pd

from keras_ctr.statistics.outcomes import Outcomes

MOST_CELLS = 2_000_000  # 32 MB; beyond that the rarest are forgotten
_SAVED = {"codes": "<i8", "counts": "<f4", "sums": "<f4", "pending": "<f4", "ages": "<i8"}  # little-endian


@dataclasses.dataclass(frozen=True, eq=False)
class Cells:
    """Never changed in place. The last cell stands for all unseen values, and stays empty.

    A log whose labels come late also has `pending` trials, whose clicks are not known yet. Once they have grown,
    their `ages` are the rows that have come since each was last seen.
    """

    codes: np.ndarray = dataclasses.field(default_factory=lambda: np.array([np.iinfo(np.int64).max]))  # sorted
    counts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(1, np.float32))
    sums: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(1, np.float32))
    pending: np.ndarray | None = None
    ages: np.ndarray | None = None

    @functools.cached_property
    def counts_with_pending(self) -> np.ndarray:
        """On the scale of `counts`, or a model would take every value for busier. A first trial counts in full."""
        both = self.counts + self.pending
        share = np.float32(self.counts.sum(dtype=float) / both.sum(dtype=float))
        return np.minimum(both, 1 + share * (both - 1))

    def aged(self, rows: int, memory: float) -> Self:
        """After so many rows, without the cells that are then older than `memory`, and with none pending."""
        ages = rows + (np.zeros(len(self.codes), int) if self.ages is None else self.ages)
        kept = np.append(ages[:-1] <= memory, True)
        return type(self)(self.codes[kept], self.counts[kept], self.sums[kept], None, ages[kept])

    def with_rows(self, codes: np.ndarray, outcomes: Outcomes) -> Self:
        """These cells and some more rows, whose `codes` are `(keys, rows)`. They replace those that were pending."""
        return self._merged([self.counts, self.sums], codes, [outcomes.trials, outcomes.clicks])

    def with_pending(self, codes: np.ndarray, outcomes: Outcomes) -> Self:
        """`with_rows`, for rows of which only the trials are known."""
        pending = np.zeros_like(self.counts) if self.pending is None else self.pending
        nothing = np.zeros_like(outcomes.trials)
        return self._merged([self.counts, self.sums, pending], codes, [nothing, nothing, outcomes.trials])

    def _merged(self, totals: list[np.ndarray], codes: np.ndarray, amounts: list[np.ndarray]) -> Self:
        """Adds the rows' `amounts` to the cells' `totals`."""
        parts = [(self.codes, *totals)]
        for column in codes:
            rows, distinct = pd.factorize(column)
            parts.append((distinct, *(np.bincount(rows, amount) for amount in amounts)))
        listed, *totals = map(np.concatenate, zip(*parts, strict=True))
        merged, places = np.unique(listed, return_inverse=True)
        counts, sums, *pending = (np.bincount(places, values).astype(np.float32) for values in totals)
        use = sum(pending, counts)[:-1]
        kept = np.sort(np.argsort(-use, kind="stable")[:MOST_CELLS]) if len(merged) > MOST_CELLS else slice(-1)
        arrays = dict(zip(_SAVED, (merged, counts, sums, *pending), strict=False))
        if self.ages is not None:
            arrays["ages"] = np.zeros(len(merged), int)
            arrays["ages"][places[: len(self.ages)]] = self.ages
            arrays["ages"][places[len(self.ages) :]] = 0
        return type(self)(**{name: np.append(array[kept], array[-1]) for name, array in arrays.items()})

    def to_data(self) -> dict[str, str]:
        """In Base64: as JSON numbers they would take three times the room."""
        arrays = {name: array for name in _SAVED if (array := getattr(self, name)) is not None}
        return {name: b64encode(array.astype(_SAVED[name]).tobytes()).decode() for name, array in arrays.items()}

    @classmethod
    def from_data(cls, data: dict[str, str]) -> Self:
        return cls(**{name: np.frombuffer(b64decode(text), _SAVED[name]) for name, text in data.items()})
