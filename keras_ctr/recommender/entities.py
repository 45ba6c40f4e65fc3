"""The users or the items: their ids, and what a table says about each."""

import dataclasses
import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_ctr.exceptions import DataWarning
from keras_ctr.io.frames import from_arrow, plain
from keras_ctr.io.tables import as_table, matching
from keras_ctr.parsing.errors import refuse
from keras_ctr.parsing.items import flatten, holds_lists
from keras_ctr.parsing.numbers import read_numbers
from keras_ctr.parsing.tokens import factorize
from keras_ctr.recommender.ids import UNKNOWN, IdIndex


@dataclasses.dataclass(frozen=True)
class Entities:
    """Ids, and a row of attributes for each. An id that no table has described has missing values.

    If they were `renumbered`, `arrivals` has for each its place in the order in which the user gave them.
    """

    ids: IdIndex
    attributes: pa.Table
    arrivals: np.ndarray | None = None

    @classmethod
    def of(cls, ids: pd.Series, table: Any, name: Hashable) -> Self:
        """Those that `ids` names, and those of `table`, if there is one, where the column `name` holds the ids."""
        entities = cls(IdIndex(ids), pa.table({}))
        if table is None:
            return entities
        described, attributes = _read(table, name)
        entities.ids.warn_of_strangers(described.values, "the table of attributes", expects_some=True)
        return cls(entities.ids, attributes.slice(0, 0))._with(described, attributes)

    def updated(self, ids: pd.Series, table: Any, name: Hashable) -> Self:
        """With further ids, and with the rows of `table` in place of what was known of theirs."""
        self.ids.warn_of_strangers(ids, "the new events")
        entities = self._with(IdIndex(ids), None)
        if table is None:
            return entities
        described, attributes = _read(table, name, self.attributes.column_names)
        entities.ids.warn_of_strangers(described.values, "the table of attributes")
        known, attributes = _in_one_type(entities.attributes, attributes)
        return dataclasses.replace(entities, attributes=known)._with(described, attributes)

    def renumbered(self, order: np.ndarray) -> Self:
        """With the one at `order[n]` as number n."""
        return type(self)(
            IdIndex(self.ids.take(order)), _take(self.attributes, order), self._arrivals(len(self))[order]
        )

    def _arrivals(self, count: int) -> np.ndarray:
        known = np.empty(0, int) if self.arrivals is None else self.arrivals
        return np.append(known, np.arange(len(known), count))

    @property
    def as_given(self) -> pd.Series:
        """The ids, in the order in which they first came."""
        return self.ids.take(self._arrivals(len(self)).argsort())

    def _with(self, new: IdIndex, attributes: pa.Table | None) -> Self:
        ids, known = self.ids.extended(new.values), self.attributes
        rows = np.where(np.arange(len(ids)) < len(known), np.arange(len(ids)), UNKNOWN)
        if attributes is not None:
            rows[ids.codes(new.values)] = len(known) + np.arange(len(new))
            known = pa.concat_tables([known, attributes], promote_options="permissive")
        return type(self)(ids, _take(known, rows), self.arrivals)

    def __len__(self) -> int:
        return len(self.ids)

    def frame(self, codes: np.ndarray) -> pd.DataFrame:
        """The attributes of these, which may be `UNKNOWN`."""
        return from_arrow(_take(self.attributes, codes), keep_categories=True)


def free_names(taken: Iterable[str], by_column: Mapping[Hashable, Entities]) -> list[dict[str, str]]:
    """For each, its attributes' names in a joint table. A name that is taken gets that of the id column in front."""
    used, names = {*taken, *map(str, by_column)}, list[dict[str, str]]()
    for column, entities in by_column.items():
        names.append({})
        for name in entities.attributes.column_names:
            free = name
            while free in used:
                free = f"{column}_{free}"
            names[-1][name] = free
            used.add(free)
    return names


def _take(table: pa.Table, rows: np.ndarray) -> pa.Table:
    return table.take(pa.array(rows, pa.int64(), mask=rows == UNKNOWN)) if table.num_columns else table


def _read(data: Any, name: Hashable, columns: list[str] | None = None) -> tuple[IdIndex, pa.Table]:
    if isinstance(data, pd.DataFrame) and name in data.index.names and name not in data.columns:
        data = data.reset_index(name)
    table = as_table(data)
    name = matching(str(name), table.columns)
    given = [column for column in table.columns if column != name]
    columns = given if columns is None else columns
    table.require([name, *columns])
    if new := [column for column in given if column not in columns]:
        message = f"`fit` was not given the columns {new}, so they are left out. To use them, fit anew."
        warnings.warn(message, DataWarning, stacklevel=2)
    ids = IdIndex(column := table.column(name))
    refuse(column, pd.Index(ids.codes(column)).duplicated(), "for the second time, but a table has one row for each id")
    return ids, pa.table({column: _to_arrow(table.column(column)) for column in columns})


def _to_arrow(column: pd.Series) -> pa.Array:
    """Values of mixed types become text, as the fields would normalise them."""
    try:
        return plain(pa.array(column, from_pandas=True), keep_categories=True)
    except (pa.ArrowException, OverflowError):
        values, lengths = flatten(column, None) if holds_lists(column) else (column, None)
        codes, tokens = factorize(values)
        if lengths is None:
            return tokens.take(codes)
        return pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths)), tokens.take(codes))


def _in_one_type(known: pa.Table, new: pa.Table) -> tuple[pa.Table, pa.Table]:
    """New attributes take the types of the known ones, unless those were all missing."""
    for place, field in enumerate(known.schema):
        column = new.column(place)
        if known.column(place).null_count == len(known):
            known = known.set_column(place, field.name, pa.nulls(len(known), column.type))
            continue
        try:
            new = new.set_column(place, field.name, _as_type(column, field.type))
        except pa.ArrowException:
            raise ValueError(f"Column {field.name!r} held {field.type} in `fit`, but now {column.type}.") from None
    return known, new


def _as_type(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    if pa.types.is_dictionary(kind):
        return _as_type(plain(column), kind.value_type).dictionary_encode().cast(kind)
    if (pa.types.is_integer(kind) or pa.types.is_floating(kind)) and not pa.types.is_nested(column.type):
        numbers, unreadable = read_numbers(from_arrow(pa.table([column], ["numbers"]))["numbers"])
        if not unreadable.any() and (np.isnan(numbers) | (numbers % 1 > 0)).any():  # also if all were whole so far
            return pa.array(numbers, from_pandas=True)
    return column.cast(kind)
