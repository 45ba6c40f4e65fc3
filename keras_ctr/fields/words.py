"""The one tokenizer. It is written in TensorFlow, and training runs it too."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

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
