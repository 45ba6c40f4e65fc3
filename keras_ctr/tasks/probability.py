"""What clicks and click rates share: a sigmoid, log loss, and Platt scaling."""

from typing import Any

import keras
import numpy as np
import scipy.optimize
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from keras_ctr import metrics
from keras_ctr.data.moments import Moments
from keras_ctr.data.rows import LABEL, weights_of
from keras_ctr.fields.arrays import Arrays
from keras_ctr.io.labels import as_column, refuse_rows
from keras_ctr.layers.heads import ClickProbability
from keras_ctr.tasks.base import Task, Wording
from keras_ctr.tasks.scorecards import ClickScorecard


class Probability(Task):
    """Targets from 0 to 1. One of 0.25 counts as a quarter of a click and three quarters of none."""

    output = "probability"
    loss = "binary_crossentropy"
    loss_name = "log_loss"
    score_name = "auc"
    bounds = (0, 1)
    scorecard = ClickScorecard
    words = Wording("Click model report", "log loss", "click rate", "the base rate")

    def require_variety(self, moments: Moments, purpose: str = "Training") -> None:
        if not (moments.lowest < 1 and moments.highest > 0):
            raise ValueError(
                f"{purpose} needs both classes, but found only one class: every label is {moments.mean:.0f}."
            )

    def head(self) -> keras.Layer:
        return ClickProbability()

    def start(self, head: keras.Layer, moments: Moments) -> None:
        head.bias.assign([logit(moments.mean)])

    def metrics(self) -> list[keras.Metric]:
        return [metrics.AUC()]

    def variance(self, moments: Moments) -> float:
        return moments.mean * (1 - moments.mean)

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        return expit(logits)

    def losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, logits) - targets * logits

    def score(self, logits: np.ndarray, rows: Arrays) -> float:
        weights = np.tile(weights_of(rows), 2) * np.append(1 - rows[LABEL], rows[LABEL])
        clicks, counted = np.repeat([0, 1], len(logits)), weights > 0
        if not np.ptp(clicks[counted]):
            return np.nan
        return roc_auc_score(clicks[counted], np.tile(logits, 2)[counted], sample_weight=weights[counted])

    def calibration(self, logits: np.ndarray, rows: Arrays) -> tuple[float, float, float]:
        """Few rows leave the slope near 1."""
        y, weights = rows[LABEL], weights_of(rows)
        weights, centre = weights / weights.sum(), logits.mean()
        centred, pull = logits - centre, np.array([5.0, 0.01]) / len(y)

        def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
            z = logits + change[0] * centred + change[1]
            errors = weights * (expit(z) - y)
            loss = weights @ self.losses(z, y) + pull @ change**2
            return loss, np.array([errors @ centred, errors.sum()]) + 2 * pull * change

        best = scipy.optimize.minimize(objective, np.zeros(2), jac=True, bounds=[(-0.95, 3), (None, None)], tol=1e-10)
        return 1 + best.x[0], best.x[1] - best.x[0] * centre, float(best.fun)

    def matching_shift(self, logits: np.ndarray, rows: Arrays) -> float:
        y, weights = rows[LABEL], weights_of(rows)
        return scipy.optimize.brentq(lambda shift: weights @ (expit(logits + shift) - y) + 1e-9 * shift, -1e3, 1e3)

    def look_sampled(self, logits: np.ndarray, rows: Arrays, rate: float) -> bool:
        """Whether the rows have more clicks than predicted, by over half of what the correction for `rate` took off."""
        return rate < 1 and self.matching_shift(logits, rows) > -np.log(rate) / 2

    def checked_predictions(self, values: Any, rows: int) -> np.ndarray:
        """It also takes the two columns of `predict_proba`."""
        p = np.asarray(values, float)
        p = as_column(p[:, 1] if p.shape[1:] == (2,) else p, rows, "probabilities")
        refuse_rows(p, ~is_share(p), "Probabilities must lie from 0 to 1")
        return p

    def show(self, value: float) -> str:
        return f"{100 * value:.3g}%"


def check_sample_rate(rate: float) -> None:
    if not 0 < rate <= 1:
        raise ValueError(f"`negative_sample_rate` must be above 0 and at most 1. Received: {rate!r}")


def is_share(values: Any) -> Any:
    return (values >= 0) & (values <= 1)
