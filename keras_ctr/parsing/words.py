"""The one tokenizer. It is written in TensorFlow, which training runs too, and once more in ONNX."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from keras_ctr.fields.onnx import strings, tables
from keras_ctr.fields.onnx.graph import STRING, Value, concatenate, where

# These scripts put no spaces between words, so each character is a word, and pairs of words do the rest.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_ASCII_WORD = re.compile("[a-z0-9]+")


def split_tensor(texts: tf.Tensor) -> tf.RaggedTensor:
    """The words of each text in lower case: runs of letters and digits, and single symbols such as emoji."""
    return tf.strings.split(_spaced(texts))


def _spaced(texts: tf.Tensor) -> tf.Tensor:
    """Each text as its words, with spaces between them."""
    texts = tf.strings.lower(texts, encoding="utf-8")
    texts = tf.strings.regex_replace(texts, r"[^\p{L}\p{M}\p{N}\p{So}]+", " ")
    return tf.strings.regex_replace(texts, rf"[{UNSPACED}\p{{So}}]\p{{M}}*", r" \0 ")


def split_few(texts: list[str]) -> list[list[str]]:
    """`split_tensor` for a short list. Only what goes beyond ASCII needs TensorFlow."""
    found = [_ASCII_WORD.findall(text.lower()) if text.isascii() else [] for text in texts]
    if others := [place for place, text in enumerate(texts) if not text.isascii()]:
        joined = _joined_words()(tf.constant([texts[place] for place in others]))
        for place, words in zip(others, joined.numpy().tolist(), strict=True):
            found[place] = words.decode().split()
    return found


@functools.cache
def _joined_words() -> Callable[[tf.Tensor], tf.Tensor]:
    """A graph compiles its regular expressions once, and eager operations do so at every call."""
    return tf.function(_spaced, autograph=False).get_concrete_function(tf.TensorSpec([None], tf.string))


def split(texts: pa.Array) -> tuple[np.ndarray, pa.Array, np.ndarray]:
    """`split_tensor` for many texts. Returns the code of each word, the words by code, and each word's text.

    What stands between two spaces is tokenized only once, however often it occurs.
    """
    pieces = pc.ascii_split_whitespace(texts)
    distinct = pc.list_flatten(pieces).dictionary_encode()
    ragged = split_tensor(tf.constant(distinct.dictionary.to_numpy(zero_copy_only=False), tf.string))
    words = pa.array(ragged.flat_values.numpy(), pa.large_binary()).cast(pa.large_string()).dictionary_encode()
    codes = pa.LargeListArray.from_arrays(ragged.row_splits.numpy(), words.indices).take(distinct.indices)
    owners = pc.list_parent_indices(pieces).take(pc.list_parent_indices(codes))
    return pc.list_flatten(codes).to_numpy().astype(np.int64), words.dictionary, owners.to_numpy()


def split_onnx(texts: Value, most: int, known: pa.Array) -> Value:
    """The first `most` words of each text, `(n, L)` and padded with "". Only `known` words must come out right."""
    spaced = "|".join(rf"[^\P{{{category}}}{UNSPACED}]" for category in "LMN")
    found = strings.found_in(texts, tokenexp=rf"(?:{spaced})+|[\p{{L}}\p{{M}}\p{{N}}\p{{So}}]\p{{M}}*")[:, :most]
    longest = pc.max(pc.utf8_length(pc.list_flatten(pc.split_pattern(known, " ")))).as_py() or 0
    is_greek = bool(pc.any(pc.match_substring_regex(known, "[σς]")).as_py())

    def lower(words: Value) -> Value:
        distinct, _, places = words.graph.add("Unique", [words], [STRING, np.int64, np.int64], sorted=0)
        letters = strings.found_in(distinct, separators=[""])[:, : longest + 1]
        return strings.joined(_lower_onnx(_with_final_sigma(letters) if is_greek else letters), longest + 1)[places]

    return strings.rewritten(found, r".*[\p{Lu}\p{Lt}\p{Nl}Ⓐ-Ⓩ].*", lower)


def _lower_onnx(letters: Value) -> Value:
    """ONNX's own `StringNormalizer` depends on the locales of the machine that runs it."""
    capitals = _capitals()
    small = [letter.decode() for letter in tf.strings.lower(capitals, encoding="utf-8").numpy()]
    found = tables.look_up(capitals, small, letters, "")
    return where(found.equals(""), letters, found)


@functools.cache
def _capitals() -> list[str]:
    return [letter for letter in map(chr, range(sys.maxunicode + 1)) if letter.lower() != letter]


def _with_final_sigma(letters: Value) -> Value:
    """Σ has a small letter of its own at the end of a word."""
    padded = strings.widened(letters)
    cased = strings.matches(concatenate([padded[:, -1:], padded], axis=1), r"[\p{Lu}\p{Ll}\p{Lt}]")
    return where(letters.equals("Σ") & cased[:, :-2] & ~cased[:, 2:], "ς", letters)
