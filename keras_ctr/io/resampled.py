"""A table whose rows stand for others."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from keras_ctr.fields.base import Field
from keras_ctr.io.tables import Table, labels_at
from keras_ctr.parsing.errors import BadValueError

T = TypeVar("T")


class Resampled(Table):
    """The `rows` of `table`, which rise and may repeat, with labels and weights of their own."""

    def __init__(self, table: Table, rows: np.ndarray, labels: Any, weights: np.ndarray | None) -> None:
        self.table, self.rows, self.labels, self.weights = table, rows, labels, weights
        self.source, self.untyped, self.max_size = table.source, table.untyped, table.max_size

    @property
    def columns(self) -> list[str]:
        return self.table.columns

    @property
    def label_names(self) -> list[str]:
        return self.table.label_names

    def __len__(self) -> int:
        return len(self.rows)

    def map(self, function: Callable[[pd.DataFrame], T], columns: Sequence[str], task: str = "") -> Iterator[T]:
        start = 0

        def on_own_rows(chunk: pd.DataFrame) -> T:
            nonlocal start
            first, last = np.searchsorted(self.rows, [start, start + len(chunk)])
            places, start = self.rows[first:last] - start, start + len(chunk)
            try:
                return function(chunk.iloc[places].set_axis(pd.RangeIndex(first, last)))
            except BadValueError as error:
                raise BadValueError(str(error), places[error.row]) from None

        if not columns:
            return iter([function(pd.DataFrame(index=range(len(self))))])
        return self.table.map(on_own_rows, columns, task)

    def distinct_labels(self) -> np.ndarray:
        return self.table.distinct_labels()

    def as_classes(self, labels: np.ndarray) -> np.ndarray:
        return self.table.as_classes(labels)

    def labels_in(self, chunk: pd.DataFrame) -> Any:
        return labels_at(self.labels, chunk.index)

    def weights_in(self, chunk: pd.DataFrame) -> np.ndarray | None:
        return None if self.weights is None else self.weights[chunk.index]

    def select(self, marks: np.ndarray) -> Self:
        weights = None if self.weights is None else self.weights[marks]
        return type(self)(self.table, self.rows[marks], labels_at(self.labels, marks), weights)

    def known_fields(self) -> dict[str, Field]:
        return self.table.known_fields()

    def arranged(self, fields: Sequence[Field]) -> Self:
        twin = copy.copy(self)
        twin.table = self.table.arranged(fields)
        return twin

    def locate(self, row: int) -> str:
        return self.table.locate(int(self.rows[row]))
