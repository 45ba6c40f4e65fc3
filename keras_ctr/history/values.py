"""The values of keys: an Arrow table in which each cell has its token and the token's hash."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array

from keras_ctr.parsing.tokens import factorize

NO_VALUE = 0  # the hash of a missing one


def values_in(chunk: pd.DataFrame, columns: Sequence[str]) -> pa.Table:
    return pa.table({name: _cells(chunk[name]) for name in columns})


def _cells(column: pd.Series) -> pa.StructArray:
    codes, tokens = factorize(column)
    texts = tokens.to_numpy(zero_copy_only=False)
    hashes = hash_array(texts, categorize=False)
    hashes[texts == ""] = NO_VALUE
    return pa.StructArray.from_arrays([tokens, hashes], ["token", "hash"]).take(codes)


def hashes_of(values: pa.Table, rows: int) -> np.ndarray:
    """One for each row. A row with a missing part has no value, and so no history."""
    hashes, is_missing = np.ones(rows, np.uint64), np.zeros(rows, bool)
    for column in values.columns:
        part = pc.struct_field(column, "hash").to_numpy()
        hashes, is_missing = hash_array(hashes ^ part), is_missing | (part == NO_VALUE)
    hashes[is_missing] = NO_VALUE
    return hashes


def as_index(values: pa.Table) -> pd.Index:
    tokens = pa.table({name: pc.struct_field(values[name], "token") for name in values.column_names})
    return tokens.to_pandas().set_index(values.column_names).index
