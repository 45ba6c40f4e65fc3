"""Lists in ONNX, and the two kinds of text that ONNX Runtime's tokenizer splits into them: brackets and words."""

from __future__ import annotations

import functools
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from keras_ctr.parsing.brackets import NULLS, QUOTED, SCALAR, SEPARATOR
from keras_ctr.parsing.items import Items
from keras_ctr.parsing.words import UNSPACED
from keras_ctr.serving.onnx import strings
from keras_ctr.serving.onnx.graph import STRING, Value
from keras_ctr.serving.symbolic import concatenate, where

_ESCAPED = "'\"/"  # and the backslash itself
_MOST_ESCAPES = 15  # of each kind in one item


class MaskedItems(Items):
    """ONNX has no ragged tensors, so the items stay `(rows, L)`."""

    def __init__(self, values: Value, present: Value, weights: Value | None = None) -> None:
        self.values, self.present = values, present
        self.weights = present.astype(np.float64) if weights is None else weights

    def where(self, marks: Value) -> MaskedItems:
        return MaskedItems(self.values, self.present & marks, self.weights)

    def places(self, from_end: bool = False) -> Value:
        return self.present.astype(np.int64).op("CumSum", np.int64(1), exclusive=1, reverse=int(from_end))

    def sums(self, amounts: Value) -> Value:
        return self.padded(amounts).sum(axis=1)

    def spread(self, amounts: Value) -> Value:
        return amounts[:, None]

    def followed_by(self, other: MaskedItems) -> MaskedItems:
        pairs = (self.values, other.values), (self.present, other.present), (self.weights, other.weights)
        return MaskedItems(*(concatenate(pair, axis=1) for pair in pairs))

    def padded(self, amounts: Value, empty: float | None = None) -> Value:
        matrix = where(self.present, amounts, 0)
        if empty is None:
            return matrix
        is_empty = self.present.astype(np.float32).sum(axis=1, keepdims=True) == 0
        return concatenate([matrix, where(is_empty, amounts.dtype.type(empty), 0)], axis=1)


def in_brackets(cells: Value, separator: str) -> Value:
    """The items of each list, `(n, L)` and padded with "". A null is "" too."""
    cells = strings.rewritten(cells, r"(?s)\[.*", lambda text: strings.without(text, "["))
    cells = strings.rewritten(cells, r"(?s).*\]", lambda text: strings.without_end(text, "]"))
    # The tokenizer takes the longest match, so an item that starts with a quote is bare only if it has no second.
    end = r"\s," if separator == " " else ","
    bare = rf"""[^\s,'"][^{end}]*|'[^{end}']*|"[^{end}"]*"""
    items = strings.found_in(cells, tokenexp=f"{SCALAR}|{QUOTED}|{bare}")
    items = strings.rewritten(items, SCALAR, lambda text: strings.without_end(strings.after(text, "("), ")"))
    items = where(strings.matches(items, rf"(?:{NULLS})\s*"), "", items)
    items = strings.rewritten(items, f"(?s){QUOTED}", _unquoted)
    return strings.rewritten(items, r"(?s).*\\.*", _unescaped)


def _unquoted(items: Value) -> Value:
    single, double = (strings.without_end(strings.after(items, quote), quote) for quote in "'\"")
    return where(strings.matches(items, "(?s)'.*"), single, double)


def _unescaped(items: Value) -> Value:
    items = strings.replaced(items, "\\\\", SEPARATOR, _MOST_ESCAPES)
    for character in _ESCAPED:
        items = strings.replaced(items, f"\\{character}", character, _MOST_ESCAPES)
    return strings.replaced(items, SEPARATOR, "\\", _MOST_ESCAPES)


def words_in(texts: Value, most: int, known: pa.Array) -> Value:
    """The first `most` words of each text, `(n, L)` and padded with "". Only `known` words must come out right."""
    spaced = "|".join(rf"[^\P{{{category}}}{UNSPACED}]" for category in "LMN")
    found = strings.found_in(texts, tokenexp=rf"(?:{spaced})+|[\p{{L}}\p{{M}}\p{{N}}\p{{So}}]\p{{M}}*")[:, :most]
    longest = pc.max(pc.utf8_length(pc.list_flatten(pc.split_pattern(known, " ")))).as_py() or 0
    is_greek = bool(pc.any(pc.match_substring_regex(known, "[σς]")).as_py())

    def lower(words: Value) -> Value:
        outputs = [words.graph.value(dtype) for dtype in (STRING, np.int64, np.int64)]
        distinct, _, places = words.graph.add("Unique", [words], outputs, sorted=0)
        letters = strings.found_in(distinct, separators=[""])[:, : longest + 1]
        return strings.joined(_lower(_with_final_sigma(letters) if is_greek else letters), longest + 1)[places]

    return strings.rewritten(found, r".*[\p{Lu}\p{Lt}\p{Nl}Ⓐ-Ⓩ].*", lower)


def _lower(letters: Value) -> Value:
    """ONNX's own `StringNormalizer` depends on the locales of the machine that runs it."""
    capitals = _capitals()
    small = [letter.decode() for letter in tf.strings.lower(capitals, encoding="utf-8").numpy()]
    found = letters.look_up(capitals, small, "")
    return where((found == ""), letters, found)


@functools.cache
def _capitals() -> list[str]:
    return [letter for letter in map(chr, range(sys.maxunicode + 1)) if letter.lower() != letter]


def _with_final_sigma(letters: Value) -> Value:
    """Σ has a small letter of its own at the end of a word."""
    padded = strings.widened(letters)
    cased = strings.matches(concatenate([padded[:, -1:], padded], axis=1), r"[\p{Lu}\p{Ll}\p{Lt}]")
    return where((letters == "Σ") & cased[:, :-2] & ~cased[:, 2:], "ς", letters)
