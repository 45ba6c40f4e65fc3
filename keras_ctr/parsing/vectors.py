"""Cells that hold equally many floats, as lists or as text."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_ctr.parsing.errors import refuse
from keras_ctr.parsing.items import flatten, holds_lists
from keras_ctr.parsing.numbers import parse_numbers, read_numbers
from keras_ctr.parsing.tokens import factorize, matches


def read_components(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of all cells in one array, with NaN for a gap and inf for other text, and how many each cell has."""
    if not holds_lists(column):
        codes, tokens = factorize(column)
        cells = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pc.replace_substring_regex(tokens, r"[][,;|]", " ")))
        cells = pc.if_else(matches(tokens, r"^(\[\s*\])?$"), pa.scalar([], cells.type), cells).take(codes)
        return _marked(*parse_numbers(pc.list_flatten(cells))), pc.list_value_length(cells).to_numpy()
    are_floats = (isinstance(cell, np.ndarray) and cell.dtype.kind == "f" and cell.ndim == 1 for cell in column)
    if column.dtype == object and all(are_floats):
        return np.concatenate(column.to_list(), dtype=float), np.fromiter(map(len, column), int)
    items, lengths = flatten(column, None)
    return _marked(*read_numbers(items.infer_objects())), lengths


def _marked(numbers: np.ndarray, unreadable: np.ndarray) -> np.ndarray:
    return np.where(unreadable, np.inf, numbers)


def read_vectors(column: pd.Series, length: int) -> np.ndarray:
    """`(rows, length)`, with NaN in the rows that are missing."""
    numbers, lengths = read_components(column)
    refuse(column, (lengths != length) & (lengths > 0), f"but its vectors have {length} numbers")
    vectors = np.full((len(column), length), np.nan)
    vectors[lengths > 0] = numbers.reshape(-1, length)
    whole = np.isfinite(vectors).all(axis=1) | np.isnan(vectors).all(axis=1)
    refuse(column, ~np.asarray(whole), "in which a number is NaN, infinite or unreadable")
    return vectors
