"""The reader for requests: a few rows, read with plain Python and NumPy.

pandas and Arrow take about a millisecond a column to set up their work, however short the column is. So this reader
takes the usual values itself, and leaves the rare ones, and every error, to Arrow's.
"""

import datetime
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_ctr.parsing import brackets, times, words
from keras_ctr.parsing.arrow_reader import ArrowReader
from keras_ctr.parsing.integer_index import IntegerIndex
from keras_ctr.parsing.items import MAX_LIST_LENGTH, Items
from keras_ctr.parsing.numbers import without_money_marks
from keras_ctr.parsing.reader import Array, Words, once
from keras_ctr.parsing.tokens import JOINT, LIST_TYPES, TEXT, Coded, factorize_few, normalize, to_number
from keras_ctr.parsing.vocabulary import TokenIndex, Vocabulary

_FEW_ROWS = 100  # beyond which it pays to keep the cells from becoming Python objects
_NUMBER_TYPES = {int, float, np.int64, np.float64, type(None)}
_LARGEST_PLAIN = 1e28  # a larger number has too many digits to be read from its token


class PlainReader(ArrowReader):
    """Its tokens are `Coded` with a list or, for many rows of NumPy's integers, those integers.

    Args:
        columns: Lists or Series.
        rows: The length of each.
        indexes: Where it keeps the index of each vocabulary and table from one request to the next, by their `id`.
    """

    def __init__(self, columns: Mapping[str, list[Any] | pd.Series], rows: int, indexes: dict[int, Any]) -> None:
        self.columns, self.rows, self.indexes, self.results = columns, rows, indexes, {}

    @once
    def __getitem__(self, name: str) -> pd.Series:
        column = self.columns[name]
        return column if isinstance(column, pd.Series) else as_series(column, name)

    def __len__(self) -> int:
        return self.rows

    @functools.cached_property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: self[name].reset_index(drop=True) for name in self.columns})

    def _cells(self, name: str) -> list[Any]:
        column = self.columns[name]
        if not isinstance(column, pd.Series):
            return column
        return column.array.__arrow_array__().to_pylist() if _is_arrow_text(column) else column.tolist()

    def tokens(self, name: str, floats: bool = False) -> Any:
        column = self.columns[name]
        if self.rows > _FEW_ROWS and isinstance(column, pd.Series) and column.dtype in (np.int64, np.int32):
            return np.asarray(column.values, np.int64)
        tokens = self._coded(name)
        if floats and any("e+" in token for token in tokens.distinct):
            return _with_list(super().tokens(name, floats))
        return tokens

    @once
    def _coded(self, name: str) -> Coded:
        column = self.columns[name]
        if self.rows > _FEW_ROWS and isinstance(column, pd.Series) and _is_arrow_text(column):
            found = column.array.__arrow_array__().combine_chunks().dictionary_encode("encode")
            return Coded(found.indices.to_numpy(), [normalize(text or "") for text in found.dictionary.to_pylist()])
        return Coded(*factorize_few(self._cells(name), lambda: self[name]))

    def numbers(self, name: str, money: bool = False, strict: bool = True) -> np.ndarray:
        numbers, is_plain = self._numbers(name, money)
        return numbers if is_plain else super().numbers(name, money, strict)

    def sizes(self, name: str) -> np.ndarray:
        return self._numbers(name, False)[0]

    def is_gap(self, name: str) -> Array:
        return self._numbers(name, False)[1] or super().is_gap(name)

    @once
    def _numbers(self, name: str, money: bool) -> tuple[np.ndarray, bool]:
        """The numbers that the tokens spell, or NaN; and whether every cell is such a number or is missing."""
        numbers = _as_floats(self.columns[name])
        if numbers is not None and not np.count_nonzero(np.abs(numbers) > _LARGEST_PLAIN):
            return numbers, True
        codes, tokens = self._coded(name)
        found = [to_number(without_money_marks(token) if money else token) for token in tokens]
        is_plain = all(number == number or not token for number, token in zip(found, tokens, strict=True))
        return np.array(found, np.float64)[codes], is_plain

    @once
    def seconds(self, name: str, format: str | None, unit: str | None, zone: str = "UTC") -> tuple[np.ndarray, Array]:
        if _holds_dates(self.columns[name]):
            return super().seconds(name, format, unit)
        if unit is not None:
            numbers, is_plain = self._numbers(name, False)
            seconds, zoned = np.floor(numbers / times.UNITS[unit]), np.True_
        else:
            codes, tokens = self._coded(name)
            found, has_zone = times.parse_few(tokens, format)
            is_plain = np.isnan(found).sum() == tokens.count("")
            seconds, zoned = found[codes], has_zone[codes]
        if is_plain and not (np.abs(seconds) > times.FURTHEST).any():
            return seconds, zoned
        return super().seconds(name, format, unit)

    def items(self, name: str, separator: str | None, bracketed: bool = False, weights: str | None = None) -> Items:
        lists = self._lists(name, separator, bracketed) if weights is None else None
        if lists is None or max(map(len, lists)) > MAX_LIST_LENGTH:
            items = super().items(name, separator, bracketed, weights)
            return items.with_values(_with_list(items.values))
        cells = list(itertools.chain.from_iterable(lists))
        codes, tokens = factorize_few(cells, lambda: pd.Series(cells, dtype=object, name=name))
        items = _items(Coded(codes, tokens), lists)
        return items.where(np.fromiter(map(bool, tokens), bool)[codes]) if "" in tokens else items

    def _lists(self, name: str, separator: str | None, bracketed: bool) -> list[Any] | None:
        """The items of each cell, unless lists and text are mixed or it is not known how text is split."""
        cells = self._cells(name)
        are_lists = [isinstance(cell, LIST_TYPES) for cell in cells]
        if all(is_list or cell is None for is_list, cell in zip(are_lists, cells, strict=True)):
            return [() if cell is None else cell for cell in cells]
        if any(are_lists) or separator is None:
            return None
        codes, texts = self._coded(name)
        if bracketed:
            texts, separator = brackets.unwrap(pa.array(texts, TEXT), separator).to_pylist(), brackets.SEPARATOR
        return [texts[code].split(separator) for code in codes.tolist()]

    def words(self, name: str, most: int, known: pa.Array) -> Words:
        text_of_row, tokens = self._coded(name)
        texts = words.split_few(tokens)
        single = [text[:most] for text in texts]
        pairs = [list(map(" ".join, itertools.pairwise(text))) for text in single]
        terms = (_items(_each(list(itertools.chain.from_iterable(lists))), lists) for lists in (single, pairs))
        return Words(_each(list(map(_whole_text, texts))), next(terms), next(terms), text_of_row)

    def vectors(self, name: str, length: int) -> np.ndarray:
        cells = self._cells(name)
        if all(cell is None or (isinstance(cell, list | np.ndarray) and len(cell) == length) for cell in cells):
            vectors = np.array([[np.nan] * length if cell is None else cell for cell in cells])
            present = length * len([cell for cell in cells if cell is not None])
            if vectors.dtype.kind == "f" and vectors.ndim == 2 and np.isfinite(vectors).sum() == present:
                return vectors.astype(np.float64)
        return super().vectors(name, length)

    def spell(self, numbers: np.ndarray) -> Coded:
        return _each([f"{number:.0f}" if number == number else "" for number in numbers.tolist()])

    def join(self, parts: Sequence[Coded | np.ndarray]) -> Coded:
        return _each([JOINT + JOINT.join(row) + JOINT for row in zip(*map(_listed, parts), strict=True)])

    def lookup(self, vocabulary: Vocabulary, tokens: Coded | np.ndarray) -> np.ndarray:
        index = self.indexes.get(id(vocabulary)) or self.indexes.setdefault(id(vocabulary), TokenIndex(vocabulary))
        return index(tokens.distinct)[tokens.codes] if isinstance(tokens, Coded) else index.of_integers(tokens)

    def hash(self, tokens: Coded | np.ndarray, buckets: int) -> np.ndarray:
        return super().hash(tokens if isinstance(tokens, Coded) else _each(_listed(tokens)), buckets)

    def find(self, keys: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        index = self.indexes.get(id(keys)) or self.indexes.setdefault(id(keys), IntegerIndex(keys))
        return index(numbers.ravel()).reshape(numbers.shape)  # its -1 is the last place


def _each(tokens: list[str]) -> Coded:
    return Coded(np.arange(len(tokens)), tokens)


def _with_list(tokens: Coded) -> Coded:
    return Coded(tokens.codes, np.asarray(tokens.distinct, object).tolist())


def _listed(tokens: Coded | np.ndarray) -> list[str]:
    """The token of each row."""
    if isinstance(tokens, Coded):
        return [tokens.distinct[code] for code in tokens.codes.tolist()]
    return list(map(str, tokens.tolist()))


def _items(tokens: Coded, lists: Sequence[Sequence[Any]]) -> Items:
    return Items.flat(tokens, np.arange(len(lists)).repeat(list(map(len, lists))), len(lists))


def _whole_text(text: list[str]) -> str:
    if len(text) > words.LONGEST_WHOLE_TEXT:
        return words.WHOLE_TEXT
    return words.WHOLE_TEXT + " ".join(text) if text else ""


def _holds_dates(column: list[Any] | pd.Series) -> bool:
    """Whether the column has dates or times as such, and not as text or numbers."""
    if isinstance(column, pd.Series):
        return column.dtype.kind == "M"
    return any(issubclass(kind, datetime.date | np.datetime64) for kind in set(map(type, column)))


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
