import dataclasses

import numpy as np

from keras_ctr.fields import histograms
from keras_ctr.fields.base import RESERVED, require_count
from keras_ctr.fields.histograms import Histograms
from keras_ctr.fields.sources import MOST_KEYED_VALUES, Source
from keras_ctr.parsing.reader import Array, Reader, Tokens


@dataclasses.dataclass(eq=False)
class Hashed(Source):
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

    @property
    def has_marks(self) -> bool:
        return True

    def sources(self) -> list[Source]:
        return [Hashed(buckets=min(self.buckets, MOST_KEYED_VALUES)).reading_like(self)]

    @property
    def size(self) -> int:
        return RESERVED + self.buckets

    def encode(self, read: Reader) -> Array:
        buckets = read.hash(read.tokens(self.name), self.buckets)
        return np.where(buckets < 0, self.missing_id, RESERVED + buckets).astype(np.int32)

    def cross_tokens(self, read: Reader) -> Tokens:
        return read.tokens(self.name)

    def fitted_histograms(self, rows: int) -> Histograms:
        return histograms.of_counts(self.counts, self.counts)

    def describe(self) -> str:
        return f"{self.buckets:,} buckets"
