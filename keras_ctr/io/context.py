"""A dict that holds scalars: one row, or the context of a request beside its candidates."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like

from keras_ctr.fields.base import Field


def spread(data: Mapping[Any, Any], fields: Sequence[Field]) -> Mapping[Any, Any]:
    """`data` with each single cell repeated for every candidate. A dict without scalars holds columns already."""
    cells = {name: value for name, value in data.items() if not is_list_like(value)}
    if not cells:
        return data
    readers = {name: field for field in fields for name in field.inputs if field.has_column}
    read = {name for field in fields for name in field.inputs}
    lists = {name: value for name, value in data.items() if name not in cells and str(name) in read}
    undecided = {name: readers[str(name)] for name in lists if str(name) in readers and readers[str(name)].takes_lists}
    candidates = next((len(value) for name, value in lists.items() if name not in undecided), None)
    for name, field in undecided.items():
        if not isinstance(lists[name], pd.Series) and field.is_one_cell(lists[name], candidates):
            cells[name] = lists.pop(name)
    rows = common_length(lists) if lists else 1
    return lists | {name: [cell] * rows for name, cell in cells.items()}


def common_length(columns: Mapping[Any, Any]) -> int:
    """The length that all `columns` must have."""
    (first, rows), *others = ((name, len(values)) for name, values in columns.items())
    for name, length in others:
        if length != rows:
            raise ValueError(f"Column {name!r} has {length:,} values, but {first!r} has {rows:,}.")
    return rows
