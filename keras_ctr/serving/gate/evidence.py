"""What labelled rows show of a new model's loss and calibration, beyond luck."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.stats

from keras_ctr.tasks import Task

FEWEST = 10  # rows of each class, and groups; a standard error from fewer says nothing
# Two seeds of one recipe differ by some thousandths of the loss, and enough rows prove any difference.
_SEED_NOISE, _SHARE_OF_GAIN = 0.005, 0.1
_WIDEST_GAP = 0.2  # of the labels' scale; the click rate itself moves by a tenth from one day to the next


class Finding(NamedTuple):
    is_fine: bool
    sentence: str


@dataclasses.dataclass(frozen=True)
class LabelledRows:
    """One task's labels and weights, and each row's group, numbered from 0."""

    task: Task
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    def findings(self, new: np.ndarray, old: np.ndarray | None) -> Iterator[Finding]:
        """From both models' predictions. Without an old model, the new one must beat the mean label."""
        counted = self.y[self.weights > 0]
        rarer = min(np.sum(counted > counted.min(initial=np.inf)), np.sum(counted < counted.max(initial=-np.inf)))
        if min(rarer, self._group_count) < FEWEST:
            needed = f"{FEWEST} of each class, in as many groups"
            yield Finding(False, f"{len(counted):,} rows are too few to be evidence: it takes {needed}.")
        elif not np.isfinite(new).all():
            yield Finding(False, "Some of the new model's predictions are no finite numbers.")
        else:
            yield self._against_the_mean(new) if old is None else self._against(new, old)
            yield self._calibration(new)

    def _against(self, new: np.ndarray, old: np.ndarray) -> Finding:
        rise, luck = self._mean(self._row_losses(new) - self._row_losses(old))
        before, plain = (self._mean(self._row_losses(p))[0] for p in (old, self._mean(self.y)[0]))
        allowed = min(_SEED_NOISE * before, _SHARE_OF_GAIN * max(plain - before, 0))
        figures = f"its {self.task.words.loss} is {before + rise:.4g} against {before:.4g}"
        if rise > max(luck, allowed):
            return Finding(False, f"The new model is worse than the old one, by more than luck: {figures}.")
        return Finding(True, f"The new model is {'better' if -rise > luck else 'no worse'} than the old: {figures}.")

    def _against_the_mean(self, new: np.ndarray) -> Finding:
        gain, luck = self._mean(self._row_losses(self._mean(self.y)[0]) - self._row_losses(new))
        judgement = "better" if gain > luck else "not clearly better"
        figure = f"its {self.task.words.loss} is {self._mean(self._row_losses(new))[0]:.4g}"
        return Finding(gain > luck, f"The new model is {judgement} than {self.task.words.baseline}: {figure}.")

    def _calibration(self, new: np.ndarray) -> Finding:
        """Of all rows together, and of each tenth by the prediction."""
        task, card = self.task, self.task.scorecard(self.y, new, self.weights, None)
        overall = self._least(new - self.y)
        by_tenth = sum(self._least(np.where(card.bins == tenth, new - self.y, 0)) for tenth in np.unique(card.bins))
        widest = _WIDEST_GAP * card.scale(self.weights)
        said, real = (task.show(self._mean(values)[0]) for values in (new, self.y))
        means = f"it predicts {said} on average, and the {task.words.mean} is {real}"
        if overall > widest:
            return Finding(False, f"The new model is not calibrated: {means}.")
        if by_tenth > widest:
            said, real = map(task.show, max(np.stack(card.bin_means(self.weights), axis=1), key=np.ptp))
            where = f"where it predicts about {said}, the {task.words.mean} is {real}"
            return Finding(False, f"The new model is not calibrated: {where}.")
        return Finding(True, f"It is calibrated: {means}.")

    @functools.cached_property
    def _group_count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.groups, self.weights)))

    def _row_losses(self, predictions: np.ndarray | float) -> np.ndarray:
        return self.task.scorecard.row_losses(self.y, np.broadcast_to(predictions, self.y.shape))

    def _least(self, gaps: np.ndarray) -> float:
        """The size of their mean, less what may be luck."""
        mean, luck = self._mean(gaps)
        return max(abs(mean) - luck, 0)

    def _mean(self, values: np.ndarray) -> tuple[float, float]:
        """And the margin of its 95% interval. The rows of a group are lucky together, so each group is one draw."""
        mean, count = float(np.average(values, weights=self.weights)), self._group_count
        draws = np.bincount(self.groups, self.weights * (values - mean)) / self.weights.sum()
        return mean, float(scipy.stats.t.isf(0.025, count - 1) * np.sqrt(draws @ draws * count / (count - 1)))
