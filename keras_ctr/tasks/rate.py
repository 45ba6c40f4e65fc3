"""A log that is summed: clicks as a share of impressions."""

import dataclasses
from typing import Any

import numpy as np

from keras_ctr.tasks.probability import Probability, is_share


@dataclasses.dataclass(frozen=True)
class Rate(Probability):
    """Predicts the probability of a click. A row's weight is its impressions, and it counts as that many rows."""

    kind = "rate"
    weights_are_trials = True
    rule = "A target must be a rate between 0 and 1, which is the clicks divided by the impressions"

    def accepts(self, labels: Any) -> Any:
        return is_share(labels)

    def headline(self, y: np.ndarray, weights: np.ndarray) -> str:
        return f"{len(y):,} rows, {weights.sum():,.0f} impressions, {weights @ y:,.0f} clicks"


@dataclasses.dataclass(frozen=True)
class Counted(Rate):
    """Reads the pieces of a counted log of clicks, for a model whose task is binary."""

    def __str__(self) -> str:
        return repr("binary")
