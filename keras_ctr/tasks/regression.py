"""A number of any scale, such as a rating or a spend."""

import dataclasses
import math
from typing import Any

import keras
import numpy as np

from keras_ctr.data.moments import Moments
from keras_ctr.data.rows import LABEL, weights_of
from keras_ctr.fields.arrays import Arrays
from keras_ctr.io.labels import FINITE, LARGEST
from keras_ctr.layers.heads import Amount
from keras_ctr.tasks.base import Task, Wording
from keras_ctr.tasks.scorecards import RegressionScorecard

_SLOPE_VARIANCE = 0.1  # of the prior that keeps a calibration's slope near 1 on few rows, as that of a probability is


@dataclasses.dataclass(frozen=True)
class Regression(Task):
    """Predicts the mean of a number.

    The loss is the squared error over twice the targets' variance. That is the log likelihood of a normal
    distribution, so it has no unit and weighs as much as the log loss of a click.
    """

    kind = "regression"
    output = "prediction"
    loss = "mean_squared_error"
    score_name = "r2"
    rule = FINITE
    scorecard = RegressionScorecard
    words = Wording("Model report", "squared error", "mean label", "the mean")
    has_unit = True

    def accepts(self, labels: Any) -> Any:
        return abs(labels) < LARGEST

    def require_variety(self, moments: Moments, purpose: str = "Training") -> None:
        if not moments.lowest < moments.highest:
            raise ValueError(
                f"{purpose} needs more than 1 sample, with targets that differ, but every target is {moments.mean:g}."
            )

    def head(self) -> keras.Layer:
        return Amount()

    def start(self, head: keras.Layer, moments: Moments) -> None:
        head.centre.assign(moments.mean)
        head.deviation.assign(math.sqrt(moments.variance))
        head.negative.assign(float(moments.lowest < 0))

    def follow(self, head: keras.Layer, moments: Moments) -> None:
        if moments.lowest < 0:
            head.negative.assign(1.0)

    def metrics(self) -> list[keras.Metric]:
        return [keras.metrics.RootMeanSquaredError(name="rmse")]

    def for_loss(self, head: keras.Layer, y: Any, prediction: Any, weights: Any) -> tuple[Any, Any, Any]:
        unit = math.sqrt(2) * head.deviation
        return keras.ops.cast(y, "float32") / unit, prediction / unit, weights

    def variance(self, moments: Moments) -> float:
        return 0.25  # by the scale of the head

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (logits - targets) ** 2 / (2 * (targets.var(dtype=float) or 1))

    def score(self, logits: np.ndarray, rows: Arrays) -> float:
        y, weights = rows[LABEL], weights_of(rows)
        variance = Moments.of(y, weights).variance
        return 1 - np.average((logits - y) ** 2, weights=weights) / variance if variance else np.nan

    def calibration(self, logits: np.ndarray, rows: Arrays) -> tuple[float, float, float]:
        """By least squares. Few rows leave the slope near 1."""
        y, weights = rows[LABEL], weights_of(rows) / weights_of(rows).sum()
        centred, errors = logits - weights @ logits, y - logits - self.matching_shift(logits, rows)
        pull = weights @ errors**2 / (_SLOPE_VARIANCE * len(y))
        change = weights @ (centred * errors) / (weights @ centred**2 + pull + 1e-300)
        slope = 1 + float(np.clip(change, -0.95, 3))
        shift = self.matching_shift(slope * logits, rows)
        return slope, shift, float(weights @ self.losses(slope * logits + shift, y))

    def matching_shift(self, logits: np.ndarray, rows: Arrays) -> float:
        return float(np.average(rows[LABEL] - logits, weights=weights_of(rows)))
