"""What a new model needs to know of its targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Moments(NamedTuple):
    """Each is a number or, for several tasks, an array with one for each. Missing targets have no weight."""

    weight: Any
    mean: Any
    variance: Any
    lowest: Any
    highest: Any

    @classmethod
    def of(cls, targets: np.ndarray, weights: np.ndarray) -> Moments:
        """Each row counts as a group of one, with no variance."""
        weights = np.where(np.isnan(targets).T, 0, weights).T
        values = np.nan_to_num(targets).astype(float)
        return cls(weights, values, 0.0, values, values).pooled()

    @classmethod
    def joined(cls, parts: Sequence[Any] | np.ndarray) -> Moments:
        """Of several sets of rows together."""
        return cls(*np.swapaxes(parts, 0, 1)).pooled()

    def pooled(self) -> Moments:
        """Joins the groups that the first axis of each array lists."""
        weight, counted = self.weight.sum(axis=0), self.weight > 0
        shares = self.weight / np.maximum(weight, 1e-300)
        lowest = np.min(self.lowest, axis=0, where=counted, initial=np.inf)
        highest = np.max(self.highest, axis=0, where=counted, initial=-np.inf)
        mean = np.sum(shares * self.mean, axis=0)
        variance = np.sum(shares * (self.variance + (self.mean - mean) ** 2), axis=0)
        return Moments(weight, mean, variance, lowest, highest)

    def of_task(self, index: int) -> Moments:
        return Moments(*(values[index] for values in self))
