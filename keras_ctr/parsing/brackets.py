"""Lists as pandas, NumPy, Spark and JSON write them into a text cell: `[3, 7]`, `['a' 'b']`, `[a, b]`."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from keras_ctr.fields.onnx import strings
from keras_ctr.fields.onnx.graph import Value, where

BRACKETED = r"^\[(?s:.*)\]$"
SEPARATOR = "\x1f"

_QUOTED = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)["]"""
_SCALAR = r"np\.\w+\(([^()]*)\)"  # NumPy's, within a Python list
_NULLS = "null|None|nan|NULL"
_NULL = rf"(?:{_NULLS})\s*(?:,|$)"
_ESCAPED = "'\"/"  # and the backslash itself
_MOST_ESCAPES = 15  # of each kind in one item, in ONNX


def _rewritings(separator: str) -> list[tuple[str, str]]:
    """They leave `SEPARATOR` after each item. An item without quotes ends at `separator`, a comma or a space."""
    bare = r"[^\s,]+" if separator == " " else r"[^\s,](?:[^,]*[^\s,])?"
    return [
        (r"^\s*\[\s*|\s*\]\s*$", ""),
        (_SCALAR, r"\1"),
        (rf"(?:{_QUOTED})[\s,]*|{_NULL}\s*|({bare})[\s,]*", rf"\1\2\3{SEPARATOR}"),
        (r"""\\(['"\\/])""", r"\1"),
        (f"{SEPARATOR}$", ""),
    ]


def unwrap(tokens: pa.Array, separator: str) -> pa.Array:
    """Each list as its items with `SEPARATOR` between them."""
    for pattern, replacement in _rewritings(separator):
        tokens = pc.replace_substring_regex(tokens, pattern, replacement)
    return tokens


def unwrap_tensor(tokens: tf.Tensor, separator: str) -> tf.Tensor:
    for pattern, replacement in _rewritings(separator):
        tokens = tf.strings.regex_replace(tokens, pattern, replacement)
    return tokens


def items_onnx(cells: Value, separator: str) -> Value:
    """The items of each list, `(n, L)` and padded with "". A null is "" too."""
    cells = strings.rewritten(cells, r"(?s)\[.*", lambda text: strings.without(text, "["))
    cells = strings.rewritten(cells, r"(?s).*\]", lambda text: strings.without_end(text, "]"))
    # The tokenizer takes the longest match, so an item that starts with a quote is bare only if it has no second.
    end = r"\s," if separator == " " else ","
    bare = rf"""[^\s,'"][^{end}]*|'[^{end}']*|"[^{end}"]*"""
    items = strings.found_in(cells, tokenexp=f"{_SCALAR}|{_QUOTED}|{bare}")
    items = strings.rewritten(items, _SCALAR, lambda text: strings.without_end(strings.after(text, "("), ")"))
    items = where(strings.matches(items, rf"(?:{_NULLS})\s*"), "", items)
    items = strings.rewritten(items, f"(?s){_QUOTED}", _unquoted)
    return strings.rewritten(items, r"(?s).*\\.*", _unescaped)


def _unquoted(items: Value) -> Value:
    single, double = (strings.without_end(strings.after(items, quote), quote) for quote in "'\"")
    return where(strings.matches(items, "(?s)'.*"), single, double)


def _unescaped(items: Value) -> Value:
    items = strings.replaced(items, "\\\\", SEPARATOR, _MOST_ESCAPES)
    for character in _ESCAPED:
        items = strings.replaced(items, f"\\{character}", character, _MOST_ESCAPES)
    return strings.replaced(items, SEPARATOR, "\\", _MOST_ESCAPES)


def separator_in(tokens: pa.Array) -> str | None:
    """What parts the items, if all `tokens` that are not empty are lists in brackets."""
    tokens = tokens.filter(pc.not_equal(tokens, ""))
    if not pc.all(pc.match_substring_regex(tokens, BRACKETED)).as_py():
        return None
    only_numbers = pc.all(pc.match_substring_regex(tokens, r"^\[[-+.\deE\s]*\]$")).as_py()
    return " " if only_numbers and pc.any(pc.match_substring_regex(tokens, r"[\d.]\s+[-\d]")).as_py() else ","
