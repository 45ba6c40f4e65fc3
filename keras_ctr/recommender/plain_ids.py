"""Ids as plain data, from which they come back in their own types."""

import datetime
import json
import uuid
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

# The types that JSON lacks, with how each is written and read. A datetime is a date too, so it comes first.
_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "decimal": (Decimal, str, Decimal),
    "datetime": (datetime.datetime, str, pd.Timestamp),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "tuple": (tuple, lambda parts: list(map(to_data, parts)), lambda parts: tuple(map(from_data, parts))),
}


def to_data(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | int | float | None):
        return value
    for name, (kind, write, _) in _TYPES.items():
        if isinstance(value, kind):
            return {name: write(value)}
    raise TypeError(f"The id {value!r} is a {type(value).__name__}, which cannot be saved. Use its text as the id.")


def from_data(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    ((name, written),) = data.items()
    return _TYPES[name][2](written)


def to_table(ids: pd.Series) -> pa.Table:
    """Parquet keeps a typed column as it is. Python's objects go in as JSON."""
    if isinstance(ids.dtype, pd.CategoricalDtype):
        return to_table(ids.astype(ids.dtype.categories.dtype)).append_column("category", pa.nulls(len(ids)))
    if ids.dtype == object:
        return pa.table({"json": [json.dumps(to_data(value)) for value in ids]})
    return pa.Table.from_pandas(ids.to_frame("id"), preserve_index=False)


def from_table(table: pa.Table) -> pd.Series:
    if "category" in table.column_names:
        return from_table(table.drop_columns("category")).astype("category")
    if "json" in table.column_names:
        return pd.Series([from_data(json.loads(text)) for text in table["json"].to_pylist()], dtype=object)
    return table.to_pandas()["id"]
