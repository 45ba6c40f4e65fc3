"""Metrics for `compile` that stay right at rare click rates. Their names are fixed, whatever was made before."""

from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr._system import compat
from keras_ctr.backend import tensors

__all__ = ["AUC", "CalibrationRatio", "NormalizedEntropy"]

_LOGIT_RANGE = 16.0


def _flat(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[KerasTensor, KerasTensor, KerasTensor]:
    y, p = (ops.reshape(ops.cast(values, "float32"), [-1]) for values in (y_true, y_pred))
    weight = 1.0 if sample_weight is None else ops.reshape(ops.cast(sample_weight, "float32"), [-1])
    return y, ops.clip(p, 1e-7, 1 - 1e-7), ops.ones_like(y) * weight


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
        self.histogram = self.add_variable((2, bins), "zeros", dtype=tensors.WIDEST_FLOAT, name="histogram")

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        y, p, weight = _flat(y_true, y_pred, sample_weight)
        bins = self.histogram.shape[1]
        place = ops.cast((ops.log(p / (1 - p)) / _LOGIT_RANGE + 1) * (bins / 2), "int32")
        place, y = ops.clip(place, 0, bins - 1), ops.clip(y, 0, 1)
        by_class = ops.concatenate([weight * (1 - y), weight * y])  # a rate is some of each
        counts = ops.segment_sum(
            ops.cast(by_class, tensors.WIDEST_FLOAT), ops.concatenate([place, place + bins]), 2 * bins
        )
        self.histogram.assign_add(ops.reshape(counts, (2, bins)))

    def result(self) -> KerasTensor:
        others, clicks = ops.unstack(self.histogram.value)
        wins = ops.sum(clicks * (ops.cumsum(others) - others / 2))
        return ops.cast(ops.divide_no_nan(wins, ops.sum(clicks) * ops.sum(others)), self.dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"bins": self.histogram.shape[1]}


class _Totals(keras.metrics.Metric):
    """Sums of the weight, the clicks, the predictions and the log loss."""

    def __init__(self, name: str, dtype: str | None) -> None:
        super().__init__(name=name, dtype=dtype)
        self.totals = self.add_variable((4,), "zeros", dtype=tensors.WIDEST_FLOAT, name="totals")

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        y, p, weight = _flat(y_true, y_pred, sample_weight)
        terms = weight * ops.stack([ops.ones_like(y), y, p, _log_loss(y, p)])
        self.totals.assign_add(ops.sum(ops.cast(terms, tensors.WIDEST_FLOAT), axis=1))


def _log_loss(y: KerasTensor, p: KerasTensor) -> KerasTensor:
    return -y * ops.log(p) - (1 - y) * ops.log1p(-p)


@keras.saving.register_keras_serializable("keras_ctr")
class NormalizedEntropy(_Totals):
    """Log loss, divided by that of always predicting the scored rows' click rate (He et al., 2014). Lower is better."""

    def __init__(self, name: str = "normalized_entropy", dtype: str | None = None) -> None:
        super().__init__(name, dtype)
        compat.set_direction(self, "down")

    def result(self) -> KerasTensor:
        weight, clicks, _, loss = ops.unstack(self.totals.value)
        rate = ops.divide_no_nan(clicks, weight)
        entropy = ops.where((rate > 0) & (rate < 1), _log_loss(rate, rate), 0)
        return ops.cast(ops.divide_no_nan(ops.divide_no_nan(loss, weight), entropy), self.dtype)


@keras.saving.register_keras_serializable("keras_ctr")
class CalibrationRatio(_Totals):
    """Predicted clicks, divided by real ones. 1 is best; 0 means that there was no click."""

    def __init__(self, name: str = "calibration_ratio", dtype: str | None = None) -> None:
        super().__init__(name, dtype)

    def result(self) -> KerasTensor:
        _, clicks, predicted, _ = ops.unstack(self.totals.value)
        return ops.cast(ops.divide_no_nan(predicted, clicks), self.dtype)
