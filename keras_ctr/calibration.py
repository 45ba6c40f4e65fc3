"""Makes a model's predictions match the labels. The correction lives in its head, and so in its export."""

import warnings
from typing import Any

import numpy as np

from keras_ctr.engine.encoding import encode
from keras_ctr.exceptions import DataWarning
from keras_ctr.fields.arrays import Arrays
from keras_ctr.models.base import CTRModel, model_of
from keras_ctr.tasks.probability import Probability, check_sample_rate

MOST_ROWS = 1_000_000


def calibrate(
    model: CTRModel, X: Any, y: Any = None, sample_weight: Any = None, negative_sample_rate: float | None = None
) -> None:
    """Fits the slope and shift of a model's logit (Platt scaling) on rows that it was not trained on.

    It replaces any earlier calibration, and keeps the order of the predictions.

    Args:
        model: The model to change.
        X: The rows, or what `kc.read` returns. At most a million of them are used.
        y: Their labels.
        sample_weight: Their weights.
        negative_sample_rate: The share of the negatives that these rows kept. By default they kept all.
    """
    model, rate = model_of(model), 1.0 if negative_sample_rate is None else negative_sample_rate
    check_sample_rate(rate)
    if rate != 1 and not isinstance(model.task, Probability):
        raise ValueError(f"`negative_sample_rate` is for one label of clicks, not for a {model.task.kind} task.")
    rows = encode(model.encoder, X, y, sample_weight, model.task)
    model.task.require_variety(rows.moments, "Calibration")
    arrays = rows.sample(MOST_ROWS)
    if negative_sample_rate is None and (trained_at := model.negative_sample_rate or 1) < 1:
        _warn_if_sampled(model, arrays, trained_at)
    slope, shift, _ = model.task.calibration(model.predict_logits(arrays), arrays)
    set_calibration(model, slope, shift, rate)


def _warn_if_sampled(model: CTRModel, arrays: Arrays, rate: float) -> None:
    logits = model.predict_logits(arrays, calibrated=True)
    if isinstance(model.task, Probability) and model.task.look_sampled(logits, arrays, rate):
        warnings.warn(
            f"The model was trained with negative_sample_rate={rate:g}, and these rows look sampled too, so "
            "calibrating on them cancels that correction. Pass their `negative_sample_rate`, or 1 if they kept all.",
            DataWarning,
            stacklevel=3,
        )


def set_calibration(model: CTRModel, slope: Any, shift: Any, negative_sample_rate: float) -> None:
    """Adding log w to the logit turns p into p / (p + (1 - p) / w) (He et al., 2014)."""
    model.negative_sample_rate = model.negative_sample_rate or float(negative_sample_rate)
    model.task.calibrate(model.parts.head, slope, shift + np.log(negative_sample_rate))
