"""The rows that all models train on, and those that they are scored on."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from keras_ctr.io.resampled import Resampled
from keras_ctr.io.tables import labels_at
from keras_ctr.recipe import holdout
from keras_ctr.repeats.draws import Draws


class Sides(NamedTuple):
    """`groups` says which test rows are lucky together, if some are."""

    train: Resampled
    test: Resampled
    groups: np.ndarray | None = None


def split(draws: Draws, share: float, seed: int, time: Hashable, group: Hashable) -> Sides:
    """Copies stay on one side, and the rows that a weight counts are dealt to both."""
    table, weights, labels = draws.table, draws.weights, draws.table.all_labels()

    def side(marks: np.ndarray, weights: np.ndarray | None) -> Resampled:
        rows = np.flatnonzero(marks)
        return Resampled(table, rows, labels_at(labels, rows), None if weights is None else weights[rows])

    originals, places = np.unique(draws.originals, return_inverse=True)
    is_original = np.isin(np.arange(len(table)), originals)
    marks = holdout.held_out(table.select(is_original), share, seed, time, group)[places]
    if weights is not None and draws.is_counted and time is None and group is None:
        tested = np.random.default_rng(seed).binomial(weights.astype(int), share).astype(np.float32)
        return Sides(side(tested < weights, weights - tested), side(tested > 0, tested))
    groups = None if is_original.all() else places[marks]
    test = side(marks, weights)
    return Sides(side(~marks, weights), test, groups if group is None else test.column(group).to_numpy())
