"""An estimator's history: the rows and the labels that it takes in, and the tables that come out."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from keras_ctr.history.transformer import History
from keras_ctr.io.tables import Table
from keras_ctr.io.widened import widened
from keras_ctr.recipe.timeline import Timeline
from keras_ctr.tasks import Task


def numbers_of(table: Table, task: Task) -> np.ndarray:
    """The labels, or the first of several, with NaN for a gap."""
    labels, numbers = table.all_labels(), np.full(len(table), np.nan)
    is_present = np.ones(len(table), bool) if isinstance(labels, dict) else ~pd.isna(labels)
    if is_present.any():
        task.check(present := table if is_present.all() else table.select(is_present))
        numbers[is_present] = task.targets(present.all_labels()).reshape(len(present), -1)[:, 0]
    return numbers


def started(
    history: History, table: Table, validation: Table | None, task: Task, timeline: Timeline | None, served: list[str]
) -> tuple[History, Table, Table | None]:
    """A fitted copy of the `history`, which has taken in both tables, and those with its columns."""
    history, delay = clone(history), (timeline and timeline.label_delay) or 0
    columns = history.fit_table(table, _complete_labels(table, [table, validation], task, timeline), served, delay)
    validation = validation and _taken_in(history, validation, [table, validation], task, timeline)
    return history, widened(table, columns), validation


def continued(
    history: History, table: Table, validation: Table | None, task: Task, timeline: Timeline | None
) -> tuple[Table, Table | None]:
    """The `history` takes in both tables. Returns them with its columns."""
    log = [table, validation]
    return _taken_in(history, table, log, task, timeline), validation and _taken_in(
        history, validation, log, task, timeline
    )


def _taken_in(history: History, table: Table, log: list[Any], task: Task, timeline: Timeline | None) -> Table:
    return history.update_table(table, _complete_labels(table, log, task, timeline))(table)


def _complete_labels(table: Table, log: list[Table | None], task: Task, timeline: Timeline | None) -> np.ndarray:
    """A label that may still change when the `log` ends is left for `observe` to bring."""
    labels = numbers_of(table, task)
    if timeline and timeline.delay:
        labels[~timeline.is_complete(table, timeline.end_of(*log))] = np.nan
    return labels
