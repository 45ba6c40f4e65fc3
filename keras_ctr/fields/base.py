"""What all field kinds have in common."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import tensorflow as tf

# The first two rows of every field.
UNKNOWN, MISSING = 0, 1
RESERVED = 2


class Bag(NamedTuple):
    """Several rows of one field for each example, both `(B, L)`. A weight of 0 marks padding."""

    ids: Any
    weights: Any


Server = Callable[[Mapping[str, tf.Tensor]], Any]


class BadValueError(ValueError):
    """A cell that its field cannot read. `row` lets a file reader add the file and line."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def refuse(column: pd.Series, bad: np.ndarray, problem: str) -> None:
    """Raises for the first cell of `column` that `bad` marks."""
    if bad.any():
        row = int(bad.argmax())
        raise BadValueError(f"Column {column.name!r} has the value {str(column.iloc[row])[:80]!r}, {problem}.", row)


def require_count(name: str, value: int | None) -> None:
    if value is not None and not (isinstance(value, int | np.integer) and value >= 1):
        raise ValueError(f"`{name}` must be a whole number of at least 1. Received: {name}={value!r}")


def fitted(default: Any = None) -> Any:
    """Declares an attribute that fitting sets."""
    return dataclasses.field(default=default, init=False, repr=False)


@dataclasses.dataclass(eq=False)
class Field:
    """A kind of column. The user gives its options, and `FieldEncoder` fits a copy."""

    # What `encode` returns: ids `(B,)`, positions between ids `(B,)`, or a `Bag`.
    form: ClassVar[str] = "id"

    name: str = fitted("")
    dtype: str = fitted("string")  # of the export's input
    counts: np.ndarray = fitted()  # how often training uses each row

    @property
    def size(self) -> int:
        return len(self.counts)

    @property
    def missing_id(self) -> int:
        """Missing values have a row of their own only if training has some to train it with."""
        return MISSING if self.counts[MISSING] else UNKNOWN

    @property
    def inputs(self) -> dict[str, tf.TensorSpec]:
        """The columns that the field reads, as the export takes them."""
        return {self.name: tf.TensorSpec([None], self.dtype)}

    def prepare(self, sample: pd.DataFrame) -> None:
        """Learns what it can from a sample of the rows, before they are counted."""

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        """How often `frame` uses each row, for the kinds whose rows `prepare` has fixed."""
        raise NotImplementedError

    def encode(self, frame: pd.DataFrame) -> Any:
        raise NotImplementedError

    def server(self, lookups: list[tf.Module]) -> Server:
        """Returns `encode` in TensorFlow, and adds the tables that it reads to `lookups`."""
        raise NotImplementedError

    def describe(self) -> str:
        """A few words on the rows, for the encoder's summary."""
        raise NotImplementedError
