"""Chooses a column's kind from a sample of its values, and says why."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from keras_ctr.exceptions import DataWarning
from keras_ctr.fields.base import FEW_VALUES, Field
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.infer_time import may_be_times, read_as_time
from keras_ctr.fields.lists import MultiValued
from keras_ctr.fields.numeric import Numeric
from keras_ctr.fields.text import Text
from keras_ctr.fields.timestamp import Timestamp
from keras_ctr.fields.vector import Vector
from keras_ctr.parsing import brackets, words
from keras_ctr.parsing.errors import refuse
from keras_ctr.parsing.items import flatten, holds_lists
from keras_ctr.parsing.numbers import GAP, MONEY, NO_NUMBER, SURELY_MONEY, parse_numbers, read_numbers
from keras_ctr.parsing.times import digits_in
from keras_ctr.parsing.tokens import LARGE_FLOAT, NUMBER, factorize, matches
from keras_ctr.parsing.vectors import read_components

_DECORATED_NUMBER = r"^[-+]?[$£¥€]? ?\d+([.,'\p{Zs}]\d{3})*([.,]\d+)? ?[%€]?$"
_OVERRIDE = "or choose its kind yourself (`fields=`, --field)"
_LOOKED_AT = 2000  # cells of lists and of text


def infer(column: pd.Series, untyped: bool = False) -> Field:
    """Returns an unfitted field for `column`. `untyped` says that it comes from a text file, which has no dtypes."""
    if holds_lists(column):
        return _from_lists(column)
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    content = "categorical" if is_category else pd.api.types.infer_dtype(column.dropna())
    if column.dtype.kind == "M" or content in ("datetime", "datetime64", "date"):
        return because(Timestamp(), "dates")
    if content == "complex":
        raise ValueError(f"Complex data not supported, but column {column.name!r} holds some.")
    if column.dtype.kind == "m" or content in ("timedelta", "time", "period"):
        raise ValueError(
            f"Column {column.name!r} holds {content} values. Turn them into numbers, such as seconds or the hour, "
            "or into dates, or ignore the column."
        )
    if column.dtype.kind == "b" or content == "boolean":
        return because(Categorical(), "true or false")
    if column.dtype.kind == "f" or content in ("floating", "mixed-integer-float", "decimal"):
        numbers = read_numbers(column)[0]
        field = _as_time(column) or _from_numbers(numbers)
        loses_digits = content == "decimal" and not isinstance(field, Numeric) and (np.abs(numbers) >= 2**53).any()
        field.dtype = "string" if loses_digits else "float64"
        return field
    if column.dtype.kind in "iu":
        return _as_time(column) or _from_numbers(read_numbers(column)[0])
    return _Cells(column).kind(untyped, is_category)


def is_margin(column: pd.Series) -> bool:
    """Whether it has neither a name nor a value, as after a delimiter at the end of each line."""
    return bool(re.fullmatch(r"Unnamed: \d+", str(column.name)) and (column.isna() | column.eq("")).all())


def because(field: Field, reason: str, alternative: str = "") -> Field:
    field.reason, field.alternative = reason, alternative
    return field


def _as_time(column: pd.Series) -> Field | None:
    found = read_as_time(column)
    if found is None:
        return None
    could_be_ids = found.unit is not None or digits_in(found.format) > 0
    field = Timestamp(format=found.format, unit=found.unit)
    return because(field, found.reason, "Categorical()" if could_be_ids else "")


def _has_fractions(numbers: np.ndarray) -> bool:
    return bool((np.isinf(numbers) | (numbers > np.floor(numbers))).any())


def _from_numbers(numbers: np.ndarray) -> Field:
    if _has_fractions(numbers):
        return because(Numeric(), "numbers with fractions")
    # Whole floats are ids or counts in a column that has gaps.
    many = len(pd.unique(numbers)) > FEW_VALUES
    field = Categorical()
    field.may_be_quantity = True
    return because(field, "whole numbers", "Numeric()" if many else "")


def _are_vectors(lengths: np.ndarray) -> bool:
    """One odd cell does not make them tags: the field will name it."""
    lengths = lengths[lengths > 0]
    return bool(len(lengths) and (lengths == np.median(lengths)).mean() >= 0.75 and np.median(lengths) > 1)


def _from_lists(column: pd.Series) -> Field:
    items, lengths = flatten(column.dropna().head(_LOOKED_AT), " ")
    items = items.infer_objects()
    if items.dtype.kind != "f" and not _mostly_fractions(items):
        return because(MultiValued(), "lists")
    numbers = read_numbers(items)[0]
    if _are_vectors(lengths):
        return because(Vector(), "equally long lists of floats", "" if _has_fractions(numbers) else "MultiValued()")
    if _has_fractions(numbers):
        _warn(column, "holds lists of floats that differ in length, which are read as tags", "Vector()")
    return because(MultiValued(), "lists")


def _mostly_fractions(items: pd.Series) -> bool:
    """For numbers among which some are missing, or that a JSON file holds."""
    numbers, unreadable = read_numbers(items)
    return not unreadable.any() and (numbers % 1 > 0).sum() > len(numbers) / 10


def _warn(column: pd.Series, problem: str, kind: str) -> None:
    line = f"fields={{{column.name!r}: kc.fields.{kind}}}"
    warnings.warn(f"Column {column.name!r} {problem}. To read it otherwise, pass {line}.", DataWarning, stacklevel=2)


class _Cells:
    """A column of text, which may spell anything."""

    def __init__(self, column: pd.Series) -> None:
        self.column = column
        self.codes, self.tokens = factorize(column)
        self.gaps = matches(self.tokens, GAP)
        self.counts = np.bincount(self.codes, minlength=len(self.tokens)) * ~self.gaps
        self.some = self.tokens.filter(~self.gaps)[:_LOOKED_AT]  # different ones

    def like(self, pattern: str) -> np.ndarray:
        return matches(self.tokens, pattern)

    def share(self, marks: np.ndarray) -> float:
        return self.counts[marks].sum() / self.counts.sum()

    def kind(self, untyped: bool, is_category: bool) -> Field:
        if not self.counts.any():
            return because(Categorical(), "no values")
        if is_category and self.share(self.like(NUMBER)) > 0.9:
            return because(Categorical(), "its type")
        if found := _as_time(self.column) or self._as_number(untyped):
            return found
        if len(self.some) > FEW_VALUES and self.share(may_be_times(self.column.name, self.tokens)) > 0.9:
            problem = f"is read as text, although {self.some[0].as_py()!r} looks like a time"
            _warn(self.column, problem, "Timestamp(format=…)")
        return self._as_list() or self._as_text() or self._as_category()

    def _as_number(self, untyped: bool) -> Field | None:
        numbers, unreadable = parse_numbers(self.tokens)
        decorated = unreadable & self.like(_DECORATED_NUMBER)
        if self.share(~unreadable | decorated) <= 0.9 or self.like(r"^0\d").any():
            return None
        if decorated.any():
            return self._as_money(decorated, unreadable)
        if not _has_fractions(numbers[np.isfinite(numbers)]):
            field = _from_numbers(numbers)
            if self.like(LARGE_FLOAT).any() and not unreadable.any():
                field.dtype = "float64"
            return field
        if unreadable.any():
            odd = self.tokens.filter(unreadable)[0].as_py()
            _warn(self.column, f"is read as categories, because among its numbers is the text {odd!r}", "Numeric()")
            return because(Categorical(), f"{odd!r} is no number", "Numeric()")
        has_gaps = self.gaps[self.codes].any()
        if not (untyped or has_gaps) and len(self.some) <= FEW_VALUES:
            return because(Categorical(), "few numbers, as text", "Numeric()")
        field = Numeric()
        if not untyped or (self.gaps & ~self.like(NO_NUMBER)).any():  # the export takes them as they were written
            field.dtype, field.strict = "string", True
        return because(field, "numbers with fractions", "" if untyped else "Categorical()")

    def _as_money(self, decorated: np.ndarray, unreadable: np.ndarray) -> Field | None:
        if self.like(MONEY)[unreadable].all() and self.like(SURELY_MONEY).any():
            field = Numeric(money=True)
            field.dtype, field.strict = "string", True
            return because(field, "amounts such as $1,200.50")
        if self.like(r"[^\d ]")[decorated].any() and not self._is_list_of_ids(unreadable, decorated):
            problem = "a number with a decimal comma, grouping or unit; write it like 1234.5"
            refuse(self.column, decorated[self.codes], f"{problem}, {_OVERRIDE}")
        return None

    def _is_list_of_ids(self, unreadable: np.ndarray, decorated: np.ndarray) -> bool:
        """A cell such as 3,7,12 shows that 3,7 is no number either."""
        return bool((unreadable & ~decorated & self.like(r"^\d+(,\d+)+$")).any())

    def _as_list(self) -> Field | None:
        if self.share(self.like(r"^[][\s,;|\d.eE+-]*\d\.\d*[\s,;|][][\s,;|\d.eE+na-]*$")) > 0.75:
            if _are_vectors(read_components(self.some.to_pandas())[1]):
                return because(Vector(), "equally long lists of floats")
        if brackets.separator_in(self.tokens.filter(~self.gaps)):
            return because(MultiValued(), "lists in brackets", "Categorical()" if len(self.some) <= FEW_VALUES else "")
        for separator in "|^":
            if self._is_joined_by(separator):
                return because(MultiValued(separator=separator), f"values joined by {separator!r}")
        if self.share(self.like(r"^[\w-]*\d[\w-]*( [\w-]*\d[\w-]*)*$")) > 0.9 and self._is_joined_by(" "):
            return because(MultiValued(separator=" "), "ids joined by spaces", "Categorical()")
        return None

    def _is_joined_by(self, separator: str) -> bool:
        """Whether many cells have the separator, and the parts recur among different cells."""
        joined = pc.match_substring(self.tokens, separator).to_numpy(zero_copy_only=False)
        if self.share(joined) <= 0.05:
            return False
        items = pc.list_flatten(pc.split_pattern(self.tokens, separator))
        return 2 * len(pc.unique(items)) <= len(items)

    def _as_text(self) -> Field | None:
        if self.share(self.like(rf"\S\s+\S|[{words.UNSPACED}]{{2}}")) <= 0.2:
            return None
        codes, distinct, _ = words.split(self.some)
        if len(distinct) > 0.9 * len(codes):  # words that never recur teach nothing
            return None
        if len(codes) >= 6 * len(self.some) and len(self.some) >= 5:
            return because(Text(), "sentences")
        if len(self.some) >= 100 or (len(self.some) >= 20 and self.share(self.counts < 10) > 0.1):
            return because(Text(), "many values that share words", "Categorical()")
        return because(Categorical(), "few values, which repeat", "Text()") if len(self.some) > FEW_VALUES else None

    def _as_category(self) -> Field:
        for separator in ",;|^":
            joined = pc.match_substring(self.tokens, separator).to_numpy(zero_copy_only=False)
            is_telling = len(self.some) > FEW_VALUES or separator == "^"  # which hardly stands for anything else
            if is_telling and self.share(joined) > 0.2:
                kind = f"MultiValued(separator={separator!r})"
                _warn(self.column, f"is read as one value a row, although many cells have a {separator!r}", kind)
                return because(Categorical(), f"single values, but with {separator!r}", kind)
        return because(Categorical(), "single values")
