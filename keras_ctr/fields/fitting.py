"""Fitting fields on a table that is read in chunks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

import pandas as pd

from keras_ctr.fields.base import Field
from keras_ctr.fields.tally import Tallies

T = TypeVar("T")


class Chunks(Protocol):
    """What the fields need of an `io.tables.Table`."""

    max_size: int | None

    def __len__(self) -> int: ...

    def map(self, function: Callable[[pd.DataFrame], T], columns: Sequence[str], task: str = "") -> Iterator[T]: ...

    def sample(self, columns: Sequence[str]) -> pd.DataFrame: ...


def columns_of(fields: Iterable[Field]) -> list[str]:
    return list(dict.fromkeys(name for field in fields for name in field.inputs))


def fit_fields(fields: Sequence[Field], table: Chunks) -> None:
    """For fields that are prepared and linked."""
    tallies = observe(fields, table)
    for field in fields:
        field.finish(tallies, len(table))


def observe(fields: Sequence[Field], table: Chunks) -> Tallies:
    """Shows every row of `table` to the fields, in one pass."""
    tallies = Tallies(bounded=table.max_size is not None)

    def add(frame: pd.DataFrame) -> None:
        for field in fields:
            field.observe(frame, tallies)

    for _ in table.map(add, columns_of(fields), "Counting"):
        pass
    return tallies
