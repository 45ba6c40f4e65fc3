"""A label of two classes, such as a click."""

import dataclasses
import numbers
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from keras import KerasTensor, ops
from sklearn.utils.multiclass import type_of_target

from keras_ctr.data.rows import Rows
from keras_ctr.exceptions import DataWarning
from keras_ctr.fields.arrays import Arrays
from keras_ctr.io.labels import is_click, show
from keras_ctr.io.tables import Table
from keras_ctr.parsing.tokens import factorize
from keras_ctr.tasks.probability import Probability

_FOR_NUMBERS = "To predict ratings, amounts or rates, use kc.CTRRegressor (--task regression or rate)."
_LIKE_NO_CLICK = r"(?i)(no|not|non|un|neg|false|miss|skip|ignore|view|impression)"
_TARGETS = {"0": 0, "-1": 0, "false": 0, "1": 1, "true": 1}


@dataclasses.dataclass(frozen=True)
class Binary(Probability):
    """Predicts the probability of a click.

    Args:
        classes: The label of no click, then that of a click. By default they are 0/1, -1/1 or False/True.
    """

    kind = "binary"
    rule = "Labels must be binary (0/1, -1/1 or False/True)"

    classes: tuple[Any, ...] | None = None

    def accepts(self, labels: Any) -> Any:
        return (labels == 0) | (abs(labels) == 1)

    def _check(self, table: Table) -> None:
        self.check_labels(table.distinct_labels(), table.label_source)

    def check_labels(self, labels: np.ndarray, source: str) -> None:
        distinct = pd.unique(labels)
        if self.classes is not None:
            two_classes(distinct, np.array(self.classes), source)
        elif not are_plain_clicks(distinct.tolist()):
            raise ValueError(
                f"{source}{self.rule}, but found {show(distinct)}. Turn them into clicks first, as in `ratings >= 4`, "
                "or predict them as they are, with task='regression' or task='rate'."
            )

    def read(self, labels: np.ndarray, table: Table | None) -> np.ndarray:
        return labels if table is None else table.as_classes(labels)

    def numbers(self, labels: np.ndarray) -> np.ndarray:
        other, click = self.classes or (0, 1)
        if are_plain_clicks([other, click]):
            return (is_click(labels) == is_click(click)).astype(float)
        return (labels == click).astype(float)

    def checked_targets(self, labels: Any) -> KerasTensor:
        return ops.cast(is_click(super().checked_targets(labels)), "float32")

    def with_classes(self, classes: Any) -> Self:
        return dataclasses.replace(self, classes=tuple(classes)) if classes else self

    @property
    def recorded_classes(self) -> list[Any] | None:
        return list(self.classes) if self.classes else None

    def class_weights(self, class_weight: Any, rows: Rows | None) -> dict[int, float]:
        if class_weight == "balanced" and rows is not None:
            self.require_variety(rows.moments)
            return {0: 0.5 / (1 - rows.moments.mean), 1: 0.5 / rows.moments.mean}
        if not isinstance(class_weight, Mapping):
            raise ValueError(f"`class_weight` must be a dict or, for a table, 'balanced'. Received: {class_weight!r}")
        weights = {0: 1.0, 1: 1.0}
        for label, weight in class_weight.items():
            target = _TARGETS.get(str(label).lower().removesuffix(".0"))
            if target is None or not (isinstance(weight, numbers.Real) and 0 <= float(weight) < np.inf):
                raise ValueError(
                    f"`class_weight` takes the labels 0 and 1, and weights from 0 up. Received: {label!r}: {weight!r}"
                )
            weights[target] = float(weight)
        return weights

    def noise(self, predictions: np.ndarray, rows: Arrays) -> np.ndarray:
        return predictions * (1 - predictions)

    def headline(self, y: np.ndarray, weights: np.ndarray) -> str:
        return f"{len(y):,} rows, {int(y.sum()):,} clicks"


def are_plain_clicks(labels: Iterable[Any]) -> bool:
    """Whether they are of 0/1, -1/1 or False/True, which are one way of saying it."""
    found = set(labels)
    return found <= {0, 1} or found <= {-1, 1}


def with_positive(classes: np.ndarray, positive: Any) -> Binary:
    """The task of two sorted `classes`, of which `positive` is the click, or else the second."""
    other, click = classes.tolist()
    if positive is None:
        if isinstance(click, str) and re.match(_LIKE_NO_CLICK, click) and not re.match(_LIKE_NO_CLICK, other):
            warnings.warn(
                f"The click is taken to be {click!r}, the second class in sorted order. If it is {other!r}, say so "
                f"(`positive={other!r}`, --positive).",
                DataWarning,
                stacklevel=4,
            )
        return Binary((other, click))
    codes, tokens = factorize(pd.Series([positive, other, click], dtype=object).map(str))
    wanted, *texts = tokens.take(codes).to_pylist()
    matches = [wanted == text or positive == label for text, label in zip(texts, (other, click), strict=True)]
    if not any(matches):
        raise ValueError(f"`positive={positive!r}` is not one of the labels, which are {show(classes)}.")
    return Binary((other, click) if matches[1] else (click, other))


def two_classes(found: np.ndarray, known: Any, source: str = "") -> np.ndarray:
    """Checks the labels `found` against the `known` classes or, if there are none, takes them as the classes."""
    if known is not None:
        known = two_classes(np.asarray(known), None)
        allowed = {*known.tolist(), *((-1, 0) if are_plain_clicks(known.tolist()) else ())}
        if not set(found.tolist()) <= allowed or len(found) > 2:
            raise ValueError(f"{source}The labels must be {show(known)}, but found {show(found)}.")
        return known
    if len(found) == 1:
        raise ValueError(f"{source}Training needs two classes, but found only one class: {show(found)}.")
    if found.dtype.kind == "f" and (not np.isfinite(found).all() or type_of_target(found) == "continuous"):
        raise ValueError(
            f"{source}Unknown label type: continuous. Expected two classes, but found {show(found)}. {_FOR_NUMBERS}"
        )
    if len(found) > 2 or len({isinstance(label, str) for label in found}) > 1:
        raise ValueError(
            f"{source}Only binary classification is supported. The labels are {show(found)}: "
            f"turn them into clicks first, as in `ratings >= 4`. {_FOR_NUMBERS}"
        )
    return np.sort(found)
