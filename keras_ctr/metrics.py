"""Metrics for `compile` that stay right at rare click rates. Their names are fixed, whatever was made before."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from keras_ctr._system import compat

__all__ = ["AUC", "CalibrationRatio", "NormalizedEntropy"]

_LOGIT_RANGE = 16.0


def _flat(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    y, p = (tf.reshape(tf.cast(values, tf.float32), [-1]) for values in (y_true, y_pred))
    weight = tf.ones_like(y) * (1.0 if sample_weight is None else tf.reshape(tf.cast(sample_weight, tf.float32), [-1]))
    return y, tf.clip_by_value(p, 1e-7, 1 - 1e-7), weight


@keras.saving.register_keras_serializable("keras_ctr")
class AUC(keras.metrics.Metric):
    """The area under the ROC curve, from a histogram whose `bins` are evenly spaced in logits, from -16 to 16.

    Example:
        >>> float(AUC()([0, 1, 0, 1], [0.0001, 0.0002, 0.0003, 0.0004]))
        0.75
    """

    def __init__(self, bins: int = 8192, name: str = "auc", dtype: str | None = None) -> None:
        super().__init__(name=name, dtype=dtype)
        compat.set_direction(self, "up")
        self.histogram = self.add_variable((2, bins), "zeros", dtype="float64", name="histogram")

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        y, p, weight = _flat(y_true, y_pred, sample_weight)
        bins = self.histogram.shape[1]
        place = tf.cast((tf.math.log(p / (1 - p)) / _LOGIT_RANGE + 1) * (bins / 2), tf.int32)
        place, y = tf.clip_by_value(place, 0, bins - 1), tf.clip_by_value(y, 0, 1)
        by_class = tf.cast(tf.concat([weight * (1 - y), weight * y], axis=0), tf.float64)  # a rate is some of each
        counts = tf.math.unsorted_segment_sum(by_class, tf.concat([place, place + bins], axis=0), 2 * bins)
        self.histogram.assign_add(tf.reshape(counts, (2, bins)))

    def result(self) -> tf.Tensor:
        others, clicks = tf.unstack(self.histogram.value)
        wins = tf.reduce_sum(clicks * (tf.cumsum(others) - others / 2))
        return tf.cast(tf.math.divide_no_nan(wins, tf.reduce_sum(clicks) * tf.reduce_sum(others)), self.dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"bins": self.histogram.shape[1]}


class _Totals(keras.metrics.Metric):
    """Sums of the weight, the clicks, the predictions and the log loss."""

    def __init__(self, name: str, dtype: str | None) -> None:
        super().__init__(name=name, dtype=dtype)
        self.totals = self.add_variable((4,), "zeros", dtype="float64", name="totals")

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        y, p, weight = _flat(y_true, y_pred, sample_weight)
        terms = weight * tf.stack([tf.ones_like(y), y, p, _log_loss(y, p)])
        self.totals.assign_add(tf.reduce_sum(tf.cast(terms, tf.float64), axis=1))


def _log_loss(y: tf.Tensor, p: tf.Tensor) -> tf.Tensor:
    return -tf.math.xlogy(y, p) - tf.math.xlog1py(1 - y, -p)


@keras.saving.register_keras_serializable("keras_ctr")
class NormalizedEntropy(_Totals):
    """Log loss, divided by that of always predicting the scored rows' click rate (He et al., 2014). Lower is better."""

    def __init__(self, name: str = "normalized_entropy", dtype: str | None = None) -> None:
        super().__init__(name, dtype)
        compat.set_direction(self, "down")

    def result(self) -> tf.Tensor:
        weight, clicks, _, loss = tf.unstack(self.totals.value)
        rate = tf.math.divide_no_nan(clicks, weight)
        return tf.cast(tf.math.divide_no_nan(loss, weight * _log_loss(rate, rate)), self.dtype)


@keras.saving.register_keras_serializable("keras_ctr")
class CalibrationRatio(_Totals):
    """Predicted clicks, divided by real ones. 1 is best; 0 means that there was no click."""

    def __init__(self, name: str = "calibration_ratio", dtype: str | None = None) -> None:
        super().__init__(name, dtype)

    def result(self) -> tf.Tensor:
        _, clicks, predicted, _ = tf.unstack(self.totals.value)
        return tf.cast(tf.math.divide_no_nan(predicted, clicks), self.dtype)
