from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_ctr.parsing.vocabulary import RESERVED, UNKNOWN, Vocabulary
from keras_ctr.serving.saved_model import strings


class Lookup(tf.Module):
    """`VocabularyField.lookup` in TensorFlow, for the tokens of several fields in one pass.

    The table is keyed by 63-bit fingerprints, which is faster than by text and safe for any character.
    """

    def __init__(self, fields: Sequence[Vocabulary]) -> None:
        super().__init__()
        keys, ids = [], []
        for index, field in enumerate(fields):
            tokens, rows = field.entries()
            keys.append(self._key(self._hash(tf.constant(tokens)), index))
            ids.append(rows)
        initializer = tf.lookup.KeyValueTensorInitializer(tf.concat(keys, 0), np.concatenate(ids))
        self.table = tf.lookup.StaticHashTable(initializer, default_value=-1)
        self.edges = np.full((len(fields), 1 + max(len(field.edges) for field in fields)), np.inf)
        for index, field in enumerate(fields):
            self.edges[index, : len(field.edges)] = field.edges

    @staticmethod
    def _hash(tokens: tf.Tensor) -> tf.Tensor:
        return tf.strings.to_hash_bucket_fast(tokens, 2**63 - 1)

    @staticmethod
    def _key(hashes: tf.Tensor, field: Any) -> tf.Tensor:
        return tf.bitwise.bitwise_xor(hashes, tf.cast(field, tf.int64))

    def __call__(self, columns: Sequence[tf.Tensor]) -> tf.Tensor:
        """The tokens of each field, `(n,)`, give ids `(fields, n)`."""
        hashes = tf.stack([self._hash(tokens) for tokens in columns])  # stacking the text would copy every string
        ids = self.table.lookup(self._key(hashes, np.arange(len(columns))[:, None]))
        return tf.cond(tf.reduce_min(ids) < 0, lambda: self._resolve_misses(tf.stack(columns), ids), lambda: ids)

    def _resolve_misses(self, tokens: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        """Regular expressions are slow, so only the tokens that were not found go through them."""
        misses = tf.where(ids < 0)
        field, tokens = misses[:, 0], strings.normalized(tf.gather_nd(tokens, misses))
        found = self.table.lookup(self._key(self._hash(tokens), field))
        numbers, edges = strings.to_numbers(tokens), tf.gather(self.edges, field)
        bins = RESERVED + tf.reduce_sum(tf.cast(edges <= numbers[:, None], tf.int32), axis=1)
        fallback = tf.where(tf.math.is_finite(numbers) & tf.math.is_finite(edges[:, 0]), bins, UNKNOWN)
        return tf.tensor_scatter_nd_update(ids, misses, tf.where(found < 0, fallback, found))
