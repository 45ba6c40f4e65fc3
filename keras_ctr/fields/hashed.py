from __future__ import annotations

import dataclasses

import numpy as np
import pandas as pd
import tensorflow as tf

from keras_ctr.fields.base import MISSING, RESERVED, Field, Server, require_count
from keras_ctr.fields.tokens import factorize, respell_tensor


@dataclasses.dataclass(eq=False)
class Hashed(Field):
    """One value a row, hashed to one of `buckets` rows: no vocabulary is kept, and values may share a row.

    Args:
        buckets: The number of rows.

    Example:
        >>> from keras_ctr import FieldEncoder
        >>> FieldEncoder({"url": Hashed(1000)}).fit({"url": ["/a", "/b"]}).summary()["size"].tolist()
        [1002]
    """

    buckets: int = 100_000

    def __post_init__(self) -> None:
        require_count("buckets", self.buckets)

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        return np.bincount(self._ids(frame, MISSING), minlength=RESERVED + self.buckets)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        return self._ids(frame, self.missing_id)

    def server(self, lookups: list[tf.Module]) -> Server:
        return lambda inputs: self._hash(respell_tensor(inputs[self.name]), self.missing_id)

    def _ids(self, frame: pd.DataFrame, missing_id: int) -> np.ndarray:
        codes, tokens = factorize(frame[self.name])
        return self._hash(tf.constant(tokens.to_pylist()), missing_id).numpy()[codes]

    def _hash(self, tokens: tf.Tensor, missing_id: int) -> tf.Tensor:
        buckets = tf.cast(tf.strings.to_hash_bucket_fast(tokens, self.buckets), tf.int32)
        return tf.where(tf.equal(tokens, ""), missing_id, RESERVED + buckets)

    def describe(self) -> str:
        return f"{self.buckets:,} buckets"
