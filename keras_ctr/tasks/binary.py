"""A table with labels of any two classes, whether it is in memory or in files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from keras_ctr import feed, labels
from keras_ctr.encoder import FieldEncoder
from keras_ctr.io.files import Files, Selection
from keras_ctr.rows import LABEL, WEIGHT, Rows
from keras_ctr.tables import FrameTable, as_table


class Examples:
    """Checks the labels against `classes`, or finds the two classes."""

    def __init__(self, X: Any, y: Any = None, sample_weight: Any = None, *, classes: Any = None) -> None:
        self.table = as_table(X)
        self.has_names = isinstance(X, Files) or all(isinstance(name, str) for name in getattr(X, "columns", [0]))
        if not len(self.table):
            raise ValueError(f"{self.table.source} has no rows.")
        if not self.table.columns:  # in scikit-learn's words
            raise ValueError(f"Found 0 feature(s) (shape=({len(self.table)}, 0)) while a minimum of 1 is required.")
        if isinstance(X, Files):
            feed.refuse_labels_beside_files(y, sample_weight)
            self.classes = _two_classes(X.classes(), classes, f"Column {X.label!r} of {X.source}: ")
            self.table = X.with_click(self.classes[1])
            return
        if y is None:
            raise ValueError("CTRClassifier requires y to be passed, but the target y is None.")
        y = np.asarray(y)
        y = labels.as_column(column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y, len(self.table), "labels")
        labels.require_present(y)
        self.classes = _two_classes(pd.Series(pd.unique(y)).infer_objects().to_numpy(), classes)
        self.clicks, self.weights = y == self.classes[1], labels.as_weights(sample_weight, len(y))

    def select(self, wanted: Callable[[np.ndarray], np.ndarray]) -> Examples:
        """The rows whose positions `wanted` marks."""
        if isinstance(self.table, Files):
            return Examples(Selection(self.table, wanted), classes=self.classes)
        marks = wanted(np.arange(len(self.table)))
        weights = None if self.weights is None else self.weights[marks]
        return Examples(
            cast(FrameTable, self.table).frame[marks],
            self.classes[1 * self.clicks[marks]],
            weights,
            classes=self.classes,
        )

    def sample(self, columns: Sequence[str]) -> tuple[pd.DataFrame, np.ndarray]:
        """Some rows of `columns`, and their clicks."""
        if isinstance(self.table, Files):
            sample = self.table.sample([*columns, *self.table.targets])
            return sample, self.table.targets_of(sample)[LABEL]
        sample = self.table.sample(columns)
        return sample, self.clicks[sample.index].astype(float)

    def rows(self, encoder: FieldEncoder) -> Rows:
        """The encoded rows. Weights get a mean of 1, so that their unit does not change the regularisation."""
        rows = feed.labelled(
            encoder, self.table, *([] if isinstance(self.table, Files) else [self.clicks, self.weights])
        )
        mean = np.float32(rows.mean_weight)
        return rows if mean == 1 else rows.map(lambda arrays: arrays | {WEIGHT: arrays[WEIGHT] / mean})


def _two_classes(found: np.ndarray, known: Any, source: str = "") -> np.ndarray:
    if known is not None:
        known = _two_classes(np.asarray(known), None)
        # 0/1, -1/1 and False/True are one way of saying it.
        allowed = {*known.tolist(), *((-1, 0) if set(known.tolist()) in ({0, 1}, {-1, 1}) else ())}
        if not set(found.tolist()) <= allowed or len(found) > 2:
            raise ValueError(f"{source}The labels must be {labels.show(known)}, but found {labels.show(found)}.")
        return known
    if len(found) == 1:
        raise ValueError(f"{source}Training needs two classes, but found only one class: {labels.show(found)}.")
    if found.dtype.kind == "f" and (not np.isfinite(found).all() or type_of_target(found) == "continuous"):
        raise ValueError(
            f"{source}Unknown label type: continuous. Expected two classes, but found {labels.show(found)}."
        )
    if len(found) > 2 or len({isinstance(label, str) for label in found}) > 1:
        raise ValueError(
            f"{source}Only binary classification is supported. The labels are {labels.show(found)}: "
            "turn them into clicks first, as in `ratings >= 4`."
        )
    return np.sort(found)
