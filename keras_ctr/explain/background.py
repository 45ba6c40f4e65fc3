"""Made-up rows like those of training, to compare a row with. A model keeps no real ones."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.data.histograms import counts_of_values
from keras_ctr.encoder import FieldEncoder, columns_of
from keras_ctr.fields.base import RESERVED, Field
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.numeric import Numeric
from keras_ctr.fields.timestamp import Timestamp
from keras_ctr.fields.vector import Vector
from keras_ctr.fields.whole import IdAndNumber
from keras_ctr.parsing.times import DAY

_UNSEEN = "(a value that training never saw)"
_MONDAY = 4  # in days since 1970


def drawn(encoder: FieldEncoder, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Each column follows the frequencies that its field counted, whatever the other columns hold."""
    empty = dict.fromkeys(columns_of(encoder.served_fields), [None] * rows)
    values = {field.name: _values(field, rows, rng) for field in encoder.served_fields if field.has_column}
    return pd.DataFrame(empty | values)


def stacked(encoder: FieldEncoder, frames: list[pd.DataFrame]) -> pd.DataFrame:
    """One table of all, in which each cell means what it meant in its own, whatever their types."""
    fields = {field.name: field for field in encoder.fields_}
    columns = {}
    for name in frames[0]:
        field, parts = fields.get(name), [frame[name] for frame in frames]
        if isinstance(field, Timestamp):
            parts = [pd.Series(pd.to_datetime(np.floor(field.clock(part)), unit="s")) for part in parts]
        elif len({part.dtype for part in parts}) > 1:
            parts = [part.astype(object) for part in parts]
        column = pd.concat(parts, ignore_index=True)
        columns[name] = column.infer_objects() if isinstance(field, Numeric) else column
    return pd.DataFrame(columns)


@functools.singledispatch
def _values(field: Field, rows: int, rng: np.random.Generator) -> Any:
    """Lists, text and hashed ids are left empty."""
    return [None] * rows


@_values.register
def _ids(field: Categorical, rows: int, rng: np.random.Generator) -> Any:
    """A rare whole number is stood for by one that lies between whole numbers, and so is unseen."""
    unseen = str(np.median(field.grid) // 1 + 0.5) if isinstance(field, IdAndNumber) else _UNSEEN
    rowless = [unseen, None, *map(str, [*field.edges[:1] - 0.5, *field.edges + 0.5])]
    ids, first = _evenly(counts_of_values(field), rows, rng).tolist(), field.first_token_id
    return [rowless[id] if id < first else field.tokens[id - first].as_py() for id in ids]


@_values.register
def _numbers(field: Numeric, rows: int, rng: np.random.Generator) -> Any:
    counts = [field.counts[:RESERVED].sum(), *_counts_on_grid(field)]
    return np.append(np.nan, field.grid)[_evenly(counts, rows, rng)]


@_values.register
def _times(field: Timestamp, rows: int, rng: np.random.Generator) -> Any:
    hours, weekdays = np.split(field.counts[RESERVED : RESERVED + 24 + 7], [24])
    if not hours.any():
        return [None] * rows
    if field.grid is None:
        days = _MONDAY + _evenly(weekdays, rows, rng)
    else:
        days = field.grid[_evenly(_counts_on_grid(field), rows, rng)]
    return pd.to_datetime(days * DAY + 3600 * _evenly(hours, rows, rng), unit="s")


@_values.register
def _vectors(field: Vector, rows: int, rng: np.random.Generator) -> Any:
    return [field.means] * rows


def _counts_on_grid(field: Numeric | Timestamp) -> np.ndarray:
    """Each knot's count, shared among the values of the grid that are nearest to it."""
    knots = field.positions.round().astype(int)
    return field.counts[knots] / np.bincount(knots)[knots]


def _evenly(counts: Any, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Positions in `counts`, each as nearly in proportion as `rows` draws allow, in random order."""
    totals = np.cumsum(counts, dtype=float)
    return rng.permutation(np.searchsorted(totals, (np.arange(rows) + 0.5) / rows * totals[-1]))
