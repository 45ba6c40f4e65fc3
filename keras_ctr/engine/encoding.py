"""From whatever `fit`, `evaluate` and `predict` are given, to encoded rows."""

import warnings
import weakref
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.data.rows import LABEL, WEIGHT, Rows
from keras_ctr.encoder import FieldEncoder, columns_of
from keras_ctr.exceptions import RepeatWarning
from keras_ctr.fields.arrays import Arrays, length
from keras_ctr.fields.forms import FORMS
from keras_ctr.io.files import Files
from keras_ctr.io.labels import labelled, refuse_second_labels
from keras_ctr.io.tables import FrameTable, Table
from keras_ctr.repeats.draws import Draws
from keras_ctr.tasks import Task
from keras_ctr.tasks.rate import Counted

# The latest encoding of each set of files, with what it depends on. Models that have one encoder share it.
_ENCODED: weakref.WeakKeyDictionary[Files, tuple[Any, Rows]] = weakref.WeakKeyDictionary()


def encode(encoder: FieldEncoder, x: Any, y: Any = None, sample_weight: Any = None, task: Task | None = None) -> Rows:
    """Encodes a table or files and, given a `task`, their labels. What `transform` returned is only checked."""
    if isinstance(x, Rows):
        refuse_second_labels(y, sample_weight)
        return x
    if _is_encoded(x):
        return Rows([_checked(encoder, x, y, sample_weight, task)])
    table = encoder.table(x)
    if task is not None:
        table = labelled(table, y, sample_weight)
        require_no_label(table, columns_of(encoder.fields_))
    if not isinstance(x, Files) or encoder.history:  # whose columns change as it takes in rows
        return (Rows if isinstance(table, FrameTable) else Rows.of)(_chunks(encoder, table, task))
    key = (encoder.fingerprint(), task)
    if x not in _ENCODED or _ENCODED[x][0] != key:
        _ENCODED.pop(x, None)
        _ENCODED[x] = key, Rows.of(_chunks(encoder, table, task))
    return _ENCODED[x][1]


def draws_of(table: Table, columns: Sequence[str], task: Task) -> Draws:
    task.check(table)
    return Draws.of(table, columns, task.targets(table.all_labels()), task.kind)


def encode_draws(encoder: FieldEncoder, x: Any, y: Any, sample_weight: Any, task: Task) -> Rows:
    """`encode`, for training a plain model. Under label statistics a row would learn its label from its copies."""
    if encoder.statistics_ is None or isinstance(x, Rows) or _is_encoded(x):
        return encode(encoder, x, y, sample_weight, task)
    table = labelled(encoder.table(x), y, sample_weight)
    draws = draws_of(table, columns_of(encoder.served_fields), task)
    if draws.is_counted and not (encoder.statistics_.scale.by_weight or encoder.rows_ > len(table)):
        message = "The sample weights look like counts, which label statistics need. Give them to `encoder.fit` too."
        warnings.warn(message, RepeatWarning, stacklevel=2)
        return encode(encoder, table, task=task)
    return encode(encoder, draws.independent(), task=Counted() if draws.become_rates else task)


def is_raw_in_memory(x: Any) -> bool:
    return not (isinstance(x, Rows | Table) or _is_encoded(x))


def require_no_label(table: Table, features: Collection[str]) -> None:
    if both := [name for name in table.label_names if name in features]:
        raise ValueError(
            f"Column {both[0]!r} is a label and also among the features, so the model would be told the answer. "
            f"Drop it from the table, or leave it out with `ignore=[{both[0]!r}]`."
        )


def targets_in(table: Table, chunk: pd.DataFrame, task: Task) -> Arrays:
    """The labels and weights of a chunk or a sample of `table`, as a model takes them."""
    targets = {LABEL: task.targets(table.labels_in(chunk))}
    weights = table.weights_in(chunk)
    return targets if weights is None else targets | {WEIGHT: weights}


def _chunks(encoder: FieldEncoder, table: Table, task: Task | None) -> Any:
    if task is None:
        return table.map(encoder.encode, encoder.columns_in(table), "Encoding")
    task.check(table)
    columns = encoder.columns_in(table) + table.targets
    clicks = encoder.statistics_ and task.clicks(encoder)

    def encode_chunk(chunk: pd.DataFrame) -> Arrays:
        return encoder.encode(chunk, clicks(table, chunk) if clicks else None) | targets_in(table, chunk, task)

    return table.map(encode_chunk, columns, "Encoding")


def _is_encoded(x: Any) -> bool:
    """Whether `x` looks like what some encoder's `transform` returned."""
    prefixes = {form.prefix for form in FORMS.values()}
    has_our_keys = isinstance(x, Mapping) and all(str(key).split("_")[0] in prefixes for key in x)
    return has_our_keys and all(len(getattr(array, "shape", ())) == 2 for array in x.values())


def _checked(encoder: FieldEncoder, x: Any, y: Any, sample_weight: Any, task: Task | None) -> Arrays:
    layout = encoder.layout
    layout.check(x)
    arrays = {key: np.asarray(x[key], spec.dtype) for key, spec in layout.specs().items()}
    if task is None:
        return arrays
    no_columns = pd.DataFrame(index=range(length(arrays)))
    table = labelled(no_columns, y, sample_weight)
    task.check(table)
    return arrays | targets_in(table, no_columns, task)
