"""Exact metrics. The sorting is done once, so that each resample of the rows costs one pass."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from scipy.special import entr

_CALIBRATION_BINS = 10


def _ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else np.nan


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
    """Each row's tenth of the weight, by prediction. Equal predictions share a bin."""
    ranks = np.unique(p, return_inverse=True)[1]
    mass = np.bincount(ranks, weights)
    before = (np.cumsum(mass) - mass) * _CALIBRATION_BINS / (mass.sum() or 1)
    return np.minimum(before.astype(int), _CALIBRATION_BINS - 1)[ranks]


class BaseScorer:
    """Gives the `metrics` of one model's predictions `p`, for any weights of the rows."""

    metrics: ClassVar[tuple[str, ...]]

    def __init__(self, y: np.ndarray, p: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> None:
        self.y, self.p = y, p
        self.losses = self.row_losses(y, p)
        self.bins = calibration_bins(p, weights)

    @staticmethod
    def row_losses(y: np.ndarray, p: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def __call__(self, weights: np.ndarray) -> list[float]:
        raise NotImplementedError

    def gaps(self, weights: np.ndarray) -> np.ndarray:
        """For each calibration bin, the sum of the predictions minus that of the labels, as a share of all rows."""
        return np.bincount(self.bins, weights * (self.p - self.y)) / (weights.sum() or np.nan)

    def bin_means(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean prediction and the mean label of each calibration bin that has rows."""
        mass = np.bincount(self.bins, weights)
        predicted, real = (np.bincount(self.bins, weights * x)[mass > 0] / mass[mass > 0] for x in (self.p, self.y))
        return predicted, real


class Scorer(BaseScorer):
    """For probabilities. A label between 0 and 1 counts as that share of its row's weight having clicked."""

    metrics = ("auc", "gauc", "log_loss", "normalized_entropy", "calibration_ratio", "calibration_error")

    def __init__(self, y: np.ndarray, p: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> None:
        super().__init__(y, p, weights, groups)
        ranks = np.unique(p, return_inverse=True)[1]
        self.auc = _Ranking(y, ranks, np.zeros(len(y), int))
        self.gauc = None if groups is None else _Ranking(y, ranks, groups)

    @staticmethod
    def row_losses(y: np.ndarray, p: np.ndarray) -> np.ndarray:
        tiny = np.finfo(float).eps
        click, other = (np.log(np.clip(chance, tiny, 1 - tiny)) for chance in (p, 1 - p))
        return -(y * click + (1 - y) * other)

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


class RegressionScorer(BaseScorer):
    """For predictions in the labels' own units."""

    metrics = ("rmse", "mae", "r2", "bias", "calibration_error")

    @staticmethod
    def row_losses(y: np.ndarray, p: np.ndarray) -> np.ndarray:
        return (p - y) ** 2

    def __call__(self, weights: np.ndarray) -> list[float]:
        total, errors = weights.sum(), self.p - self.y
        centred = self.y - self.y[weights.argmax()]  # so that equal labels have a variance of exactly 0
        variance = _ratio(weights @ (centred - _ratio(weights @ centred, total)) ** 2, total)
        loss = _ratio(weights @ self.losses, total)
        return [
            loss**0.5,
            _ratio(weights @ np.abs(errors), total),
            1 - _ratio(loss, variance),
            _ratio(weights @ errors, total),
            float(np.abs(self.gaps(weights)).sum()),
        ]
