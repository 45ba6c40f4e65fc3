"""A report's exact metrics. The sorting is done once, so that each resample of the rows costs one pass."""

from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import entr

from keras_ctr.tasks.ranked_lists import RankedLists

_CALIBRATION_BINS = 10


def figure(value: float) -> str:
    """A number of any size, with about four digits."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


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
        wins = clicks * (below + others / 2)
        wins, clicks, others = (np.add.reduceat(by_cell, self.starts) for by_cell in (wins, clicks, others))
        both = (clicks > 0) & (others > 0)
        sizes = (clicks + others)[both]
        return _ratio(np.sum(sizes * wins[both] / (clicks * others)[both]), sizes.sum())


def _calibration_bins(ranks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's tenth of the weight, by the rank of its prediction. Equal predictions share a bin."""
    mass = np.bincount(ranks, weights)
    before = (np.cumsum(mass) - mass) * _CALIBRATION_BINS / (mass.sum() or 1)
    return np.minimum(before.astype(int), _CALIBRATION_BINS - 1)[ranks]


class Scorecard:
    """Gives the `metrics` of one model's predictions `p`, for any weights of the rows."""

    metrics: tuple[str, ...]
    main: ClassVar[str]  # the metric that ranks models
    sign: ClassVar[int]  # 1 if more of it is better, and -1 if less is
    details: ClassVar[tuple[str, ...]]  # the further metrics in `compare`'s table
    level: ClassVar[tuple[str, float]]  # the metric that compares the mean prediction with the mean label; its ideal
    mean_column: ClassVar[str]  # of the mean label, in a table of segments
    panels: ClassVar[tuple[str, ...]]  # the curves that are drawn

    def __init__(self, y: np.ndarray, p: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> None:
        self.y, self.p = y, p
        self.losses = self.row_losses(y, p)
        self.ranks = np.unique(p, return_inverse=True)[1]
        self.bins = _calibration_bins(self.ranks, weights)

    @staticmethod
    def row_losses(y: np.ndarray, p: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def __call__(self, weights: np.ndarray) -> list[float]:
        raise NotImplementedError

    def scale(self, weights: np.ndarray) -> float:
        """What a gap between predictions and labels is large or small against."""
        raise NotImplementedError

    @staticmethod
    def gain(intervals: pd.DataFrame) -> tuple[float, float, float]:
        """The share of the baseline's loss that the model saves, and the two ends of its interval."""
        raise NotImplementedError

    @staticmethod
    def meaning(metrics: pd.Series) -> str:
        """A sentence that says what the main metric's value means."""
        raise NotImplementedError

    def gaps(self, weights: np.ndarray) -> np.ndarray:
        """For each calibration bin, the sum of the predictions minus that of the labels, as a share of all rows."""
        return np.bincount(self.bins, weights * (self.p - self.y)) / (weights.sum() or np.nan)

    def bin_means(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean prediction and the mean label of each calibration bin that has rows."""
        mass = np.bincount(self.bins, weights)
        predicted, real = (np.bincount(self.bins, weights * x)[mass > 0] / mass[mass > 0] for x in (self.p, self.y))
        return predicted, real


class ClickScorecard(Scorecard):
    """For probabilities. A label between 0 and 1 counts as that share of its row's weight having clicked."""

    metrics: tuple[str, ...]
    metrics = ("auc", "gauc", "log_loss", "normalized_entropy", "calibration_ratio", "calibration_error")
    main, sign = "auc", 1
    details = ("log_loss",)
    level = ("calibration_ratio", 1.0)
    mean_column = "click_rate"
    panels = ("roc", "precision", "calibration", "lift")

    def __init__(self, y: np.ndarray, p: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> None:
        super().__init__(y, p, weights, groups)
        self.auc = _Ranking(y, self.ranks, np.zeros(len(y), int))
        self.gauc = None if groups is None else _Ranking(y, self.ranks, groups)
        self.lists = None if groups is None else RankedLists(y, self.ranks, groups)
        self.metrics += RankedLists.metrics if self.lists else ()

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
            *(self.lists(weights) if self.lists else ()),
        ]

    def scale(self, weights: np.ndarray) -> float:
        rate = float(np.average(self.y, weights=weights))
        return min(rate, 1 - rate)

    @staticmethod
    def gain(intervals: pd.DataFrame) -> tuple[float, float, float]:
        value, low, high = intervals.loc["normalized_entropy"]
        return 1 - value, 1 - high, 1 - low

    @staticmethod
    def meaning(metrics: pd.Series) -> str:
        auc = metrics["auc"]
        return f"Its AUC is {auc:.4f}: it ranks a click above a non-click in {auc:.0%} of such pairs."


class RegressionScorecard(Scorecard):
    """For predictions in the labels' own units."""

    metrics = ("rmse", "mae", "r2", "bias", "calibration_error")
    main, sign = "rmse", -1
    details = ("mae", "r2")
    level = ("bias", 0.0)
    mean_column = "mean_label"
    panels = ("calibration", "errors")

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

    def scale(self, weights: np.ndarray) -> float:
        return float(np.average(np.abs(self.y - np.average(self.y, weights=weights)), weights=weights))

    @staticmethod
    def gain(intervals: pd.DataFrame) -> tuple[float, float, float]:
        return tuple(intervals.loc["r2"])

    @staticmethod
    def meaning(metrics: pd.Series) -> str:
        return f"Its RMSE is {figure(metrics['rmse'])}, and it misses a label by {figure(metrics['mae'])} on average."
