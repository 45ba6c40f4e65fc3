"""A table with further columns of numbers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from keras_ctr.io.tables import FrameTable, Table

T = TypeVar("T")


def widened(table: Table, numbers: pd.DataFrame) -> Table:
    """`numbers` has a row for each of the table's, and takes the place of any of its columns that have those names."""
    if not isinstance(table, FrameTable):
        return _Widened(table, numbers)
    frame = pd.concat([table.frame.drop(columns=numbers.columns, errors="ignore"), numbers], axis=1)
    return FrameTable(frame, table.labels, table.weights, table.label_names)


class _Widened(Table):
    """The table's own columns stay where they are, as on disk."""

    def __init__(self, table: Table, numbers: pd.DataFrame) -> None:
        self.table, self.numbers = table, numbers
        self.source, self.untyped, self.max_size = table.source, table.untyped, table.max_size

    @property
    def columns(self) -> list[str]:
        return [name for name in self.table.columns if name not in self.numbers] + list(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    def map(self, function: Callable[[pd.DataFrame], T], columns: Sequence[str], task: str = "") -> Iterator[T]:
        numbers, start = self.numbers[[name for name in self.numbers if name in columns]], 0

        def with_numbers(chunk: pd.DataFrame) -> T:
            nonlocal start
            part, start = numbers.iloc[start : start + len(chunk)], start + len(chunk)
            return function(pd.concat([chunk, part.set_axis(chunk.index)], axis=1)[list(dict.fromkeys(columns))])

        own = [name for name in columns if name not in numbers]
        return self.table.map(with_numbers, own or self.table.columns[:1], task)

    @property
    def targets(self) -> list[str]:
        return self.table.targets

    @property
    def label_names(self) -> list[str]:
        return self.table.label_names

    @property
    def label_source(self) -> str:
        return self.table.label_source

    def distinct_labels(self) -> np.ndarray:
        return self.table.distinct_labels()

    def labels_in(self, chunk: pd.DataFrame) -> Any:
        return self.table.labels_in(chunk)

    def require_one_label(self) -> None:
        self.table.require_one_label()

    def weights_in(self, chunk: pd.DataFrame) -> np.ndarray | None:
        return self.table.weights_in(chunk)

    def select(self, marks: np.ndarray) -> Self:
        return type(self)(self.table.select(marks), self.numbers[marks])

    def locate(self, row: int) -> str:
        return self.table.locate(row)
