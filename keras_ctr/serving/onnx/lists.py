"""Lists in ONNX, and the two kinds of text that ONNX Runtime's tokenizer splits into them: brackets and words."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keras_ctr.parsing.brackets import NULLS, QUOTED, SCALAR, SEPARATOR
from keras_ctr.parsing.items import Items
from keras_ctr.parsing.words import UNSPACED, lower
from keras_ctr.serving.onnx import strings
from keras_ctr.serving.onnx.graph import STRING, Value, repeated
from keras_ctr.serving.symbolic import concatenate, where

_ESCAPED = "'\"/"  # and the backslash itself
_MOST_ESCAPES = 15  # of each kind in one item


class OnnxItems(Items):
    """All items stay in one vector until they are padded, so that one long cell costs the others nothing.

    Its `count` is a vector of one number.
    """

    @classmethod
    def of(cls, values: Value, owners: Value, count: Value) -> OnnxItems:
        return cls(values, np.ones_like(owners, np.float64), owners, count)

    @classmethod
    def in_cells(cls, cells: Value, marks: Value) -> OnnxItems:
        """The marked cells of `(rows, L)`."""
        places = strings.places_of(marks)
        return cls.of(cells.op("GatherND", places), places[:, 0], cells.shape(1))

    @classmethod
    def in_texts(cls, texts: Value, split: Callable[[Value], OnnxItems]) -> OnnxItems:
        """Splitting pads each text to the longest, so it takes texts of like length together."""
        parts = [(rows, split(texts[rows])) for rows in strings.by_length(texts)]
        values = concatenate([items.values for _, items in parts])
        owners = concatenate([items.spread(rows) for rows, items in parts])
        return cls.of(values, owners, texts.shape(1))._sorted()

    def _at(self, places: Value) -> OnnxItems:
        values, weights, owners = (array.op("GatherElements", places) for array in self._arrays)
        return OnnxItems(values, weights, owners, self.count)

    @property
    def _arrays(self) -> tuple[Value, Value, Value]:
        return self.values, self.weights, self.owners

    def _sorted(self) -> OnnxItems:
        """By their owners, and within a list as they stand."""
        outputs = [self.owners.graph.value(np.int64) for _ in range(2)]
        return self._at(self.owners.graph.add("TopK", [self.owners, self.owners.shape()], outputs, largest=0)[1])

    @functools.cached_property
    def _lengths(self) -> Value:
        return self.sums(np.ones_like(self.owners))

    @functools.cached_property
    def _places(self) -> Value:
        return _sums_before(np.ones_like(self.owners)) - self.spread(_sums_before(self._lengths))

    def where(self, marks: Value) -> OnnxItems:
        return self._at(strings.places_of(marks)[:, 0])

    def places(self, from_end: bool = False) -> Value:
        return self.spread(self._lengths) - 1 - self._places if from_end else self._places

    def sums(self, amounts: Value) -> Value:
        zeros = amounts.alike(0, amounts.dtype).op("Expand", self.count)
        return zeros.op("ScatterElements", self.owners, amounts, reduction="add")

    def spread(self, amounts: Value) -> Value:
        return amounts.op("GatherElements", self.owners)

    def followed_by(self, other: OnnxItems) -> OnnxItems:
        values, weights, owners = map(concatenate, zip(self._arrays, other._arrays, strict=True))
        return OnnxItems(values, weights, owners, self.count)._sorted()

    def padded(self, amounts: Value, empty: float | None = None) -> Value:
        width = concatenate([self._lengths, self._lengths.alike([1], np.int64)]).op("ReduceMax")
        blank = np.array("" if amounts.dtype == STRING else 0, amounts.dtype)
        shape = concatenate([self.count, width])
        flat = amounts.constant(blank).op("Expand", self.count * width)
        if empty:
            firsts = strings.places_of(self._lengths == 0)[:, 0] * width
            flat = flat.op("ScatterElements", firsts, repeated(amounts.dtype.type(empty), firsts))
        return flat.op("ScatterElements", self.owners * width + self._places, amounts).reshape(shape)


def _sums_before(numbers: Value) -> Value:
    return numbers.op("CumSum", np.int64(0), exclusive=1)


def between(texts: Value, separator: str) -> OnnxItems:
    """The items that a `separator` parts, with the empty ones."""
    pieces, counts = strings.split(texts, separator)
    places = _sums_before(pieces.alike(1, np.int64).op("Expand", pieces.shape()[1:]))
    return OnnxItems.in_cells(pieces, places < counts[:, None])


def _found_in(texts: Value, pattern: str, most: int | None = None) -> OnnxItems:
    found = strings.found_in(texts, tokenexp=pattern)[:, :most]
    return OnnxItems.in_cells(found, found != "")


def in_brackets(cells: Value, separator: str) -> OnnxItems:
    """The items of each list. A null is ""."""
    cells = strings.rewritten(cells, r"(?s)\[.*", lambda text: strings.without(text, "["))
    cells = strings.rewritten(cells, r"(?s).*\]", lambda text: strings.without_end(text, "]"))
    # The tokenizer takes the longest match, so an item that starts with a quote is bare only if it has no second.
    end = r"\s," if separator == " " else ","
    bare = rf"""[^\s,'"][^{end}]*|'[^{end}']*|"[^{end}"]*"""
    found = OnnxItems.in_texts(cells, lambda texts: _found_in(texts, f"{SCALAR}|{QUOTED}|{bare}"))
    items = strings.rewritten(found.values, SCALAR, lambda text: strings.without_end(strings.after(text, "("), ")"))
    items = where(strings.matches(items, rf"(?:{NULLS})\s*"), "", items)
    items = strings.rewritten(items, f"(?s){QUOTED}", _unquoted)
    return found.with_values(strings.rewritten(items, r"(?s).*\\.*", _unescaped))


def _unquoted(items: Value) -> Value:
    single, double = (strings.without_end(strings.after(items, quote), quote) for quote in "'\"")
    return where(strings.matches(items, "(?s)'.*"), single, double)


def _unescaped(items: Value) -> Value:
    items = strings.replaced(items, "\\\\", SEPARATOR, _MOST_ESCAPES)
    for character in _ESCAPED:
        items = strings.replaced(items, f"\\{character}", character, _MOST_ESCAPES)
    return strings.replaced(items, SEPARATOR, "\\", _MOST_ESCAPES)


def words_in(texts: Value, most: int, known: pa.Array) -> OnnxItems:
    """The first `most` words of each text. Only `known` words must come out right."""
    spaced = "|".join(rf"[^\P{{{category}}}{UNSPACED}]" for category in "LMN")
    word = rf"(?:{spaced})+|[\p{{L}}\p{{M}}\p{{N}}\p{{So}}]\p{{M}}*"
    found = OnnxItems.in_texts(texts, lambda part: _found_in(part, word, most))
    longest = pc.max(pc.utf8_length(pc.list_flatten(pc.split_pattern(known, " ")))).as_py() or 0
    is_greek = bool(pc.any(pc.match_substring_regex(known, "[σς]")).as_py())

    def in_lower_case(words: Value) -> Value:
        words = where(strings.is_longer(words, 4 * longest + 1), "?", words)  # all would be padded to its letters
        outputs = [words.graph.value(dtype) for dtype in (STRING, np.int64, np.int64)]
        distinct, _, places = words.graph.add("Unique", [words], outputs, sorted=0)
        letters = strings.found_in(distinct, separators=[""])[:, : longest + 1]
        return strings.joined(_lower(_with_final_sigma(letters) if is_greek else letters), longest + 1)[places]

    return found.with_values(strings.rewritten(found.values, r".*[\p{Lu}\p{Lt}\p{Nl}Ⓐ-Ⓩ].*", in_lower_case))


def _lower(letters: Value) -> Value:
    """ONNX's own `StringNormalizer` depends on the locales of the machine that runs it."""
    capitals = _capitals()
    small = [letter.decode() for letter in lower(capitals).numpy()]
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
