"""Labels and sample weights as users give them, checked and joined to their table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.io.frames import as_frame, is_frame
from keras_ctr.io.tables import FrameTable, Table, as_table
from keras_ctr.parsing.errors import BadValueError
from keras_ctr.parsing.numbers import read_numbers

LARGEST = 1e30  # models work in float32, which needs some room beyond the largest target
FINITE = "A target must be a finite number"


def labelled(X: Any, y: Any = None, sample_weight: Any = None, gaps: bool = False) -> Table:
    """`X` as a table that carries its labels and weights. Either may be given by the name of its column.

    With `gaps`, a label may be missing, as one of several always may.
    """
    table = as_table(X)
    if not isinstance(table, FrameTable) or table.labels is not None:
        refuse_second_labels(y, sample_weight)
        return table
    if y is None:
        raise ValueError("The labels `y` are missing.")
    frame, names = table.frame, column_names(y, table)
    weight_names = [sample_weight] if isinstance(sample_weight, str) else []
    table.require(names + weight_names)
    weights = as_weights(frame[sample_weight] if weight_names else sample_weight, len(table))
    labels = _as_labels(frame[names] if names else y, len(table))
    if isinstance(labels, dict):
        label_names = list(labels)
    else:
        if weights is not None:
            labels = _without_void_gaps(labels, weights)
        if not gaps:
            require_present(labels)
        label_names = names or _name_among_columns(y, labels, frame)
    return FrameTable(frame.drop(columns=names + weight_names), labels, weights, label_names)


def _without_void_gaps(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rate of no impressions is 0 / 0. Such a row never counts, so it may take the label of any other."""
    is_void = pd.isna(labels) & (weights == 0)
    return labels[np.where(is_void, is_void.argmin(), np.arange(len(labels)))] if is_void.any() else labels


def column_names(y: Any, table: Table) -> list[str]:
    """The columns that `y` names, if it is a name or a list of names."""
    if isinstance(y, str):
        return [y]
    is_text = isinstance(y, list | tuple) and all(isinstance(name, str) for name in y)
    return list(y) if is_text and len(y) != len(table) and set(y) & set(table.columns) else []


def _as_labels(y: Any, rows: int) -> Any:
    """One array or, for several labels, a dict of them. The columns of an array are named by their positions."""
    if not isinstance(y, Mapping) and (is_frame(y) or np.asarray(y).ndim == 2):
        columns = as_frame(y if is_frame(y) else np.asarray(y))
        if columns.columns.has_duplicates:
            raise ValueError(f"More than one label is named {columns.columns[columns.columns.duplicated()][0]!r}.")
        y = dict(columns.items())
    if not isinstance(y, Mapping):
        return as_column(y, rows, "labels")
    labels = {str(name): as_column(values, rows, "labels") for name, values in y.items()}
    return labels if len(labels) != 1 else labels.popitem()[1]


def _name_among_columns(y: Any, labels: np.ndarray, frame: pd.DataFrame) -> list[str]:
    """The column that a numeric target was taken from and left in. Clicks get a warning of the leak instead."""
    name = str(getattr(y, "name", None))
    is_column = list(frame.columns).count(name) == 1
    is_copy = is_column and frame[name].to_numpy(object, na_value=None).tolist() == labels.tolist()
    return [name] if is_copy and len(pd.unique(labels)) > 2 else []


def refuse_second_labels(y: Any, sample_weight: Any) -> None:
    if y is not None or sample_weight is not None:
        raise ValueError("Files bring their own labels and weights: name them in kc.read(label=, weight=).")


def as_numbers(labels: np.ndarray, source: str = "", gaps: bool = False) -> np.ndarray:
    """Labels as finite float64 numbers. With `gaps`, a missing one is NaN."""
    if labels.dtype.kind == "c":  # in scikit-learn's words
        raise ValueError(f"{source}Complex data not supported: a target must be a real number.")
    numbers = read_numbers(pd.Series(labels).infer_objects())[0]
    refuse_labels(labels, ~(np.abs(numbers) < LARGEST) & ~(gaps & pd.isna(labels)), source + FINITE)
    return numbers


def is_click(labels: Any) -> Any:
    """A label above 0 is a click. That is how 0/1, -1/1, False/True and the labels of libFM all say it."""
    return labels > 0


def refuse_labels(labels: np.ndarray, bad: np.ndarray, rule: str) -> None:
    """Raises for the first label of a chunk that `bad` marks. Files add its line."""
    if bad.any():
        row = int(bad.argmax())
        raise BadValueError(f"{rule}, but found {str(labels[row])[:80]!r}.", row)


def refuse_rows(values: np.ndarray, bad: np.ndarray, rule: str) -> None:
    """Raises for the first value of a whole column that `bad` marks."""
    if bad.any():
        raise ValueError(f"{rule}, but row {bad.argmax()} has {values[bad][0]}.")


def as_column(values: Any, rows: int | None, what: str) -> np.ndarray:
    """One value a row, paired with the rows by position."""
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"Expected one column of {what}, but found the shape {array.shape}.")
    if rows is not None and len(array) != rows:
        raise ValueError(f"There are {len(array):,} {what} for {rows:,} rows.")
    return array


def show(values: Any) -> str:
    distinct = sorted(pd.unique(np.asarray(values)).tolist(), key=str)
    return ", ".join(map(repr, distinct[:10])) + (f" and {len(distinct) - 10:,} more" if len(distinct) > 10 else "")


def require_present(labels: np.ndarray) -> None:
    if (missing := pd.isna(labels)).any():
        raise ValueError(f"{missing.sum():,} labels are missing (NaN or None), the first in row {missing.argmax()}.")


def as_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = as_column(sample_weight, rows, "sample weights").astype(np.float32)
    refuse_rows(weights, ~(np.isfinite(weights) & (weights >= 0)), "Sample weights must be finite and not negative")
    return weights
