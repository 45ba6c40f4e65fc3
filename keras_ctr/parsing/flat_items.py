"""Lists in NumPy, as all their items in one array."""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

from keras_ctr.parsing.reader import Items
from keras_ctr.parsing.tokens import Coded


@dataclasses.dataclass
class FlatItems(Items):
    owners: np.ndarray  # the list in which each item stands, in rising order
    count: int  # of lists

    @classmethod
    def unweighted(cls, tokens: Coded, owners: np.ndarray, count: int) -> FlatItems:
        return cls(tokens, np.ones(len(owners)), owners, count)

    @functools.cached_property
    def _lengths(self) -> np.ndarray:
        return np.bincount(self.owners, minlength=self.count)

    @functools.cached_property
    def _places(self) -> np.ndarray:
        return np.arange(len(self.owners)) - (self._lengths.cumsum() - self._lengths)[self.owners]

    def where(self, marks: np.ndarray) -> FlatItems:
        if marks.all():
            return self
        values = self.values
        kept = Coded(values.codes[marks], values.distinct) if isinstance(values, Coded) else values[marks]
        return FlatItems(kept, self.weights[marks], self.owners[marks], self.count)

    def places(self, from_end: bool = False) -> np.ndarray:
        return self._lengths[self.owners] - 1 - self._places if from_end else self._places

    def sums(self, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners, amounts, self.count)

    def spread(self, amounts: np.ndarray) -> np.ndarray:
        return amounts[self.owners]

    def followed_by(self, other: FlatItems) -> FlatItems:
        pairs = (self.values, other.values), (self.weights, other.weights), (self.owners, other.owners)
        values, weights, owners = map(np.concatenate, pairs)
        order = owners.argsort(kind="stable")
        return FlatItems(values[order], weights[order], owners[order], self.count)

    def padded(self, amounts: np.ndarray, empty: float | None = None) -> np.ndarray:
        matrix = np.zeros((self.count, self._lengths.max(initial=1)), amounts.dtype)
        matrix[:, 0] = empty or 0
        matrix[self.owners, self._places] = amounts
        return matrix
