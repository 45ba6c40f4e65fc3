"""Text in ONNX, which can match, split and join it, but not replace a part of it. Values are vectors, unless noted."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_ctr.parsing.numbers import CURRENCIES, MONEY
from keras_ctr.serving.onnx.graph import RUNTIME, STRING, Value, repeated
from keras_ctr.serving.symbolic import concatenate, where

_MARK = "\x1e"  # stands for the end of a text
# `Cast` fails on a number that float64 cannot hold, so digits and exponent are bounded.
_NUMBER = r"[-+]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([eE][-+]?([01]?\d?\d|2[0-6]\d))?"
_WHOLE_FLOAT = r"-?\d+\.0+"
_NOT_NORMAL = rf"(?s) .*|.* |{_WHOLE_FLOAT}|true|TRUE|false|FALSE"


def matches(text: Value, pattern: str) -> Value:
    return text.op("RegexFullMatch", dtype=bool, pattern=pattern)


def split(text: Value, separator: str, **most: Any) -> tuple[Value, Value]:
    """The pieces of each text, `(n, L)` and padded with "", and their number. `maxsplit=` limits the cuts."""
    outputs = [text.graph.value(STRING), text.graph.value(np.int64)]
    pieces, counts = text.graph.add("StringSplit", [text], outputs, delimiter=separator, **most)
    return pieces, counts


def found_in(text: Value, **tokenizer: Any) -> Value:
    """What ONNX Runtime's own `Tokenizer` finds in each text, `(n, L)` and padded with ""."""
    text = concatenate([text, text.graph.constant([""])])  # with no text at all, it would give no second axis
    return text.op("Tokenizer", domain=RUNTIME, mark=0, mincharnum=1, pad_value="", **tokenizer)[:-1]


def widened(pieces: Value, columns: int = 1) -> Value:
    """`(n, L)` with so many more columns of ""."""
    return concatenate([pieces, repeated(np.full(columns, "", STRING), pieces)], axis=1)


def joined(pieces: Value, most: int) -> Value:
    """The first `most` pieces of each row of `(n, L)` as one text."""
    width = 1 << (most - 1).bit_length()
    pieces = widened(pieces[:, :most], width)[:, :width]
    for _ in range(width.bit_length() - 1):
        pieces = pieces[:, ::2] + pieces[:, 1::2]
    return pieces[:, 0]


def without(text: Value, part: str, most: int = 1) -> Value:
    """With the first `most` occurrences of `part` taken out."""
    return joined(split(text, part, maxsplit=most)[0], most + 1)


def replaced(text: Value, old: str, new: str, most: int) -> Value:
    """With `new` for the first `most` occurrences of `old`."""
    pieces, counts = split(text, old, maxsplit=most)
    pieces = widened(pieces, most + 1)[:, : most + 1]
    return joined(where(counts[:, None] > np.arange(1, most + 2), pieces + new, pieces), most + 1)


def after(text: Value, part: str) -> Value:
    """What follows the first occurrence of `part`."""
    return widened(split(text, part, maxsplit=1)[0], 2)[:, 1]


def without_end(text: Value, end: str) -> Value:
    """For texts that have that `end`."""
    return without(text + _MARK, end + _MARK)


def trimmed(text: Value) -> Value:
    """Without spaces at its ends, which a split at blanks drops even if it makes no cut."""
    return widened(split(text, "", maxsplit=0)[0])[:, 0]


def places_of(marks: Value) -> Value:
    """The index of each true cell, as `GatherND` and `ScatterND` take them."""
    return marks.op("NonZero", dtype=np.int64).T


def rewritten(text: Value, pattern: str, rewrite: Callable[[Value], Value]) -> Value:
    """`text`, of any shape, with `rewrite` applied to the cells that match. The others cost one match and one copy."""
    places = places_of(matches(text, pattern))
    return text.op("ScatterND", places, rewrite(text.op("GatherND", places)))


def normalized(text: Value) -> Value:
    """`tokens.normalize`, for any shape."""

    def normalize(odd: Value) -> Value:
        odd = trimmed(odd)
        odd = where(matches(odd, _WHOLE_FLOAT), widened(split(odd, ".")[0])[:, 0], odd)
        return where(matches(odd, "true|TRUE"), "True", where(matches(odd, "false|FALSE"), "False", odd))

    return rewritten(text, _NOT_NORMAL, normalize)


def spelled(values: Value) -> Value:
    """Tokens as they are, and floats as tokens. A float that is no 64-bit integer becomes "?"."""
    if values.dtype == STRING:
        return values
    whole = (values == np.floor(values)) & (abs(values) < 2.0**63)
    digits = where(whole, values, 0).astype(np.int64).astype(STRING)
    return where(whole, digits, np.where(np.isnan(values), "", "?"))


def to_numbers(text: Value, infinite: bool = False) -> Value:
    """`tokens.to_numbers`, for any shape. `infinite` lets "inf" be a number."""
    pattern = f"{_NUMBER}|[-+]?(?i:inf|infinity)" if infinite else _NUMBER
    return where(matches(text, pattern), text, "NaN").astype(np.float64)


def without_money_marks(text: Value) -> Value:
    plain = without(text, ",", most=7)
    for sign in CURRENCIES:
        plain = without(plain, sign)
    return where(matches(text, MONEY), plain, text)
