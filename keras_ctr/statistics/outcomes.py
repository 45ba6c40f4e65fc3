"""Labels of any kind as trials and clicks, which is how label statistics and the search for evidence count them."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

_TAIL = 0.001  # of the targets at each end, which must not decide the scale of all others


class Outcomes(NamedTuple):
    """For each row, a number of trials and the clicks among them. A plain click label is one trial.

    The rows of a log also have `periods`, which count from 0 and hold about equally many rows.
    """

    trials: np.ndarray
    clicks: np.ndarray
    periods: np.ndarray | None = None

    @property
    def mean(self) -> float:
        return float(self.clicks.sum() / self.trials.sum())

    @property
    def vary(self) -> bool:
        return bool(len(self.trials) and np.ptp(self.clicks / self.trials))

    def residuals(self, predicted: Any) -> np.ndarray:
        return self.clicks - self.trials * predicted

    def variances(self, predicted: Any) -> np.ndarray:
        return self.trials * predicted * (1 - predicted)

    def take(self, rows: np.ndarray) -> Outcomes:
        return Outcomes(self.trials[rows], self.clicks[rows], None if self.periods is None else self.periods[rows])


@dataclasses.dataclass(frozen=True)
class Scale:
    """Turns labels into outcomes. A target counts as a click rate, by its place between `low` and `high`.

    Attributes:
        trials: Of each row. A target is less noisy than a click, and so counts as several.
        by_weight: Whether a row's trials are its weight, as a rate's are. Otherwise a weight only matters if it is 0.
    """

    low: float = 0.0
    high: float = 1.0
    trials: float = 1.0
    by_weight: bool = False

    @classmethod
    def of(cls, targets: np.ndarray) -> Scale:
        """The scale on which the `targets` have the variance of click rates. For 0 and 1 it changes nothing."""
        if not len(targets) or not np.ptp(targets):
            return cls()
        low, high = np.quantile(targets, [_TAIL, 1 - _TAIL], method="nearest")
        low, high = (low, high) if low < high else (targets.min(), targets.max())
        rates = np.clip((targets - low) / (high - low), 0, 1)
        return cls(float(low), float(high), round(float(rates.mean() * (1 - rates.mean()) / rates.var()), 3))

    def outcomes(self, labels: np.ndarray) -> Outcomes:
        """`labels` is `(rows, 2)`: each row's target and its weight."""
        targets, weights = labels.astype(float).T
        trials = weights if self.by_weight else self.trials * (weights > 0)
        return Outcomes(trials, trials * np.clip((targets - self.low) / (self.high - self.low), 0, 1))
