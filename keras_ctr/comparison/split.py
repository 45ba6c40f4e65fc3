"""The rows that all models train on, and those that they are scored on."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from keras_ctr.io.resampled import Resampled
from keras_ctr.io.tables import labels_at
from keras_ctr.recipe import holdout
from keras_ctr.recipe.timeline import Timeline
from keras_ctr.repeats.draws import Draws


class Sides(NamedTuple):
    """`groups` says which test rows are lucky together, if some are."""

    train: Resampled
    test: Resampled
    groups: np.ndarray | None = None


def split(draws: Draws, share: float, seed: int, timeline: Timeline | None, group: Hashable) -> Sides:
    """Copies stay on one side, and the rows that a weight counts are dealt to both. Incomplete labels go to neither."""
    table, weights, labels = draws.table, draws.weights, draws.table.all_labels()

    def side(marks: np.ndarray, weights: np.ndarray | None) -> Resampled:
        rows = np.flatnonzero(marks)
        return Resampled(table, rows, labels_at(labels, rows), None if weights is None else weights[rows])

    is_complete = np.ones(len(table), bool) if timeline is None else timeline.is_complete(table)
    is_original, marks = draws.originals == np.arange(len(table)), np.zeros(len(table), bool)
    is_drawn = is_original & is_complete
    marks[is_drawn] = holdout.held_out(table.select(is_drawn), share, seed, timeline, group)
    marks = marks[draws.originals] & is_complete
    if weights is not None and draws.is_counted and timeline is None and group is None:
        tested = np.random.default_rng(seed).binomial(weights.astype(int), share).astype(np.float32)
        return Sides(side(tested < weights, weights - tested), side(tested > 0, tested))
    groups = None if is_original.all() else draws.originals[marks]
    test = side(marks, weights)
    return Sides(side(~marks & is_complete, weights), test, groups if group is None else test.column(group).to_numpy())
