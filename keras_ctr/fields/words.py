"""The one tokenizer. It is written in TensorFlow, and training runs it too."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

# These scripts put no spaces between words, so each character is a word, and pairs of words do the rest.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


def split_tensor(texts: tf.Tensor) -> tf.RaggedTensor:
    """The words of each text in lower case: runs of letters and digits, and single symbols such as emoji."""
    texts = tf.strings.lower(texts, encoding="utf-8")
    texts = tf.strings.regex_replace(texts, r"[^\p{L}\p{M}\p{N}\p{So}]+", " ")
    texts = tf.strings.regex_replace(texts, rf"[{UNSPACED}\p{{So}}]\p{{M}}*", r" \0 ")
    return tf.strings.split(texts)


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
