"""The figures of a report: metrics, their intervals, and the same for segments of the rows."""

import dataclasses
import functools
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.stats

from keras_ctr.reporting.segments import Segments
from keras_ctr.tasks.base import Task

FEWEST_UNITS = 6  # groups or rows; resampling fewer says nothing of the luck in them


@dataclasses.dataclass(frozen=True)
class Scored:
    """Checked labels and, by model, their predictions. A single model has the name `None`."""

    task: Task
    y: np.ndarray
    predictions: dict[Any, np.ndarray]
    weights: np.ndarray
    groups: np.ndarray | None = None

    @property
    def mean_label(self) -> float:
        return float(np.average(self.y, weights=self.weights)) if self.weights.any() else np.nan

    @property
    def units(self) -> np.ndarray:
        """What is resampled, numbered from 0: each row's group, or else the row itself."""
        return np.arange(len(self.y)) if self.groups is None else np.unique(self.groups, return_inverse=True)[1]

    @property
    def effective_units(self) -> float:
        """As how many units of equal weight they count (Kish, 1965)."""
        masses = np.bincount(self.units, self.weights)
        return float(masses.sum() ** 2 / (masses @ masses)) if masses.any() else 0.0

    def select(self, rows: np.ndarray) -> Self:
        predictions = {name: p[rows] for name, p in self.predictions.items()}
        groups = None if self.groups is None else self.groups[rows]
        return type(self)(self.task, self.y[rows], predictions, self.weights[rows], groups)


class Evaluation:
    """The metrics of scored rows. Their intervals come from a Poisson bootstrap, which runs when first needed."""

    def __init__(self, scored: Scored, resamples: int, seed: int) -> None:
        self.scored, self.task = scored, scored.task
        self._resamples, self._seed = resamples, seed
        self.scorecards = {
            name: self.task.scorecard(scored.y, p, scored.weights, scored.groups)
            for name, p in scored.predictions.items()
        }
        self._names = next(iter(self.scorecards.values())).metrics
        self._scores = np.array([scorecard(scored.weights) for scorecard in self.scorecards.values()])
        self._main = self._names.index(self.task.scorecard.main)
        self._merits = self.task.scorecard.sign * self._scores[:, self._main]  # more is better
        by_model = zip(self._names, self._scores.T.tolist(), strict=True)
        metrics = {metric: dict(zip(self.scorecards, values, strict=True)) for metric, values in by_model}
        self.metrics: dict[str, Any] = {metric: values.get(None, values) for metric, values in metrics.items()}

    @property
    def ranking(self) -> list[Any]:
        """The models' names, best first by the main metric."""
        names = list(self.scorecards)
        return [names[place] for place in np.argsort(-self._merits, kind="stable")]

    @functools.cached_property
    def _bootstrap(self) -> tuple[np.ndarray, np.ndarray]:
        """The metrics, `(resamples, models, metrics)`, and how far the calibration bins moved in each resample."""
        scored, rng = self.scored, np.random.default_rng(self._seed)
        units = scored.units
        gaps = {scorecard: scorecard.gaps(scored.weights) for scorecard in self.scorecards.values()}
        draws, moves = [], []
        for _ in range(self._resamples):  # all models are scored on the same ones, which pairs them
            weights = scored.weights * rng.poisson(size=units.max() + 1)[units]
            draws.append([scorecard(weights) for scorecard in gaps])
            moves.append([np.abs(scorecard.gaps(weights) - gap).sum() for scorecard, gap in gaps.items()])
        return np.array(draws), np.array(moves)

    @functools.cached_property
    def has_enough_units(self) -> bool:
        return round(self.scored.effective_units) >= FEWEST_UNITS

    def _widened(self, margins: np.ndarray) -> np.ndarray:
        """A bootstrap of few units understates their spread. This corrects it as Student's t does."""
        if not self.has_enough_units:
            return np.full_like(margins, np.inf)
        units = self.scored.effective_units
        by_student = scipy.stats.t.isf(0.025, units - 1) / scipy.stats.norm.isf(0.025)
        return margins * by_student * np.sqrt(units / (units - 1))

    def _estimates(self, values: np.ndarray, draws: np.ndarray) -> pd.DataFrame:
        low, high = _quantile(draws, [0.025, 0.975])
        below, above = self._widened(np.maximum([values - low, high - values], 0))
        columns = {"value": values, "low": values - below, "high": values + above}
        frame = pd.DataFrame(columns, pd.Index(self._names, name="metric"))
        return frame.drop(index="gauc", errors="ignore") if self.scored.groups is None else frame

    def intervals_of(self, name: Any) -> pd.DataFrame:
        model = list(self.scorecards).index(name)
        draws, moves = self._bootstrap
        frame = self._estimates(self._scores[model], draws[:, model])
        # Noise only adds to a sum of absolute gaps, so its resamples lie too high. The true sum falls short of the
        # measured one by no more than the gaps move.
        noise = self._widened(_quantile(moves[:, model], 0.975))
        frame.loc["calibration_error", "low"] = np.maximum(frame["value"]["calibration_error"] - noise, 0)
        return frame

    def behind_best(self) -> pd.DataFrame:
        """How far each model's AUC or RMSE is from the best, with 95% intervals that allow for picking the best.

        As in Tukey's test, the intervals hold for all pairs of models at once.
        """
        draws, _ = self._bootstrap
        merits, errors = self._merits, draws[..., self._main] - self._scores[:, self._main]
        errors = errors[:, :, None] - errors[:, None, :]
        spreads = np.sqrt(np.nanmean(errors**2, axis=0))
        factor = _quantile((np.abs(errors) / np.where(spreads > 0, spreads, 1)).max(axis=(1, 2)), 0.95)
        behind, margins = merits.max() - merits, self._widened(factor * spreads[merits.argmax()])
        columns = {"behind": behind, "behind_low": behind - margins, "behind_high": behind + margins}
        return pd.DataFrame(columns, pd.Index(list(self.scorecards), name="model"))

    def difference(self, model: Any, other: Any) -> pd.DataFrame:
        i, j = map(list(self.scorecards).index, (model, other))
        draws, _ = self._bootstrap
        return self._estimates(self._scores[i] - self._scores[j], draws[:, i] - draws[:, j])

    def of_segments(self, segments: Segments, title: Any) -> pd.DataFrame:
        """A row for each segment that has rows, and each model: the metrics and the ends of their intervals."""
        members = [(name, segments.codes == code) for code, name in enumerate(segments.names)]
        frames = [self._of_segment(name, rows) for name, rows in members if rows.any()]
        return pd.concat(frames).rename_axis(index={"segment": title})

    def _of_segment(self, name: Any, rows: np.ndarray) -> pd.DataFrame:
        part = Evaluation(self.scored.select(rows), self._resamples, self._seed)
        records = []
        for model in self.scorecards:
            record = {"rows": int(rows.sum()), self.task.scorecard.mean_column: part.scored.mean_label}
            for metric, (value, low, high) in part.intervals_of(model).iterrows():
                record |= {str(metric): value, f"{metric}_low": low, f"{metric}_high": high}
            records.append(record)
        if None in self.scorecards:
            return pd.DataFrame(records, pd.Index([name], dtype=object, name="segment"))
        return pd.DataFrame(records, pd.MultiIndex.from_product([[name], self.scorecards], names=["segment", "model"]))


def _quantile(draws: np.ndarray, levels: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # of a metric that is NaN in every resample
        return np.nanquantile(draws, levels, axis=0)
