"""Exact metrics. The sorting is done once, so that each resample of the rows costs one pass."""

from __future__ import annotations

import numpy as np
from scipy.special import entr

METRICS = ("auc", "gauc", "log_loss", "normalized_entropy", "calibration_ratio", "calibration_error")
_CALIBRATION_BINS = 10


def _ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else np.nan


def row_losses(y: np.ndarray, p: np.ndarray) -> np.ndarray:
    tiny = np.finfo(float).eps
    return -np.log(np.clip(np.where(y > 0, p, 1 - p), tiny, 1 - tiny))


class _Ranking:
    """The mean of the groups' AUCs, weighted by their rows, over the groups that have both classes."""

    def __init__(self, y: np.ndarray, ranks: np.ndarray, groups: np.ndarray) -> None:
        self.y = y
        cells, self.cell_of_row = np.unique(groups * len(y) + ranks, return_inverse=True)
        _, self.starts, self.group_of_cell = np.unique(cells // len(y), return_index=True, return_inverse=True)

    def __call__(self, weights: np.ndarray) -> float:
        clicks, others = (np.bincount(self.cell_of_row, weights * part) for part in (self.y, 1 - self.y))
        below = np.cumsum(others) - others
        below -= below[self.starts][self.group_of_cell]
        wins, clicks, others = (
            np.add.reduceat(x, self.starts) for x in (clicks * (below + others / 2), clicks, others)
        )
        both = (clicks > 0) & (others > 0)
        sizes = (clicks + others)[both]
        return _ratio(np.sum(sizes * wins[both] / (clicks * others)[both]), sizes.sum())


def calibration_bins(p: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's tenth of the weight, by probability. Equal probabilities share a bin."""
    ranks = np.unique(p, return_inverse=True)[1]
    mass = np.bincount(ranks, weights)
    before = (np.cumsum(mass) - mass) * _CALIBRATION_BINS / (mass.sum() or 1)
    return np.minimum(before.astype(int), _CALIBRATION_BINS - 1)[ranks]


class Scorer:
    """Gives the `METRICS` of one model's probabilities, for any weights of the rows."""

    def __init__(self, y: np.ndarray, p: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> None:
        self.y, self.p, self.losses, self.bins = y, p, row_losses(y, p), calibration_bins(p, weights)
        ranks = np.unique(p, return_inverse=True)[1]
        self.auc = _Ranking(y, ranks, np.zeros(len(y), int))
        self.gauc = None if groups is None else _Ranking(y, ranks, groups)

    def __call__(self, weights: np.ndarray) -> list[float]:
        total, clicks = weights.sum(), weights @ self.y
        loss, rate = _ratio(weights @ self.losses, total), _ratio(clicks, total)
        return [
            self.auc(weights),
            self.gauc(weights) if self.gauc else np.nan,
            loss,
            _ratio(loss, entr(rate) + entr(1 - rate) if 0 < rate < 1 else 0),
            _ratio(weights @ self.p, clicks),
            float(np.abs(self.gaps(weights)).sum()),
        ]

    def gaps(self, weights: np.ndarray) -> np.ndarray:
        """For each calibration bin, predicted minus real clicks, as a share of all rows."""
        return np.bincount(self.bins, weights * (self.p - self.y)) / (weights.sum() or np.nan)
