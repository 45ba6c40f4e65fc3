"""An estimator's training data, checked as scikit-learn expects."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from keras_ctr.data.encoding import encode, labelled
from keras_ctr.data.rows import WEIGHT, Rows
from keras_ctr.encoder import FieldEncoder
from keras_ctr.io.tables import Table, as_table
from keras_ctr.tasks import Task


def training_table(X: Any, y: Any = None, sample_weight: Any = None) -> Table:
    """`X` as a table that carries its labels and weights."""
    table = as_table(X)
    if not len(table):
        raise ValueError(f"{table.source} has no rows.")
    if not table.columns:  # in scikit-learn's words, like the next
        raise ValueError(f"Found 0 feature(s) (shape=({len(table)}, 0)) while a minimum of 1 is required.")
    if y is None and table is not X:
        raise ValueError("CTRClassifier requires y to be passed, but the target y is None.")
    if np.asarray(y).shape[1:] == (1,):
        y = column_or_1d(np.asarray(y), warn=True)
    return labelled(table, y, sample_weight)


def training_rows(encoder: FieldEncoder, table: Table, task: Task) -> Rows:
    """The encoded rows. Weights get a mean of 1, so that their unit does not change the regularisation."""
    rows = encode(encoder, table, task=task)
    mean = np.float32(rows.mean_weight)
    return rows if mean == 1 else rows.map(lambda arrays: arrays | {WEIGHT: arrays[WEIGHT] / mean})


def all_targets(table: Table, task: Task) -> np.ndarray | None:
    """In memory, unless there are so many that chance alone keeps the classes in proportion."""
    if len(table) > 1_000_000:
        return None
    return np.concatenate(list(table.map(lambda chunk: task.targets(table.labels_in(chunk)), table.targets)))
