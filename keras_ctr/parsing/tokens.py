"""One token for each value, so that 1, 1.0, "1", " 1" and "1.0" are one id while "007" and "7" are two."""

import itertools
import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_ctr.parsing.errors import refuse

Array: TypeAlias = Any  # NumPy's, or what stands for one in an export

TEXT = pa.large_string()
JOINT = "\x1f"  # between the tokens of a cross
LIST_TYPES = (list, tuple, set, frozenset, np.ndarray)

# Arrow and TensorFlow both match with RE2, so these mean the same on both sides.
WHOLE = r"^(0|-?[1-9]\d*)$"
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$"
LARGE_FLOAT = r"^-?\d(\.\d+)?e\+\d\d$"  # as pandas writes a float from 1e16 up
NORMALIZATIONS = (("^ +| +$", ""), (r"^(-?\d+)\.0+$", r"\1"), ("^(true|TRUE)$", "True"), ("^(false|FALSE)$", "False"))
_NOT_NORMAL = "|".join(pattern for pattern, _ in NORMALIZATIONS)
LONGEST_NUMBER = 30  # TensorFlow parses no longer text
_NUMBER, _WHOLE_FLOAT = re.compile(NUMBER, re.ASCII), re.compile(r"(-?\d+)\.0+", re.ASCII)
_TRUTH_VALUES = {"true": "True", "TRUE": "True", "false": "False", "FALSE": "False"}
_MISSING_TYPES = {type(None), type(pd.NA)}
# Equal cells have one spelling if all their types are in one of these sets. `True` is equal to 1.
_USUAL_TYPES = (
    {str, int, float, np.str_, np.int64, np.int32, np.float64, *_MISSING_TYPES},
    {str, bool, np.bool_, *_MISSING_TYPES},
)
_PLAIN = str.maketrans("\u00a0\u202f‘’“”–—", "  ''\"\"--", "\u200b\ufeff")


class Coded(NamedTuple):
    """Tokens that may repeat, which `distinct[codes]` lists in full."""

    codes: np.ndarray
    distinct: pa.Array | list[str]


def factorize(column: pd.Series) -> tuple[np.ndarray, pa.Array]:
    """Returns `(codes, tokens)`, where `tokens[codes]` spells the column. The last token is "", for missing values."""
    holds_objects = column.dtype == object or getattr(column.dtype, "storage", None) == "python"
    content = pd.api.types.infer_dtype(column) if holds_objects else None
    if content == "string":  # pandas would end a text at a NUL
        column = column.astype(pd.ArrowDtype(TEXT))
    elif content in ("mixed", "mixed-integer"):  # pandas would take True for 1
        cells = (str(cell) if isinstance(cell, bool | np.bool_) else cell for cell in column)
        column = pd.Series(np.fromiter(cells, object), name=column.name, dtype=object)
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
        return codes, list(map(str if int in types else normalize, places))
    return codes, ["" if type(cell) in _MISSING_TYPES else normalize(_spell_one(cell)) for cell in places]


def combined(*columns: np.ndarray) -> np.ndarray:
    """Numbers the combinations of some columns' codes from 0."""
    codes, count = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        size = int(column.max(initial=0)) + 1
        if count * size > 2**62:
            codes, count = pd.factorize(codes)[0], len(codes)
        codes, count = codes * size + column, count * size
    return pd.factorize(codes)[0]


def normalize(token: str) -> str:
    token = token.strip(" ")
    whole = "." in token and _WHOLE_FLOAT.fullmatch(token)
    return whole[1] if whole else _TRUTH_VALUES.get(token, token)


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
    if matches(tokens, _NOT_NORMAL).any():
        for pattern, normal in NORMALIZATIONS:
            tokens = pc.replace_substring_regex(tokens, pattern, normal)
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


def matches(tokens: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(tokens, pattern).to_numpy(zero_copy_only=False)


def to_numbers(tokens: pa.Array) -> np.ndarray:
    """The number that each token spells, or NaN."""
    readable = matches(tokens, NUMBER) & (pc.binary_length(tokens).to_numpy() <= LONGEST_NUMBER)
    return pc.if_else(readable, tokens, "nan").cast(pa.float64()).to_numpy()


def to_number(token: str) -> float:
    return float(token) if len(token) <= LONGEST_NUMBER and _NUMBER.fullmatch(token) else math.nan
