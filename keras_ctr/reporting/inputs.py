"""From the arguments of `kc.report` to checked labels and predictions, by task."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.io import labels
from keras_ctr.io.tables import Table
from keras_ctr.reporting import kinds, predictors
from keras_ctr.reporting.evaluation import Scored


def labels_by_task(y: Any, table: Table | None, tasks: Mapping[Any, str]) -> dict[Any, np.ndarray]:
    """`y` holds the labels, names their columns in `table`, or is `None` where the table brings its own."""
    if y is None:
        y = _own_labels(table)
    elif isinstance(y, str) or (isinstance(y, list) and table is not None and y and _are_columns(y, table)):
        if table is None:
            raise ValueError(f"To take the labels from the column {y!r}, pass the table as `X`.")
        y = table.column(y) if isinstance(y, str) else {name: table.column(name) for name in y}
    columns = predictors.by_task(y)
    is_multi = bool(tasks) and None not in tasks
    if not is_multi and (columns is None or len(columns) == 1 or tasks):
        only = y if columns is None or len(columns) != 1 else next(iter(columns.values()))
        found = {None: labels.as_column(only, None, "labels")}
        labels.require_present(found[None])
    elif absent := [name for name in tasks if name not in (columns or {})]:
        raise ValueError(f"The labels need a column for each task, and have none for {absent}.")
    else:
        assert columns is not None
        found = {name: labels.as_column(columns[name], None, "labels") for name in tasks or columns}
    rows = len(next(iter(found.values()))) if table is None else len(table)
    return {name: labels.as_column(column, rows, "labels") for name, column in found.items()}


def _are_columns(names: list[Any], table: Table) -> bool:
    return all(isinstance(name, str) and name in table.columns for name in names)


def _own_labels(table: Table | None) -> Any:
    if table is None or not (table.targets or getattr(table, "labels", None) is not None):
        raise ValueError("The labels `y` are missing. For files, name their column in kc.read(label=).")
    table.distinct_labels()  # refuses a row without one
    return np.concatenate(list(table.map(table.labels_in, table.targets)))


def weights_of(sample_weight: Any, table: Table | None, rows: int, is_labelled: bool) -> np.ndarray | None:
    """Those given, those of the column named, or those that a table which `is_labelled` brings."""
    if isinstance(sample_weight, str) and table is not None:
        sample_weight = table.column(sample_weight)
    elif sample_weight is None and table is not None and is_labelled:
        parts: list[Any] = list(table.map(table.weights_in, table.targets))
        sample_weight = None if parts[0] is None else np.concatenate(parts)
    if labels.as_weights(sample_weight, rows) is None:
        return None
    return np.asarray(sample_weight, float).ravel()


def sources_by_model(given: Any, is_multi: bool) -> dict[Any, Any]:
    """With several tasks, a dict of plain arrays is one model's predictions."""
    if not isinstance(given, Mapping):
        return {None: given}
    if not given:
        raise ValueError("`probabilities` holds no model.")
    is_plain = not any(predictors.is_model(part) or predictors.by_task(part) for part in given.values())
    return {None: given} if is_multi and is_plain else dict(given)


def known_tasks(given: Any, task: Any) -> dict[Any, str]:
    """The kind of each task, as far as `task` or the models say."""
    if task is not None and task != "multi":
        return {str(name): kind for name, kind in task.items()} if isinstance(task, Mapping) else {None: task}
    sources = list(given.values()) if isinstance(given, Mapping) else [given]
    found = [tasks for tasks in map(predictors.tasks_of, sources) if tasks]
    if any(tasks != found[0] for tasks in found):
        raise ValueError(f"The models predict different things: {[t.get(None, t) for t in found]}.")
    return found[0] if found else {}


def of_task(predictions: Any, task: Any) -> Any:
    if task is None:
        return predictions
    columns = predictors.by_task(predictions) or {}
    if task not in columns:
        raise ValueError(f"There are labels for the task {task!r}, but no predictions under that name.")
    return columns[task]


def scored(
    y: np.ndarray, predictions: dict[Any, Any], weights: np.ndarray | None, kind_name: str | None, classes: Any
) -> tuple[Scored, np.ndarray]:
    """One task's rows that have a label, and the marks of those rows."""
    kept = ~pd.isna(y)
    if not kept.any():
        raise ValueError("A report needs rows with labels, but received none.")
    present = pd.Series(y[kept]).infer_objects().to_numpy()
    if kind_name is None:
        kind = kinds.inferred(present, list(predictions.values()), is_weighted=weights is not None)
    else:
        kind = kinds.named(kind_name)
    targets = kind.labels(present, classes)
    checked = {name: kind.predictions(values, len(y))[kept] for name, values in predictions.items()}
    return Scored(kind, targets, checked, np.ones(kept.sum()) if weights is None else weights[kept]), kept
