"""One spelling for each value, so that 1, 1.0, "1", " 1" and "1.0" are one id while "007" and "7" are two."""

from __future__ import annotations

import itertools
import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from keras_ctr.fields.base import refuse

TEXT = pa.large_string()
LIST_TYPES = (list, tuple, set, frozenset, np.ndarray)

# Arrow and TensorFlow both match with RE2, so these mean the same on both sides.
WHOLE = r"^(0|-?[1-9]\d*)$"
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$"
LARGE_FLOAT = r"^-?\d(\.\d+)?e\+\d\d$"  # as pandas writes a float from 1e16 up
_RESPELLINGS = (("^ +| +$", ""), (r"^(-?\d+)\.0+$", r"\1"), ("^(true|TRUE)$", "True"), ("^(false|FALSE)$", "False"))
_RESPELLED = "|".join(pattern for pattern, _ in _RESPELLINGS)
_LONGEST_NUMBER = 30  # TensorFlow parses no longer text
_NUMBER, _WHOLE_FLOAT = re.compile(NUMBER, re.ASCII), re.compile(r"(-?\d+)\.0+", re.ASCII)
TRUTH_SPELLINGS = {"true": "True", "TRUE": "True", "false": "False", "FALSE": "False"}
_MISSING_TYPES = {type(None), type(pd.NA)}
# Equal cells have one spelling if all their types are in one of these sets. `True` is equal to 1.
_USUAL_TYPES = (
    {str, int, float, np.str_, np.int64, np.int32, np.float64, *_MISSING_TYPES},
    {str, bool, np.bool_, *_MISSING_TYPES},
)
_PLAIN = str.maketrans("\u00a0\u202f‘’“”–—", "  ''\"\"--", "\u200b\ufeff")


def factorize(column: pd.Series) -> tuple[np.ndarray, pa.Array]:
    """Returns `(codes, tokens)`, where `tokens[codes]` spells the column. Missing values are spelled ""."""
    if column.dtype == object and pd.api.types.infer_dtype(column) == "string":
        column = column.astype(pd.ArrowDtype(TEXT))
    try:
        codes, values = pd.factorize(column)
    except (TypeError, pa.ArrowNotImplementedError):
        nested = np.array([isinstance(cell, (*LIST_TYPES, dict)) for cell in column])
        refuse(column, nested, "but its field takes one value a row")
        raise
    if isinstance(values, pd.CategoricalIndex):
        values = values.categories[values.codes]
    codes[codes < 0] = len(values)
    return codes, pa.concat_arrays([_spell(values), pa.array([""], TEXT)])


def factorize_few(cells: list[Any], column: Callable[[], pd.Series]) -> tuple[np.ndarray, list[str]]:
    """`factorize` for a short list. If a cell is of a rare type, it reads the same cells from `column()`."""
    types = set(map(type, cells))
    if not any(types <= usual for usual in _USUAL_TYPES):
        codes, tokens = factorize(column())
        return codes, tokens.to_pylist()
    places = dict(zip(dict.fromkeys(cells), itertools.count()))
    codes = np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
    if types == {int} or types == {str}:
        return codes, list(map(str if int in types else respell, places))
    return codes, ["" if type(cell) in _MISSING_TYPES else respell(_spell_one(cell)) for cell in places]


def spelled(codes: np.ndarray, tokens: list[str]) -> list[str]:
    """The token of each row."""
    return [tokens[code] for code in codes.tolist()]


def respell(token: str) -> str:
    token = token.strip(" ")
    whole = "." in token and _WHOLE_FLOAT.fullmatch(token)
    return whole[1] if whole else TRUTH_SPELLINGS.get(token, token)


def holds_numbers(column: pd.Series) -> bool:
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column.dropna()
    return pd.api.types.infer_dtype(values) in ("integer", "floating", "mixed-integer-float")


