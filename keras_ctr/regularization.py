"""How strongly each row of the table is pulled towards zero."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from keras_ctr.encoder import FieldEncoder


class L2(NamedTuple):
    """The penalty of a row that a share `f` of the examples use: `linear · w² + (vector + frequency · f) · |v|²`."""

    linear: float
    vector: float
    frequency: float

    @classmethod
    def default(cls, encoder: FieldEncoder, variance: float = 0.25) -> L2:
        """A prior of fixed width, narrower where the table has few examples a row; and `frequency` at the level of
        the noise in a row's gradient, so that only the pairs that stand out from it are learned. `variance` is the
        labels'."""
        used = sum(np.sum((field.counts > 0) * field.l2_scales()) for field in encoder.fields_)
        crowding = min(used / encoder.rows_, 1.25)
        prior = float(max(12 * crowding, 1) / encoder.rows_)
        return cls(prior, prior, float(0.16 * np.sqrt(crowding * variance)))

    def overridden(self, *given: float | None) -> L2:
        """With the strengths that are `given`, in the same order, in place of these."""
        return L2(*(ours if theirs is None else theirs for ours, theirs in zip(self, given, strict=True)))

    def times(self, factors: ArrayLike) -> L2:
        return L2(*np.multiply(self, factors).tolist())

    def strengths(self, encoder: FieldEncoder) -> np.ndarray:
        """For `FieldEmbedding.l2`."""
        if min(self) < 0:
            raise ValueError(f"L2 strengths must not be negative. Received: {self}")
        strengths = np.empty((sum(field.size for field in encoder.table_fields), 2), np.float32)
        start = 0
        for field in encoder.table_fields:
            shares = field.shares_of_use()
            strengths[start : start + field.size, 0] = self.linear * field.l2_scales()
            strengths[start : start + field.size, 1] = self.vector * field.l2_scales() + self.frequency * shares
            start += field.size
        return strengths
