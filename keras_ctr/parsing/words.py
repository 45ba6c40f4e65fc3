"""The one tokenizer. Exports depend on TensorFlow's idea of a letter, so training runs that too, where it can."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keras_ctr._system.libraries import has_tensorflow

# These scripts put no spaces between words, so each character is a word, and pairs of words do the rest.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WHOLE_TEXT = "="  # starts the token of a whole text, and is all of it for a long one; no word has this sign
LONGEST_WHOLE_TEXT = 12  # words
_ASCII_WORD = re.compile("[a-z0-9]+")
_SPACINGS = {r"[^\p{L}\p{M}\p{N}\p{So}]+": " ", rf"[{UNSPACED}\p{{So}}]\p{{M}}*": r" \0 "}  # for RE2, in this order


def lower(texts: Any) -> Any:
    """A tensor of texts in lower case. TensorFlow follows the process's language, in which I and İ may differ."""
    import tensorflow as tf

    return tf.strings.lower(tf.strings.regex_replace(tf.strings.lower(texts), "İ", "i\u0307"), encoding="utf-8")


def spaced(texts: Any) -> Any:
    """A tensor of texts as their words in lower case: runs of letters and digits, and single symbols such as emoji."""
    import tensorflow as tf

    texts = lower(tf.strings.regex_replace(texts, r"\x00", " "))  # it would end at a NUL
    for pattern, replacement in _SPACINGS.items():
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return texts


def spaced_by_arrow(texts: Sequence[str]) -> Sequence[bytes]:
    """As `spaced`, but for letters that are so new to Unicode that only one of the two libraries knows them."""
    found = pa.array([text.lower() for text in texts], pa.large_string())
    for pattern, replacement in _SPACINGS.items():
        found = pc.replace_substring_regex(found, pattern, replacement)
    return found.cast(pa.large_binary()).to_pylist()


@functools.cache
def _spacer() -> Callable[[Any], Sequence[bytes]]:
    """A graph compiles its regular expressions once, and eager operations do so at every call."""
    if not has_tensorflow():
        return spaced_by_arrow
    import tensorflow as tf

    function = tf.function(spaced, autograph=False).get_concrete_function(tf.TensorSpec([None], tf.string))
    return lambda texts: function(tf.constant(texts, tf.string)).numpy()


def split_few(texts: list[str]) -> list[list[str]]:
    """The words of each text in a short list. What is ASCII takes a quicker way."""
    found = [_ASCII_WORD.findall(text.lower()) if text.isascii() else [] for text in texts]
    if others := [place for place, text in enumerate(texts) if not text.isascii()]:
        for place, words in zip(others, _spacer()([texts[place] for place in others]), strict=True):
            found[place] = words.decode().split()
    return found


def split(texts: pa.Array) -> tuple[np.ndarray, pa.Array, np.ndarray]:
    """For many texts, returns the code of each word, the words by code, and each word's text.

    What stands between two spaces is tokenized only once, however often it occurs.
    """
    pieces = pc.ascii_split_whitespace(texts)
    distinct = pc.list_flatten(pieces).dictionary_encode()
    found = pa.array(_spacer()(distinct.dictionary.to_numpy(zero_copy_only=False)), pa.large_binary())
    found = pc.ascii_split_whitespace(found.cast(pa.large_string()))
    words = pc.list_flatten(found)
    is_word = pc.not_equal(words, "")
    offsets = np.searchsorted(pc.list_parent_indices(found).filter(is_word), np.arange(len(found) + 1))
    words = words.filter(is_word).dictionary_encode()
    codes = pa.LargeListArray.from_arrays(offsets, words.indices).take(distinct.indices)
    owners = pc.list_parent_indices(pieces).take(pc.list_parent_indices(codes))
    return pc.list_flatten(codes).to_numpy().astype(np.int64), words.dictionary, owners.to_numpy()
