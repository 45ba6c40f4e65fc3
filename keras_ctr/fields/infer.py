"""Chooses a column's kind from a sample of its values."""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from keras_ctr.fields import tokens as spelling
from keras_ctr.fields.base import Field, refuse
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.lists import MultiValued, holds_lists
from keras_ctr.fields.numeric import Numeric, read_numbers
from keras_ctr.fields.timestamp import ISO, Timestamp

_LOCAL_DATE = r"^(\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d|\d{4}/\d\d?/\d\d?)(,? \d\d?:\d\d.*)?$"
_CLOCK_TIME = r"^\d\d?:\d\d:\d\d(\.\d+)?$"
_COMMA_NUMBER = r"^-?\d+(\.\d{3})*,\d+$|^-?\d{1,3}(,\d{3})+\.\d+$"
_OVERRIDE = "or choose its kind yourself (`fields=`, --field)"


def infer(column: pd.Series, untyped: bool = False) -> Field:
    """Returns an unfitted field for `column`. `untyped` says that it comes from a text file, which has no dtypes."""
    if holds_lists(column):
        return MultiValued()
    if isinstance(column.dtype, pd.CategoricalDtype):
        content = "categorical"
    else:
        content = pd.api.types.infer_dtype(column.dropna())
    if column.dtype.kind == "M" or content in ("datetime", "datetime64", "date"):
        return Timestamp()
    if content == "complex":
        raise ValueError(f"Complex data not supported, but column {column.name!r} holds some.")
    if column.dtype.kind == "m" or content in ("timedelta", "time", "period"):
        raise ValueError(
            f"Column {column.name!r} holds {content} values. Turn them into numbers, such as seconds or the hour, "
            "or into dates, or ignore the column."
        )
    if column.dtype.kind == "f" or content in ("floating", "mixed-integer-float", "decimal"):
        # Whole floats are ids or counts in a column that has gaps.
        field = Numeric() if _has_fractions(read_numbers(column)[0]) else Categorical()
        field.dtype = "float64"
        return field
    return Categorical() if column.dtype.kind in "iub" else _infer_from_text(column, untyped)


def _has_fractions(numbers: np.ndarray) -> bool:
    return bool((np.isinf(numbers) | (numbers > np.floor(numbers))).any())


def _infer_from_text(column: pd.Series, untyped: bool) -> Field:
    codes, tokens = spelling.factorize(column)
    present = ~spelling.matches(tokens, "^$")[codes]
    if not present.any():
        return Categorical()

    def like(pattern: str) -> np.ndarray:
        return spelling.matches(tokens, pattern)[codes]

    def mostly(cells: np.ndarray) -> bool:
        return cells.sum() > 0.9 * present.sum()

    if mostly(like(ISO)):
        return Timestamp()
    if mostly(dates := like(f"{_LOCAL_DATE}|{_CLOCK_TIME}")):
        refuse(column, dates, f"a date or time that is not ISO 8601; convert it with pd.to_datetime, {_OVERRIDE}")
    if like(r"\|").sum() > 0.05 * present.sum():
        items = pc.list_flatten(pc.split_pattern(tokens, "|"))
        if 2 * len(pc.unique(items)) <= len(items):
            return MultiValued(separator="|")
    if untyped:
        numbers, unreadable = read_numbers(column)
        if (commas := like(_COMMA_NUMBER)).any() and mostly(commas | ~np.isnan(numbers)):
            refuse(column, commas, f"a number with a decimal comma or grouping; write it like 1234.5, {_OVERRIDE}")
        if _has_fractions(numbers[np.isfinite(numbers)]) and not like(r"^0\d").any():
            if not unreadable.any():
                return Numeric()
            if mostly(~np.isnan(numbers)):
                warnings.warn(
                    f"Column {column.name!r} is read as categories, because among its numbers is the text "
                    f"{column[unreadable].iloc[0]!r}.",
                    stacklevel=2,
                )
    return Categorical()
