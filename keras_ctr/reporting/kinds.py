"""All that a report does differently for clicks, rates and regression."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from keras_ctr.io import labels
from keras_ctr.reporting.scores import BaseScorer, RegressionScorer, Scorer
from keras_ctr.tasks.binary import Binary, as_clicks, two_classes


class Kind:
    """How the predictions of one kind of task are checked, scored and put into words."""

    name: ClassVar[str]  # as `task=` takes it
    title: ClassVar[str] = "Click model report"
    scorer: ClassVar[type[BaseScorer]]
    main: ClassVar[str]  # the metric that ranks models
    sign: ClassVar[int]  # 1 if more of it is better, and -1 if less is
    details: ClassVar[tuple[str, ...]]  # the further metrics in `compare`'s table
    level: ClassVar[tuple[str, float]]  # the metric that compares the mean prediction with the mean label; its ideal
    mean_column: ClassVar[str]
    panels: ClassVar[tuple[str, ...]]
    # The words for the row's loss, the mean label, and the model that always predicts that mean.
    loss_words: ClassVar[str]
    mean_words: ClassVar[str]
    baseline_words: ClassVar[str]

    def labels(self, y: np.ndarray, classes: tuple[Any, ...] | None) -> np.ndarray:
        """Checked labels as floats. `classes` are those that a model was trained on, the click last."""
        return _finite(y, "Labels")

    def predictions(self, values: Any, rows: int) -> np.ndarray:
        return _finite(labels.as_column(values, rows, "predictions"), "Predictions")

    def gain(self, intervals: pd.DataFrame) -> tuple[float, float, float]:
        """The share of the baseline's loss that the model saves, and the two ends of its interval."""
        raise NotImplementedError

    def scale(self, y: np.ndarray, weights: np.ndarray) -> float:
        """What a gap between predictions and labels is large or small against."""
        raise NotImplementedError

    def headline(self, y: np.ndarray, weights: np.ndarray) -> str:
        raise NotImplementedError

    def meaning(self, metrics: pd.Series) -> str:
        """A sentence that says what the main metric's value means."""
        raise NotImplementedError

    def show(self, value: float) -> str:
        """A label or a prediction, for a sentence."""
        return figure(value)


class Clicks(Kind):
    name = "binary"
    scorer = Scorer
    main, sign = "auc", 1
    details = ("log_loss",)
    level = ("calibration_ratio", 1.0)
    mean_column = "click_rate"
    panels = ("roc", "precision", "calibration", "lift")
    loss_words, mean_words, baseline_words = "log loss", "click rate", "the base rate"

    def labels(self, y: np.ndarray, classes: tuple[Any, ...] | None) -> np.ndarray:
        if classes is None:
            return as_clicks(y).astype(float)
        two_classes(pd.unique(y), np.array(classes))
        return Binary(classes).targets(y).astype(float)

    def predictions(self, values: Any, rows: int) -> np.ndarray:
        p = np.asarray(values, float)
        p = labels.as_column(p[:, 1] if p.shape[1:] == (2,) else p, rows, "probabilities")
        return _shares(p, "Probabilities")

    def gain(self, intervals: pd.DataFrame) -> tuple[float, float, float]:
        value, low, high = intervals.loc["normalized_entropy"]
        return 1 - value, 1 - high, 1 - low

    def scale(self, y: np.ndarray, weights: np.ndarray) -> float:
        rate = float(np.average(y, weights=weights))
        return min(rate, 1 - rate)

    def headline(self, y: np.ndarray, weights: np.ndarray) -> str:
        return f"{len(y):,} rows, {int(y.sum()):,} clicks"

    def meaning(self, metrics: pd.Series) -> str:
        auc = metrics["auc"]
        return f"Its AUC is {auc:.4f}: it ranks a click above a non-click in {auc:.0%} of such pairs."

    def show(self, value: float) -> str:
        return f"{100 * value:.3g}%"


class Rates(Clicks):
    name = "rate"

    def labels(self, y: np.ndarray, classes: tuple[Any, ...] | None) -> np.ndarray:
        return _shares(_finite(y, "Rates"), "Rates")

    def headline(self, y: np.ndarray, weights: np.ndarray) -> str:
        return f"{len(y):,} rows, {weights.sum():,.0f} impressions, {weights @ y:,.0f} clicks"


class Regression(Kind):
    name = "regression"
    title = "Model report"
    scorer = RegressionScorer
    main, sign = "rmse", -1
    details = ("mae", "r2")
    level = ("bias", 0.0)
    mean_column = "mean_label"
    panels = ("calibration", "errors")
    loss_words, mean_words, baseline_words = "squared error", "mean label", "the mean"

    def gain(self, intervals: pd.DataFrame) -> tuple[float, float, float]:
        value, low, high = intervals.loc["r2"]
        return value, low, high

    def scale(self, y: np.ndarray, weights: np.ndarray) -> float:
        return float(np.average(np.abs(y - np.average(y, weights=weights)), weights=weights))

    def headline(self, y: np.ndarray, weights: np.ndarray) -> str:
        return f"{len(y):,} rows, with labels from {figure(y.min())} to {figure(y.max())}"

    def meaning(self, metrics: pd.Series) -> str:
        return f"Its RMSE is {figure(metrics['rmse'])}, and it misses a label by {figure(metrics['mae'])} on average."


_KINDS = {kind.name: kind for kind in (Clicks(), Rates(), Regression())}


def named(task: str) -> Kind:
    if not isinstance(task, str) or task not in _KINDS:
        raise ValueError(f"`task` must be one of {list(_KINDS)}. Received: task={task!r}")
    return _KINDS[task]


def inferred(y: np.ndarray, predictions: list[Any], is_weighted: bool) -> Kind:
    """The kind that labels and bare predictions plainly are. What could be a mistake is refused."""
    distinct = pd.Series(pd.unique(y)).infer_objects()
    if distinct.dtype.kind not in "iuf" or set(distinct) <= {-1, 0, 1}:
        return Clicks()
    low, high = distinct.min(), distinct.max()
    arrays = [np.asarray(p, float) for p in predictions]
    are_shares = [((p >= 0) & (p <= 1)).all() for p in arrays]
    are_classes = any(np.isin(p, (0, 1)).all() for p in arrays)  # as when the two arguments are swapped
    if is_weighted and low >= 0 and high <= 1 and all(are_shares) and not are_classes:
        return Rates()
    if len(distinct) > 2 and not any(are_shares) and all(low <= np.nanmean(p) <= high for p in arrays):
        return Regression()
    raise ValueError(
        f"Labels must be binary (0/1, -1/1 or False/True), but found {labels.show(distinct)}. Turn them into clicks "
        "first, as in `ratings >= 4`, or say what they are with `task='regression'` or `task='rate'`."
    )


def figure(value: float) -> str:
    """A number of any size, with about four digits."""
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def _finite(values: np.ndarray, what: str) -> np.ndarray:
    numbers = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~np.isfinite(numbers)).any():
        raise ValueError(f"{what} must be finite numbers, but row {bad.argmax()} has {values[bad].tolist()[0]!r}.")
    return numbers


def _shares(values: np.ndarray, what: str) -> np.ndarray:
    if (bad := ~((values >= 0) & (values <= 1))).any():
        raise ValueError(f"{what} must lie from 0 to 1, but row {bad.argmax()} has {values[bad][0]}.")
    return values
