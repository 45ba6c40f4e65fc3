"""An estimator's training data, checked as scikit-learn expects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from keras_ctr.data.rows import Rows
from keras_ctr.encoder import FieldEncoder
from keras_ctr.engine.encoding import encode
from keras_ctr.io.labels import column_names, labelled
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
        raise ValueError("The estimator requires y to be passed, but the target y is None.")
    if not isinstance(y, Mapping) and np.asarray(y).shape[1:] == (1,):
        y = column_or_1d(np.asarray(y), warn=True)
    return labelled(table, y, sample_weight)


def validation_table(validation_data: Any, y: Any, sample_weight: Any) -> Table | None:
    """From `(X, y)`, `(X, y, sample_weight)` or files. A table alone has the columns that `fit` was given by name."""
    if validation_data is None:
        return None
    if isinstance(validation_data, tuple | list):
        return training_table(*validation_data)
    if isinstance(validation_data, Table) or not column_names(y, as_table(validation_data)):
        return training_table(validation_data)
    return training_table(validation_data, y, sample_weight if isinstance(sample_weight, str) else None)


def training_rows(encoder: FieldEncoder, table: Table, task: Task) -> Rows:
    """The encoded rows. Weights get a mean of 1, so that their unit does not change the regularisation."""
    return encode(encoder, table, task=task).with_unit_weights()