def _spell(values: pd.Index) -> pa.Array:
    if values.dtype.kind in "iu":
        return _to_arrow(values).cast(TEXT)
    if values.dtype != object and pd.api.types.is_string_dtype(values.dtype) and values.dtype.type is not bytes:
        tokens = _to_arrow(values).cast(TEXT)
    else:
        tokens = pa.array([_spell_one(value) for value in values.tolist()], TEXT)
    if matches(tokens, _RESPELLED).any():
        for pattern, spelling in _RESPELLINGS:
            tokens = pc.replace_substring_regex(tokens, pattern, spelling)
    return tokens


def _to_arrow(values: pd.Index) -> pa.Array:
    array = pa.array(values)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _spell_one(value: Any) -> str:
    if isinstance(value, float | np.floating | Decimal):
        if value != value:
            return ""
        if abs(value) != np.inf and value == int(value):
            return str(int(value))
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value.hex()
    return str(value)


def other_accents(token: str) -> str:
    """The same text with each accent joined to its letter if it stood apart, as macOS stores it, and the reverse."""
    joined, apart = (unicodedata.normalize(form, token) for form in ("NFC", "NFD"))
    return {joined: apart, apart: joined}.get(token, token)


def plain_punctuation(token: str) -> str:
    """Undoes what web pages and word processors do to spaces, quotes and dashes."""
    return token.translate(_PLAIN).strip(" ")


def compact(tokens: pa.Array) -> pa.Array:
    """For keeping: with 32-bit offsets if they suffice, which takes a quarter off a vocabulary of ids."""
    return tokens.cast(pa.string()) if tokens.nbytes < 2**31 else tokens


def rewritten(tokens: pa.Array, rewrite: Callable[[str], str]) -> tuple[np.ndarray, pa.Array]:
    """The positions of the tokens beyond ASCII that `rewrite` changes, and what it makes of them."""
    positions = pc.indices_nonzero(pc.invert(pc.string_is_ascii(tokens)))
    before = tokens.take(positions)
    after = pa.array(map(rewrite, before.to_pylist()), TEXT)
    changed = pc.not_equal(before, after)
    return positions.filter(changed).to_numpy().astype(int), after.filter(changed)


def required(good: tf.Tensor, values: tf.Tensor, message: str) -> Any:
    """A context whose operations fail, with `message` and the first bad value, unless all `values` are `good`."""
    data = [message, tf.boolean_mask(values, ~good)]
    return tf.control_dependencies([tf.raw_ops.Assert(condition=tf.reduce_all(good), data=data, summarize=1)])


def respell_tensor(tokens: tf.Tensor) -> tf.Tensor:
    for pattern, spelling in _RESPELLINGS:
        tokens = tf.strings.regex_replace(tokens, pattern, spelling)
    return tokens


def spell_tensor(values: tf.Tensor) -> tf.Tensor:
    return respell_tensor(values) if values.dtype == tf.string else spell_float_tensor(values)


def spell_float_tensor(values: tf.Tensor) -> tf.Tensor:
    whole = tf.strings.as_string(tf.abs(values), precision=0)
    whole = tf.where(values < 0, "-" + whole, whole)
    other = tf.strings.as_string(values, precision=17, scientific=True)
    return tf.where(tf.math.is_nan(values), "", tf.where(tf.equal(values, tf.floor(values)), whole, other))


def matches(tokens: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(tokens, pattern).to_numpy(zero_copy_only=False)


def to_numbers(tokens: pa.Array) -> np.ndarray:
    """The number that each token spells, or NaN."""
    readable = matches(tokens, NUMBER) & (pc.binary_length(tokens).to_numpy() <= _LONGEST_NUMBER)
    return pc.if_else(readable, tokens, "nan").cast(pa.float64()).to_numpy()


def to_number(token: str) -> float:
    return float(token) if len(token) <= _LONGEST_NUMBER and _NUMBER.fullmatch(token) else math.nan


def to_number_tensor(tokens: tf.Tensor) -> tf.Tensor:
    readable = tf.strings.regex_full_match(tokens, NUMBER) & (tf.strings.length(tokens) <= _LONGEST_NUMBER)
    return tf.strings.to_number(tf.where(readable, tokens, "nan"), tf.float64)
