"""From the arguments of `kc.report` to checked labels and predictions, by task."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.io import labels
from keras_ctr.io.frames import is_frame
from keras_ctr.io.tables import FrameTable, Table
from keras_ctr.models.base import CTRModel
from keras_ctr.reporting import predictors
from keras_ctr.reporting.evaluation import Scored
from keras_ctr.tasks import Task, by_kind


def known_tasks(models: Sequence[CTRModel], task: Any) -> dict[Any, Task]:
    """Each task by its label's name, as far as `task` or our own models say."""
    found = [model.task for model in models]
    if any(own.kinds != found[0].kinds for own in found):
        raise ValueError(f"The models predict different things: {', '.join(map(str, found))}.")
    if task is None or task == "multi":
        return found[0].by_name if found else {}
    if isinstance(task, Mapping):
        return {str(name): by_kind(kind) for name, kind in task.items()}
    return by_kind(task).by_name


def labels_by_task(
    y: Any, table: Table | None, tasks: Collection[Any], model: CTRModel | None
) -> dict[Any, np.ndarray]:
    """`y` holds the labels, names their columns in `table`, or is `None` where the table brings its own."""
    if y is None:
        y = _own_labels(table)
    elif table is not None and (names := labels.column_names(y, table)):
        y = {name: table.column(name) for name in names}
    elif isinstance(y, str):
        raise ValueError(f"To take the labels from the column {y!r}, pass the table as `X`.")
    columns = predictors.by_task(y, list(tasks)) or {None: y}
    rows = len(labels.as_column(next(iter(columns.values())), None, "labels")) if table is None else len(table)
    found = {name: labels.as_column(column, rows, "labels") for name, column in columns.items()}
    if None in tasks or (not tasks and len(found) == 1):
        return {None: _only_label(found)}
    if absent := [name for name in tasks if name not in found]:
        raise ValueError(f"The labels need a column for each task, and have none for {absent}.")
    return found if model is None else _as_targets(found, rows, model)


def _own_labels(table: Table | None) -> Any:
    if table is None or not (table.targets or getattr(table, "labels", None) is not None):
        raise ValueError("The labels `y` are missing. For files, name their column in kc.read(label=).")
    if len(table.label_names) < 2:
        table.require_one_label()
    return table.all_labels()


def _only_label(found: dict[Any, np.ndarray]) -> np.ndarray:
    if len(found) > 1:
        raise ValueError(f"Expected one column of labels, but found {list(found)[:10]}.")
    (values,) = found.values()
    labels.require_present(values)
    return values


def _as_targets(found: dict[Any, np.ndarray], rows: int, model: CTRModel) -> dict[Any, np.ndarray]:
    """Several labels as the model reads them: it knows their classes, and what a gap means in a funnel."""
    task = model.task.with_classes(model.classes)
    task.check(FrameTable(pd.DataFrame(index=range(rows)), found, None, list(found)))
    return task.columns(task.targets(found))


def weights_of(sample_weight: Any, table: Table | None, rows: int, is_labelled: bool) -> np.ndarray | None:
    """Those given, those of the column named, or those that a table which `is_labelled` brings."""
    if isinstance(sample_weight, str) and table is not None:
        sample_weight = table.column(sample_weight)
    elif sample_weight is None and table is not None and is_labelled:
        sample_weight = table.all_weights()
    if labels.as_weights(sample_weight, rows) is None:
        return None
    return np.asarray(sample_weight, float).ravel()


def sources_by_model(given: Any, is_multi: bool) -> dict[Any, Any]:
    """With several tasks, a dict of plain arrays is one model's predictions."""
    if not isinstance(given, Mapping):
        return {None: given}
    if not given:
        raise ValueError("`probabilities` holds no model.")
    is_plain = not any(predictors.is_model(part) or _has_columns(part) for part in given.values())
    return {None: given} if is_multi and is_plain else dict(given)


def _has_columns(values: Any) -> bool:
    return isinstance(values, Mapping) or is_frame(values)


def of_task(predictions: Any, task: Any, tasks: Sequence[Any]) -> Any:
    if task is None:
        return predictions
    columns = predictors.by_task(predictions, tasks) or {}
    if task not in columns:
        raise ValueError(f"There are labels for the task {task!r}, but no predictions under that name.")
    return columns[task]


def scored(
    task: Task, y: np.ndarray, predictions: dict[Any, Any], weights: np.ndarray | None
) -> tuple[Scored, np.ndarray]:
    """One task's rows that have a label, and the marks of those rows."""
    kept = ~pd.isna(y)
    if not kept.any():
        raise ValueError("A report needs rows with labels, but received none.")
    present = pd.Series(y[kept]).infer_objects().to_numpy()
    task.check_labels(present, "")
    checked = {name: task.checked_predictions(values, len(y))[kept] for name, values in predictions.items()}
    weights = np.ones(len(present)) if weights is None else weights[kept]
    return Scored(task, task.numbers(present), checked, weights), kept
