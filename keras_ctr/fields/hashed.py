from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf

from keras_ctr.fields.base import MISSING, MOST_KEYED_VALUES, RESERVED, Field, Key, Quick, Server, require_count
from keras_ctr.fields.request import Request
from keras_ctr.parsing.tokens import factorize, respell_tensor, spelled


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

    def sources(self) -> list[Field]:
        return [Hashed(buckets=min(self.buckets, MOST_KEYED_VALUES)).reading_like(self)]

    def keys(self) -> list[Key]:
        return [Key(can_be_new=True)]

    def key_values(self, encoded: Any) -> list[Any]:
        return [encoded]

    def cross_tokens(self, frame: pd.DataFrame) -> tuple[np.ndarray, pa.Array]:
        return factorize(frame[self.name])

    def quick_cross_tokens(self, request: Request) -> list[str]:
        return spelled(*request.tokens(self.name))

    def cross_tensor(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return respell_tensor(inputs[self.name])

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        return np.bincount(self._ids(frame, MISSING), minlength=RESERVED + self.buckets)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        return self._ids(frame, self.missing_id)

    def _ids(self, frame: pd.DataFrame, missing_id: int) -> np.ndarray:
        codes, tokens = factorize(frame[self.name])
        return self._rows(tokens.to_pylist(), missing_id)[codes]

    def _rows(self, tokens: list[str], missing_id: int) -> np.ndarray:
        buckets = tf.strings.to_hash_bucket_fast(tokens, self.buckets).numpy()
        return np.where(np.fromiter(map(bool, tokens), bool), RESERVED + buckets, missing_id).astype(np.int32)

    def quick_encoder(self) -> Quick:
        def encode(request: Request) -> np.ndarray:
            codes, tokens = request.tokens(self.name)
            return self._rows(tokens, self.missing_id)[codes]

        return encode

    def server(self, lookups: list[tf.Module]) -> Server:
        def serve(inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
            tokens = respell_tensor(inputs[self.name])
            buckets = tf.cast(tf.strings.to_hash_bucket_fast(tokens, self.buckets), tf.int32)
            return tf.where(tf.equal(tokens, ""), self.missing_id, RESERVED + buckets)

        return serve

    def describe(self) -> str:
        return f"{self.buckets:,} buckets"
