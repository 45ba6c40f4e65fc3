"""A few rows to score, read with plain Python and NumPy.

pandas and Arrow take about a millisecond a column to set up their work, however short the column is. So each kind
reads the usual values from a `Request`, and leaves the rare ones, and every error, to its ordinary `encode`.
"""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.fields.readings import Readings
from keras_ctr.parsing import tokens as spelling
from keras_ctr.parsing.numbers import without_money_marks

_FEW_ROWS = 100  # beyond which it pays to keep the cells from becoming Python objects
_NUMBER_TYPES = {int, float, np.int64, np.float64, type(None)}
_LARGEST_PLAIN = 1e28  # a larger number has too many digits to be read from its token


class Request(Readings):
    """Columns of `rows` cells each, as lists or Series."""

    def __init__(self, columns: Mapping[str, list[Any] | pd.Series], rows: int) -> None:
        super().__init__()
        self.columns, self.rows = columns, rows

    def series(self, name: str) -> pd.Series:
        column = self.columns[name]
        return column if isinstance(column, pd.Series) else self.once(("series", name), lambda: as_series(column, name))

    def frame(self, names: Iterable[str]) -> pd.DataFrame:
        """Some columns, for a kind's ordinary `encode`."""
        return pd.DataFrame({name: self.series(name).reset_index(drop=True) for name in names})

    def cells(self, name: str) -> list[Any]:
        column = self.columns[name]
        if not isinstance(column, pd.Series):
            return column
        return column.array.__arrow_array__().to_pylist() if _is_arrow_text(column) else column.tolist()

    def holds_dates(self, name: str) -> bool:
        """Whether the column has dates or times as such, and not as text or numbers."""
        column = self.columns[name]
        if isinstance(column, pd.Series):
            return column.dtype.kind == "M"
        return any(issubclass(kind, datetime.date | np.datetime64) for kind in set(map(type, column)))

    def integers(self, name: str) -> np.ndarray | None:
        """The column as int64, if it is one of NumPy's integers and too long to spell each."""
        column = self.columns[name]
        if self.rows > _FEW_ROWS and isinstance(column, pd.Series) and column.dtype in (np.int64, np.int32):
            return self.once(("integers", name), lambda: column.to_numpy(np.int64))
        return None

    def tokens(self, name: str) -> tuple[np.ndarray, list[str]]:
        """`(codes, tokens)`, where `tokens[codes]` spells the column."""
        return self.once(("tokens", name), lambda: self._tokens(name))

    def _tokens(self, name: str) -> tuple[np.ndarray, list[str]]:
        column = self.columns[name]
        if self.rows > _FEW_ROWS and isinstance(column, pd.Series) and _is_arrow_text(column):
            found = column.array.__arrow_array__().combine_chunks().dictionary_encode("encode")
            return found.indices.to_numpy(), [spelling.respell(text or "") for text in found.dictionary.to_pylist()]
        return spelling.factorize_few(self.cells(name), lambda: self.series(name))

    def numbers(self, name: str, money: bool = False) -> tuple[np.ndarray, bool]:
        """The numbers that the tokens spell, or NaN; and whether every cell is such a number or is missing."""
        return self.once(("numbers", name, money), lambda: self._numbers(name, money))

    def _numbers(self, name: str, money: bool) -> tuple[np.ndarray, bool]:
        numbers = _as_floats(self.columns[name])
        if numbers is not None and not np.count_nonzero(np.abs(numbers) > _LARGEST_PLAIN):
            return numbers, True
        codes, tokens = self.tokens(name)
        found = [spelling.to_number(without_money_marks(token) if money else token) for token in tokens]
        plain = all(number == number or not token for number, token in zip(found, tokens, strict=True))
        return np.array(found, np.float64)[codes], plain


def _is_arrow_text(column: pd.Series) -> bool:
    dtype = column.dtype
    return isinstance(dtype, pd.StringDtype | pd.ArrowDtype) and dtype.type is str and dtype.storage == "pyarrow"


def _as_floats(column: list[Any] | pd.Series) -> np.ndarray | None:
    """The column, if it holds numbers as such."""
    if isinstance(column, pd.Series):
        if column.dtype.kind not in "iuf":
            return None
        is_numpy = isinstance(column.dtype, np.dtype)
        return column.values.astype(np.float64) if is_numpy else column.to_numpy(np.float64, na_value=np.nan)
    try:
        return np.array(column, np.float64) if set(map(type, column)) <= _NUMBER_TYPES else None
    except OverflowError:
        return None


def as_series(cells: list[Any], name: Any = None) -> pd.Series:
    """As pandas types a list, except that a gap never turns long ids into floats, which would merge them."""
    column = pd.Series(cells, name=name)
    if column.dtype.kind == "f" and (np.abs(column.to_numpy()) >= 2**53).any():
        if any(isinstance(cell, int | np.integer) for cell in cells):
            return pd.Series(cells, name=name, dtype=object)
    return column
