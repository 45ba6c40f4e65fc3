"""One number for each row, equal for equal rows. Saved models hold parts of them, so they must never change."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.util import hash_array

from keras_ctr.io.tables import Table
from keras_ctr.parsing.items import flatten, holds_lists
from keras_ctr.parsing.times import instants_of
from keras_ctr.parsing.tokens import factorize, to_numbers


def of_rows(table: Table, columns: Sequence[str]) -> np.ndarray:
    """The order of the columns does not count."""

    def of_chunk(chunk: pd.DataFrame) -> np.ndarray:
        hashes = np.zeros(len(chunk), np.uint64)
        for name, salt in zip(columns, hash_array(np.array(columns, object)), strict=True):
            hashes += hash_array(of_cells(chunk[name]) ^ salt)
        return hashes

    return np.concatenate(list(table.map(of_chunk, columns, "Finding copies")))


def of_cells(column: pd.Series) -> np.ndarray:
    """A number is the same whether it comes as one or as text, so a file and its DataFrame agree."""
    if column.dtype.kind in "iuf":
        return of_numbers(column.to_numpy(np.float64, na_value=np.nan))
    if column.dtype.kind == "M":
        return hash_array(instants_of(column).as_unit("us").asi8)
    if holds_lists(column):
        items, lengths = flatten(column, " ")
        starts = np.cumsum(lengths) - lengths
        places = np.arange(len(items)) - np.repeat(starts, lengths)
        totals = np.cumsum(np.append(np.uint64(0), hash_array(of_cells(items.infer_objects()) + hash_array(places))))
        return totals[starts + lengths] - totals[starts]
    codes, tokens = factorize(column)
    numbers, texts = to_numbers(tokens), tokens.to_numpy(zero_copy_only=False)
    hashes, is_word = of_numbers(numbers), np.isnan(numbers) & (texts != "")
    hashes[is_word] = hash_array(texts[is_word], categorize=False)
    return hashes[codes]


def of_numbers(numbers: np.ndarray) -> np.ndarray:
    """Of a vector, or of each row of a matrix. All NaNs are alike, and so are both zeros."""
    hashes = np.zeros(len(numbers), np.uint64)
    for column in np.atleast_2d(numbers.T):
        hashes = hash_array(hashes ^ np.where(np.isnan(column), np.nan, column.astype(float) + 0.0).view(np.uint64))
    return hashes
