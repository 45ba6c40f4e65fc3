"""From whatever `fit`, `evaluate` and `predict` are given, to encoded rows."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd

from keras_ctr.data import labels
from keras_ctr.data.rows import LABEL, WEIGHT, Rows
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.arrays import Arrays, length
from keras_ctr.fields.forms import FORMS
from keras_ctr.io.files import Files
from keras_ctr.io.label_statistics import clicks_by
from keras_ctr.io.tables import FrameTable, Table, as_table

# The latest encoding of each set of files, with what it depends on. Models that have one encoder share it.
_ENCODED: weakref.WeakKeyDictionary[Files, tuple[Any, Rows]] = weakref.WeakKeyDictionary()


class LabelReader(Protocol):
    """The part of a task that turns users' labels into numbers."""

    def check(self, table: Table) -> None: ...

    def targets(self, labels: np.ndarray) -> np.ndarray: ...


def labelled(X: Any, y: Any = None, sample_weight: Any = None) -> Table:
    """`X` as a table that carries its labels and weights."""
    table = as_table(X)
    if not isinstance(table, FrameTable) or table.labels is not None:
        _refuse_second_labels(y, sample_weight)
        return table
    if y is None:
        raise ValueError("The labels `y` are missing.")
    y = labels.as_column(y, len(table), "labels")
    labels.require_present(y)
    return FrameTable(table.frame, y, labels.as_weights(sample_weight, len(table)))


def encode(
    encoder: FieldEncoder, x: Any, y: Any = None, sample_weight: Any = None, task: LabelReader | None = None
) -> Rows:
    """Encodes a table or files and, given a `task`, their labels. What `transform` returned is only checked."""
    if isinstance(x, Rows):
        _refuse_second_labels(y, sample_weight)
        return x
    if _is_encoded(x):
        return Rows([_checked(encoder, x, y, sample_weight, task)])
    table = encoder.table(x)
    if task is not None:
        table = labelled(table, y, sample_weight)
    if not isinstance(x, Files):
        return Rows(_chunks(encoder, table, task))
    key = (encoder.fingerprint(), task)
    if x not in _ENCODED or _ENCODED[x][0] != key:
        _ENCODED.pop(x, None)
        _ENCODED[x] = key, Rows.of(_chunks(encoder, table, task))
    return _ENCODED[x][1]


def is_raw_in_memory(x: Any) -> bool:
    return not (isinstance(x, Rows | Table) or _is_encoded(x))


def targets_in(table: Table, chunk: pd.DataFrame, task: LabelReader) -> Arrays:
    """The labels and weights of a chunk or a sample of `table`, as a model takes them."""
    targets = {LABEL: task.targets(table.labels_in(chunk))}
    weights = table.weights_in(chunk)
    return targets if weights is None else targets | {WEIGHT: weights}


def _chunks(encoder: FieldEncoder, table: Table, task: LabelReader | None) -> Any:
    if task is None:
        return table.map(encoder.encode, encoder.columns_in(table), "Encoding")
    task.check(table)
    columns = encoder.columns_in(table) + table.targets
    clicks = clicks_by(task.targets)

    def encode_chunk(chunk: pd.DataFrame) -> Arrays:
        return encoder.encode(chunk, clicks(table, chunk)) | targets_in(table, chunk, task)

    return table.map(encode_chunk, columns, "Encoding")


def _is_encoded(x: Any) -> bool:
    """Whether `x` looks like what some encoder's `transform` returned."""
    prefixes = {form.prefix for form in FORMS.values()}
    return (
        isinstance(x, Mapping)
        and all(str(key).split("_")[0] in prefixes for key in x)
        and all(len(getattr(array, "shape", ())) == 2 for array in x.values())
    )


def _checked(encoder: FieldEncoder, x: Any, y: Any, sample_weight: Any, task: LabelReader | None) -> Arrays:
    layout = encoder.layout
    layout.check(x)
    arrays = {key: np.asarray(x[key], spec.dtype.name) for key, spec in layout.specs().items()}
    if task is None:
        return arrays
    no_columns = pd.DataFrame(index=range(length(arrays)))
    table = labelled(no_columns, y, sample_weight)
    task.check(table)
    return arrays | targets_in(table, no_columns, task)


def _refuse_second_labels(y: Any, sample_weight: Any) -> None:
    if y is not None or sample_weight is not None:
        raise ValueError("Files bring their own labels and weights: name them in kc.read(label=, weight=).")
