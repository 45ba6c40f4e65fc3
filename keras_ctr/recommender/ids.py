"""Ids of any type, as consecutive numbers and back."""

from __future__ import annotations

import contextlib
import functools
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_ctr.exceptions import DataWarning
from keras_ctr.parsing.errors import refuse
from keras_ctr.parsing.tokens import factorize, matches

UNKNOWN = -1


class IdIndex:
    """The different ids of a column, numbered as they first appear. As in the fields, 7, 7.0 and "7" are one id.

    Attributes:
        values: The ids as they were given.
        tokens: The ids as the fields normalise them.
    """

    def __init__(self, column: pd.Series) -> None:
        tokens = _tokens(column)
        is_first = ~tokens.duplicated()
        self.values, self.tokens = column[is_first].reset_index(drop=True), tokens[is_first]

    def __len__(self) -> int:
        return len(self.values)

    def codes(self, column: pd.Series) -> np.ndarray:
        """The number of each id, or `UNKNOWN`."""
        return self.tokens.get_indexer(_tokens(column))

    def required(self, column: pd.Series) -> np.ndarray:
        """`codes`, for ids that must be known."""
        codes = self.codes(column)
        refuse(column, codes == UNKNOWN, "which is in none of the events and tables given")
        return codes

    def hashes(self) -> np.ndarray:
        """Numbers that put the ids in an order which no table's order has a part in."""
        return pd.util.hash_array(self.tokens.to_numpy(object), categorize=False)

    @functools.cached_property
    def _loosely(self) -> pd.Series:
        """The tokens, by their spelling without leading zeros and capitals."""
        tokens = pd.Series(self.tokens.array, _loose(self.tokens))
        return tokens[~tokens.index.duplicated()]

    def warn_of_strangers(self, column: pd.Series, source: str, expects_some: bool = False) -> None:
        """If most unknown ids are known ones in another spelling, or if none is known where one `expects_some`."""
        tokens = _tokens(column).unique()
        if not len(self) or not len(unknown := tokens[self.tokens.get_indexer(tokens) == UNKNOWN]):
            return
        twins = self._loosely.index.get_indexer(_loose(unknown))
        if np.mean(twins != UNKNOWN) > 0.5:
            first = int((twins != UNKNOWN).argmax())
            problem = f"{len(unknown):,} unknown ids, most of them known ones in another spelling"
            theirs, ours = unknown[first], self._loosely.iloc[twins[first]]
        elif expects_some and len(unknown) == len(tokens):
            problem, theirs, ours = "no known id", unknown[0], self.tokens[0]
        else:
            return
        message = f"Column {column.name!r} of {source} has {problem}: it has {theirs!r}, and {ours!r} is known."
        warnings.warn(message, DataWarning, stacklevel=2)

    def take(self, codes: np.ndarray) -> pd.Series:
        return self.values.take(codes).reset_index(drop=True)

    def extended(self, column: pd.Series) -> IdIndex:
        """With the new ids of `column` at the end, in the type of the others if that leaves them the same ids."""
        new = IdIndex(column[self.codes(column) == UNKNOWN])
        if not len(new):
            return self
        if not len(self):
            return new
        values = self.values
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = values.astype(values.dtype.categories.dtype)
        with contextlib.suppress(ValueError, TypeError, OverflowError, NotImplementedError):
            if IdIndex(alike := new.values.astype(values.dtype)).tokens.equals(new.tokens):
                return IdIndex(pd.concat([values, alike]))
        return IdIndex(pd.concat([values.astype(object), new.values.astype(object)]))

    def lists(self, codes: np.ndarray, lengths: np.ndarray) -> pa.Array:
        """The tokens of `codes`, cut into lists of these lengths."""
        tokens = pa.chunked_array(pa.array(self.tokens)).combine_chunks()
        return pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths)), tokens.take(codes))


Ids = IdIndex  # its name in earlier pickles


def _loose(tokens: pd.Index) -> pd.Index:
    return tokens.str.lstrip("0").str.lower()


def _tokens(column: pd.Series) -> pd.Index:
    codes, tokens = factorize(column)
    refuse(column, matches(tokens, "^$")[codes], "but an id must not be missing")
    return pd.Index(pd.arrays.ArrowExtensionArray(tokens.take(codes)))


def as_column(ids: object, name: str) -> pd.Series:
    """One id, or any collection of them, as a column."""
    if isinstance(ids, pd.DataFrame | dict):
        raise TypeError(f"`{name}` must be an id or a list of ids. Received: {type(ids).__name__}")
    if isinstance(ids, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(ids).reset_index(drop=True).rename(name)
    if isinstance(ids, pa.Array | pa.ChunkedArray):
        ids = ids.to_pylist()
    values = list(ids) if pd.api.types.is_list_like(ids) else [ids]  # type: ignore[call-overload]
    # Among floats, a large whole number would lose its last digits.
    return pd.Series(values, name=name, dtype=object if len(set(map(type, values))) != 1 else None)
