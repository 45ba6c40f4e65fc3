"""Platt scaling: a slope and a shift for the logit of a probability."""

from __future__ import annotations

import numpy as np
import scipy.optimize
from scipy.special import expit

from keras_ctr.data.rows import LABEL, weights_of
from keras_ctr.fields.arrays import Arrays


def platt(logits: np.ndarray, rows: Arrays) -> tuple[float, float, float]:
    """Returns the slope and the shift with the least log loss, and that loss. Few rows leave the slope near 1."""
    y, weights = rows[LABEL], weights_of(rows)
    weights, centre = weights / weights.sum(), logits.mean()
    centred, pull = logits - centre, np.array([5.0, 0.01]) / len(y)

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        z = logits + change[0] * centred + change[1]
        errors = weights * (expit(z) - y)
        loss = weights @ (np.logaddexp(0, z) - y * z) + pull @ change**2
        return loss, np.array([errors @ centred, errors.sum()]) + 2 * pull * change

    best = scipy.optimize.minimize(objective, np.zeros(2), jac=True, bounds=[(-0.95, 3), (None, None)], tol=1e-10)
    return 1 + best.x[0], best.x[1] - best.x[0] * centre, float(best.fun)


def steady_shift(slope: float, logits: list[np.ndarray], parts: list[Arrays]) -> float:
    """The shift that matches the click rate, given the training rows and then the validation rows.

    A few validation rows give a noisy rate, so their own shift counts only as far as it clearly differs from that
    of all rows.
    """
    columns = [(slope * z, part[LABEL], weights_of(part)) for z, part in zip(logits, parts, strict=True)]
    pooled = _matching_shift(*map(np.concatenate, zip(*columns, strict=True)))
    z, y, weights = columns[-1]
    return pooled + clear_shift(z + pooled, y, weights)


def clear_shift(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """The shift that matches the click rate, less the part that may be luck. Within two standard errors it is 0."""
    p = expit(logits)
    surprise = (weights @ (y - p)) ** 2 / (weights**2 @ (p * (1 - p)) + 1e-9)
    if surprise <= 4 or np.ptp(y[weights > 0]) == 0:
        return 0.0
    return (1 - 4 / surprise) * _matching_shift(logits, y, weights)


def _matching_shift(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    return scipy.optimize.brentq(lambda shift: weights @ (expit(logits + shift) - y) + 1e-9 * shift, -1e3, 1e3)
