"""A log that is summed: clicks as a share of impressions."""

from __future__ import annotations

import dataclasses

import numpy as np
import tensorflow as tf

from keras_ctr.io.labels import as_numbers, refuse_labels
from keras_ctr.tasks.probability import Probability
from keras_ctr.tasks.single import asserted

_EXPECTED = "a rate between 0 and 1, which is the clicks divided by the impressions"


@dataclasses.dataclass(frozen=True)
class Rate(Probability):
    """Predicts the probability of a click. A row's weight is its impressions, and it counts as that many rows."""

    kind = "rate"
    weights_are_trials = True

    def check_labels(self, labels: np.ndarray, source: str) -> None:
        rates = as_numbers(labels, source)
        refuse_labels(labels, (rates < 0) | (rates > 1), source, _EXPECTED)

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return as_numbers(labels).astype(np.float32)

    def checked_targets(self, labels: tf.Tensor) -> tf.Tensor:
        labels = tf.cast(labels, tf.float32)
        return asserted((labels >= 0) & (labels <= 1), f"A target must be {_EXPECTED}, but found", labels)
