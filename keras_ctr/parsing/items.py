"""The items of a column whose cells are lists, or text that spells lists."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_ctr.parsing import brackets
from keras_ctr.parsing.errors import BadValueError, refuse
from keras_ctr.parsing.tokens import LIST_TYPES, Array, Coded, factorize, matches

MAX_LIST_LENGTH = 100_000


@dataclasses.dataclass
class Items:
    """A list for each row. An array that has a number for each item is laid out as `values` and `weights` are.

    Here that is one vector. Each export has a subclass for its own arrays.
    """

    values: Any  # tokens, or numbers
    weights: Array
    owners: Array  # the list in which each item stands, in rising order
    count: Array  # of lists

    @classmethod
    def flat(cls, tokens: Coded, owners: np.ndarray, count: int) -> Self:
        return cls(tokens, np.ones(len(owners)), owners, count)

    @functools.cached_property
    def _lengths(self) -> Array:
        return np.bincount(self.owners, minlength=self.count)

    @functools.cached_property
    def _places(self) -> Array:
        return np.arange(len(self.owners)) - (self._lengths.cumsum() - self._lengths)[self.owners]

    def with_values(self, values: Any) -> Self:
        twin = copy.copy(self)
        twin.values = values
        return twin

    def where(self, marks: Array) -> Items:
        """The items that are marked."""
        if marks.all():
            return self
        values = self.values
        kept = Coded(values.codes[marks], values.distinct) if isinstance(values, Coded) else values[marks]
        return Items(kept, self.weights[marks], self.owners[marks], self.count)

    def places(self, from_end: bool = False) -> Array:
        """For each item, how many stand before it in its list, or after it."""
        return self._lengths[self.owners] - 1 - self._places if from_end else self._places

    def sums(self, amounts: Array) -> Array:
        """From a number for each item to one for each list."""
        return np.bincount(self.owners, amounts, self.count)

    def spread(self, amounts: Array) -> Array:
        """From a number for each list to one for each item."""
        return amounts[self.owners]

    def followed_by(self, other: Any) -> Items:
        """Each list with the other's appended. Their values must be numbers."""
        pairs = (self.values, other.values), (self.weights, other.weights), (self.owners, other.owners)
        values, weights, owners = map(np.concatenate, pairs)
        order = owners.argsort(kind="stable")
        return Items(values[order], weights[order], owners[order], self.count)

    def padded(self, amounts: Array, empty: float | None = None) -> Array:
        """From a number for each item to `(rows, L)`, with 0 where there is none, and `empty` once in an empty list."""
        matrix = np.zeros((self.count, self._lengths.max(initial=1)), amounts.dtype)
        matrix[:, 0] = empty or 0
        matrix[self.owners, self._places] = amounts
        return matrix


def _holds_arrow_lists(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.ArrowDtype) and hasattr(column.dtype.pyarrow_dtype, "value_field")


def holds_lists(column: pd.Series) -> bool:
    if column.dtype == object:
        return any(issubclass(kind, LIST_TYPES) for kind in set(map(type, column)))
    return _holds_arrow_lists(column)


def flatten(column: pd.Series, separator: str | None, bracketed: bool = False) -> tuple[pd.Series, np.ndarray]:
    """Returns the items of all cells in one Series, and the number in each cell."""
    if column.dtype == object and holds_lists(column):
        other = np.array([not isinstance(cell, LIST_TYPES) for cell in column])
        cells = column.to_numpy().copy()
        cells[other] = _split(column.where(other), separator, bracketed).filter(other).to_numpy(zero_copy_only=False)
        lengths = np.fromiter(map(len, cells), np.int64, len(cells))
        _check_lengths(column, lengths)
        return pd.Series(list(itertools.chain.from_iterable(cells)), dtype=object, name=column.name), lengths
    lists = pa.array(column) if _holds_arrow_lists(column) else _split(column, separator, bracketed)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)
    _check_lengths(column, lengths)
    return pd.Series(pd.arrays.ArrowExtensionArray(pc.list_flatten(lists)), name=column.name), lengths


def _split(column: pd.Series, separator: str | None, bracketed: bool) -> pa.Array:
    codes, tokens = factorize(column)
    if separator is None:  # the field was fitted on real lists, which may since have been written to a file
        no_list = ~matches(tokens, f"^$|{brackets.BRACKETED}")
        refuse(column, no_list[codes], "but its field takes lists; for text, give the field a `separator`")
        separator, bracketed = brackets.separator_in(tokens) or ",", True
    if bracketed:
        tokens, separator = brackets.unwrap(tokens, separator), brackets.SEPARATOR
    empty = matches(tokens, "^$")
    lists = pc.split_pattern(tokens, separator)
    return pc.if_else(empty, pa.scalar([], lists.type), lists).take(codes)


def _check_lengths(column: pd.Series, lengths: np.ndarray) -> None:
    if lengths.max(initial=0) > MAX_LIST_LENGTH:
        message = f"Column {column.name!r} has a list of {lengths.max():,} values; the limit is {MAX_LIST_LENGTH:,}."
        raise BadValueError(message, int(lengths.argmax()))
