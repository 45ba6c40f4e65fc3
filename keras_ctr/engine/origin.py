"""Where a model came from."""

import dataclasses
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from keras_ctr._system.version import VERSION
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.base import Field, columns_of
from keras_ctr.fields.timestamp import Timestamp, times_in
from keras_ctr.io.tables import Table

_FEWEST_SIZES = 30


@dataclasses.dataclass(frozen=True)
class Origin:
    """Plain data, which the model's file, its folder and its exports all have. `None` is what is not known.

    Attributes:
        rows: That it has taken in, over all its updates.
        version: Of the library that trained it last.
        time: The column of times.
        first: The time of its earliest row, in ISO 8601 or as the log's own number. `last` is that of its latest.
        is_log: Whether its rows were split by that time.
        parent: The id of the model that it is an update of.
        sizes: As `typical_sizes` gives them, for the rows of its latest training.
    """

    rows: int
    version: str | None = VERSION
    time: str | None = None
    first: str | float | None = None
    last: str | float | None = None
    is_log: bool = False
    parent: str | None = None
    sizes: Mapping[str, float] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, encoder: FieldEncoder, split_by: str | None) -> Self:
        """Of a model that has taken in `table`. Unless that is split by a time, its first column of times counts."""
        time = split_by or getattr(clock_field(encoder), "name", None)
        period = {} if time is None else _period(table.column(time), time_format(encoder, time))
        fields = [field for field in encoder.served_fields if field.name not in {time, *encoder.history_columns}]
        return cls(len(table), time=time, is_log=bool(split_by), sizes=typical_sizes(table, fields), **period)

    def updated(self, table: Table, encoder: FieldEncoder, split_by: str | None, parent: str) -> Self:
        """Of the model once it has also taken in `table`."""
        new = self.of(table, encoder, self.time if self.is_log and self.time in table.columns else split_by)
        ends = [end for end in (self.first, self.last, new.first, new.last) if end is not None]
        if self.first is None or self.time != new.time:
            new = dataclasses.replace(new, first=None)
        else:
            new = dataclasses.replace(new, first=min(ends, key=as_number), last=max(ends, key=as_number))
        return dataclasses.replace(new, rows=self.rows + new.rows, parent=parent)

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{field.name: data[field.name] for field in dataclasses.fields(cls) if field.name in data})

    def __str__(self) -> str:
        period = "" if self.last is None else f", up to {self.last}"
        period = period if self.first is None else f", from {self.first} to {self.last}"
        parent = "" if self.parent is None else f" It is an update of the model {self.parent}."
        version = "" if self.version is None else f" It was trained by keras_ctr {self.version}."
        return f"It has seen {self.rows:,} rows{period}.{parent}{version}"


def id_of(weights: Iterable[np.ndarray], rows: int) -> str:
    """An update that keeps the weights still has more rows."""
    digest = hashlib.sha256(str(rows).encode())
    for array in weights:
        digest.update(array.tobytes())
    return digest.hexdigest()[:12]


def clock_field(encoder: FieldEncoder, name: Any = None) -> Timestamp | None:
    """That of the column named, or else the first."""
    fields = (field for field in encoder.served_fields if isinstance(field, Timestamp))
    return next((field for field in fields if name in (None, field.name)), None)


def time_format(encoder: FieldEncoder, name: Any) -> str | None:
    """As it was fitted or, for a column that the model does not read, as it was given."""
    return getattr(clock_field(encoder, name) or (encoder.fields or {}).get(name), "format", None)


def as_number(time: str | float) -> float:
    """On the scale of `times_in`."""
    return pd.Timestamp(time).timestamp() if isinstance(time, str) else time


def _period(column: pd.Series, format: str | None) -> dict[str, Any]:
    times, are_seconds = times_in(column, format)
    known = pd.Series(times)[np.isfinite(times)]

    def written(row: int) -> str | float:
        if column.dtype.kind == "M":  # with its zone
            return pd.Timestamp(column[row]).isoformat()
        return str(np.datetime64(int(times[row]), "s")) if are_seconds else float(times[row])

    # A time's fraction of a second is not read, so of equal ones the later row counts as the last.
    return {"first": written(known.idxmin()), "last": written(known[::-1].idxmax())} if len(known) else {}


def typical_sizes(table: Table, fields: Sequence[Field]) -> dict[str, float]:
    """For each column of quantities, the geometric mean of its sizes other than 0, by which another unit shows."""
    sample, found = table.sample(columns_of(fields) or table.columns[:1]), {}
    for field in fields:
        sizes = np.abs(field.sizes(sample))
        if len(sizes := sizes[np.isfinite(sizes) & (sizes > 0)]) >= _FEWEST_SIZES:
            found[field.name] = float(f"{np.exp(np.log(sizes).mean()):.3g}")
    return found
