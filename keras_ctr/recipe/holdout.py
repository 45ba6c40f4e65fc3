"""Which rows are held out, and what the other rows cannot teach about them."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd

from keras_ctr.data.rows import LABEL, Rows
from keras_ctr.fields.arrays import Arrays
from keras_ctr.fields.base import MISSING, UNKNOWN
from keras_ctr.fields.infer_time import read_as_time
from keras_ctr.fields.layout import Layout
from keras_ctr.fields.numbers import read_numbers
from keras_ctr.fields.timestamp import Timestamp
from keras_ctr.io.tables import Table
from keras_ctr.reporting.report import group_numbers
from keras_ctr.tasks import Task

Marks = Callable[[np.ndarray], np.ndarray]

MOST_VALIDATION_ROWS = 200_000
_FEWEST_OF_A_CLASS = 10


def default_share(rows: int) -> float:
    return min(0.2 if rows < 5000 else 0.1, MOST_VALIDATION_ROWS / rows)


def held_out(
    table: Table, rows: Rows | None, share: float, seed: int, time: Hashable = None, group: Hashable = None
) -> Marks:
    """Marks the positions of a share of the rows: the latest, whole groups, or random ones."""
    if not 0 < share < 1:
        raise ValueError(f"The share of rows to hold out must lie between 0 and 1. Received: {share!r}")
    if time is not None and group is not None:
        raise ValueError("Split by time or by group, not by both.")
    rng, count = np.random.default_rng(seed), math.ceil(share * len(table))
    if time is not None:
        moments = _moments(table.column(time))
        marks = moments >= np.sort(moments)[-count]
        marks = moments > moments.min() if marks.all() else marks
    elif group is not None:
        groups = np.unique(group_numbers(table.column(group)), return_inverse=True)[1]
        turns = rng.permutation(groups.max() + 1)[groups]
        marks = turns < min(np.sort(turns)[count - 1] + 1, turns.max())
    elif rows is not None and len(rows) <= 1_000_000:  # with each class in proportion
        order = np.lexsort((rng.random(len(rows)), np.asarray(rows.column(LABEL))))
        marks = np.isin(np.arange(len(rows)), order[np.linspace(0, len(rows) - 1, count).astype(int)])
    else:  # takes no memory
        return lambda positions: pd.util.hash_array(positions + (seed << 31)) < share * 2.0**64
    if not marks.any():
        raise ValueError(f"Column {group if time is None else time!r} has only one value, so it cannot split the rows.")
    return marks.__getitem__


def _moments(column: pd.Series, known: Timestamp | None = None) -> np.ndarray:
    numbers, unreadable = (np.empty(0), True) if column.dtype.kind == "M" else read_numbers(column)
    if np.any(unreadable):
        found = None if known else read_as_time(column, certain=True)
        numbers = (known or Timestamp(found and found.format)).seconds(column)[0]
    if (missing := np.isnan(numbers)).any():
        raise ValueError(f"Column {column.name!r} has no time in row {missing.argmax()}, so it cannot split the rows.")
    return numbers


@dataclasses.dataclass
class Split:
    """Rows to train on and to validate on.

    Attributes:
        everything: Both parts, if the validation rows were held out and may be trained on in the end.
        has_holdout: Whether the validation rows are other than the training rows.
        fallback_rows: For each table row, itself or, if training never uses it, its field's unknown row.
    """

    train: Rows
    validation: Arrays
    everything: Rows | None = None
    has_holdout: bool = True
    fallback_rows: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Rows, marks: Marks, task: Task, layout: Layout | None) -> Split:
        """`layout` is that of an untrained table, and `None` for a model that has learned before."""
        train, validation = rows.select(lambda at: ~marks(at)), rows.select(marks)
        if task.fewest_examples(rows) < _FEWEST_OF_A_CLASS or not min(map(task.fewest_examples, (train, validation))):
            return cls(rows, rows.sample(MOST_VALIDATION_ROWS), has_holdout=False)
        if layout is None:
            return cls(train, validation.sample(MOST_VALIDATION_ROWS), rows)
        # The vocabulary is that of all rows. A value that only held-out rows have must validate as an unseen one.
        used, arrays = np.zeros(layout.rows, bool), dict(validation.sample(MOST_VALIDATION_ROWS))
        lookups = {key: layout.offsets[fields] for key, fields in layout.keys.items() if key != "numbers"}
        for form in layout.forms:
            for field in () if form.key in lookups else form.fields:
                used[layout.span(field)] = True
        for shard in train:
            for key, offsets in lookups.items():
                used[shard[key] + offsets] = True
        for key, offsets in lookups.items():
            arrays[key] = np.where(used[arrays[key] + offsets], arrays[key], UNKNOWN).astype(np.int32)
        sizes = [slot.size for slot in layout.slots]
        fallback_rows = np.where(used, np.arange(layout.rows), np.repeat(layout.offsets, sizes) + UNKNOWN)
        return cls(train, arrays, rows, fallback_rows=fallback_rows)

    def unknown_rates(self, layout: Layout) -> list[float]:
        """A field whose values are often new at validation gets more training for its unknown row."""
        rates, train = np.zeros(len(layout.slots)), self.train.sample(MOST_VALIDATION_ROWS)
        if "ids" in layout.keys:
            later, earlier = ((arrays["ids"] < MISSING).mean(axis=0) for arrays in (self.validation, train))
            rates[layout.keys["ids"]] = (later - earlier) / 2
        return rates.clip(0.01, 0.3).round(3).tolist()
