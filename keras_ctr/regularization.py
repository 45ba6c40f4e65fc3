"""How strongly each row of the table is pulled towards zero."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from keras_ctr.encoder import FieldEncoder


class L2(NamedTuple):
    """The penalty of a row that a share `f` of the examples use: `linear · w² + (vector + frequency · f) · |v|²`."""

    linear: float
    vector: float
    frequency: float

    @classmethod
    def default(cls, encoder: FieldEncoder) -> L2:
        """A prior of fixed width, made narrower where the table has few examples for each of its rows."""
        sparsity = np.clip(12 * sum(np.count_nonzero(field.counts) for field in encoder.fields_) / encoder.rows_, 1, 15)
        return cls(float(sparsity / encoder.rows_), float(sparsity / encoder.rows_), float(0.015 * np.sqrt(sparsity)))

    def strengths(self, encoder: FieldEncoder) -> np.ndarray:
        """For `FieldEmbedding.l2`."""
        if min(self) < 0:
            raise ValueError(f"L2 strengths must not be negative. Received: {self}")
        shares = np.concatenate([field.counts / max(field.counts.sum(), 1) for field in encoder.fields_])
        strengths = np.empty((len(shares), 2), np.float32)
        strengths[:, 0], strengths[:, 1] = self.linear, self.vector + self.frequency * shares
        return strengths
