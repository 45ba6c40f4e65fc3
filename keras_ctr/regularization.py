"""How strongly each row of the table is pulled towards zero."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from keras_ctr.data.rows import LABEL, weights_of
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.arrays import Arrays
from keras_ctr.fields.forms import Ids
from keras_ctr.statistics import evidence

L2_NAMES = ("linear_l2", "l2", "frequency_l2")  # a model's arguments, in the order of `L2`
RARE = 30  # examples; from fewer, a value's vector learns their labels by heart
_NARROWEST_PRIOR = 64  # a value with no effect of its own may still have one in pairs


class L2(NamedTuple):
    """The penalty of a row that a share `f` of the examples use: `linear · w² + (vector + frequency · f) · |v|²`."""

    linear: float
    vector: float
    frequency: float

    @classmethod
    def default(cls, encoder: FieldEncoder, variance: float = 0.25, impressions: float = 1.0) -> L2:
        """`variance` is the labels', and each row that the encoder has seen stands for so many `impressions`."""
        return cls.for_crowding(crowding_of(encoder, impressions), impressions * encoder.rows_, variance)

    @classmethod
    def for_crowding(cls, crowding: float, examples: float, variance: float) -> L2:
        """A prior of fixed width, narrower where the table has few examples a row; and `frequency` at the level of
        the noise in a row's gradient, so that only the pairs that stand out from it are learned."""
        prior = float(max(12 * crowding, 1) / examples)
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


def rare_row_priors(encoder: FieldEncoder, sample: Arrays, variance: float, impressions: float | None) -> np.ndarray:
    """For each field, how hard `rare_row_strengths` shrinks it. `sample` holds encoded, labelled rows.

    `variance` is that of the loss's gradient. If each row's weight is its impressions, `impressions` is their mean.

    An FM learns the labels of rare values by heart, and a network that starts from it then trusts it too much. The
    less the labels differ between a field's values, the more of what it learns there is noise; and the more crowded
    the table, the more fields do so together.
    """
    labels = sample[LABEL].astype(float)
    if impressions is None:
        weights, residuals = np.ones(len(labels)), (labels - labels.mean()) * np.sqrt(variance / (labels.var() or 1))
    else:
        weights = weights_of(sample)
        residuals = weights * (labels - np.average(labels, weights=weights))
    priors = np.zeros(len(encoder.fields_))
    for form in (form for form in encoder.layout.forms if isinstance(form, Ids)):
        for field, ids in zip(form.fields, sample[form.key].T, strict=True):
            effect = evidence.effect_of(ids, residuals, weights * variance)
            if effect.evidence > 0 or np.median(np.bincount(ids, weights)[ids]) < RARE:
                priors[field] = 2 * min(effect.strength, _NARROWEST_PRIOR) ** 2 / variance
    return priors * (1 + (4 * crowding_of(encoder, impressions or 1)) ** 3) / ((impressions or 1) * encoder.rows_)


def rare_row_strengths(encoder: FieldEncoder, priors: Sequence[float], impressions: float) -> np.ndarray:
    """A further L2 for each row of the columns' fields. It fades once a row has some tens of examples."""
    counts = [np.float32(impressions) * np.maximum(field.counts, 1).astype(np.float32) for field in encoder.fields_]
    strengths = [prior / n / (1 + (n / RARE) ** 2) for prior, n in zip(priors, counts, strict=True)]
    return np.minimum(np.concatenate(strengths), 1)


def crowding_of(encoder: FieldEncoder, impressions: float) -> float:
    """Rows of the table for each example."""
    used = sum(np.sum((field.counts > 0) * field.l2_scales()) for field in encoder.fields_)
    return float(min(used / (impressions * encoder.rows_), 1.25))
