"""Text in ONNX, which can match, split and join it, but not replace a part of it. Values are vectors, unless noted."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_ctr.parsing.numbers import CURRENCIES, MONEY
from keras_ctr.serving.onnx.graph import RUNTIME, STRING, Value, repeated
from keras_ctr.serving.symbolic import concatenate, where

_MARK = "\x1e"  # stands for the end of a text
# `Cast` fails on a number that float64 cannot hold, so the digits are bounded.
_NUMBER = r"[-+]?(\d{1,100}(\.\d{0,100})?|\.\d{1,100})([eE][-+]?\d{1,3})?"
_LARGEST_POWER = 300.0  # of ten, that is taken in one step
_TIERS = (2000, 32_000)  # bytes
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
    return _parted(text, part)[1]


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


def to_numbers(text: Value, as_quantities: bool = False) -> Value:
    """`tokens.to_numbers`. `as_quantities`, "inf" is a number, and blanks may stand around one.

    `Cast` takes its decimal point from the process's locale, so it only ever reads whole numbers.
    """
    blanks = r"\s*" if as_quantities else ""
    number = where(matches(text, f"{blanks}{_NUMBER}{blanks}"), text, "NaN")
    number, small_e = _parted(number, "e")
    number, capital_e = _parted(number, "E")
    whole, fraction = _parted(number, ".")
    decimals = np.floor(np.log(("1" + fraction).astype(np.float64)) / np.log(10) + 0.35)  # it is 10ⁿ to 2·10ⁿ
    exponent = small_e + capital_e
    power = where(exponent == "", "0", exponent).astype(np.float64) - decimals
    numbers = (whole + fraction).astype(np.float64)
    for step in (power.clip(-_LARGEST_POWER, _LARGEST_POWER), power - power.clip(-_LARGEST_POWER, _LARGEST_POWER)):
        factor = 10.0 ** np.minimum(abs(step), _LARGEST_POWER)
        numbers = np.where(step < 0, numbers / factor, numbers * factor)
    if as_quantities:
        infinities = where(matches(text, r"\s*-.*"), -np.inf, np.inf)
        return where(matches(text, r"\s*[-+]?(?i:inf|infinity)\s*"), infinities, numbers)
    return numbers


def _parted(text: Value, mark: str) -> tuple[Value, Value]:
    """What stands before the first `mark`, and after it."""
    pieces = widened(split(text, mark, maxsplit=1)[0], 2)
    return pieces[:, 0], pieces[:, 1]


def is_longer(text: Value, size: int) -> Value:
    """Whether it has at least so many bytes. A pattern repeats a thing a thousand times at most."""
    return matches(text, r"\C{1000}" * (size // 1000) + rf"\C{{{size % 1000}}}\C*")


def by_length(text: Value) -> list[Value]:
    """The positions of the short texts, of the long ones and of the very long ones."""
    is_long, is_very_long = (is_longer(text, size).astype(np.int64) for size in _TIERS)
    tier = is_long + is_very_long
    return [places_of(tier == number)[:, 0] for number in range(len(_TIERS) + 1)]


def without_money_marks(text: Value) -> Value:
    plain = without(text, ",", most=7)
    for sign in CURRENCIES:
        plain = without(plain, sign)
    return where(matches(text, rf"\s*{MONEY[1:-1]}\s*"), plain, text)
