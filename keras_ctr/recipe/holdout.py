"""Which rows are held out."""

import math
from collections.abc import Hashable

import numpy as np

from keras_ctr.fields.base import FEW_VALUES
from keras_ctr.io.tables import Table
from keras_ctr.recipe import defaults
from keras_ctr.recipe.timeline import Timeline
from keras_ctr.reporting.segments import group_numbers


def default_share(rows: int) -> float:
    usual = defaults.VALIDATION_SHARE
    share = np.clip(defaults.ENOUGH_VALIDATION_ROWS / rows, usual, 2 * usual)
    return min(float(share), defaults.MOST_VALIDATION_ROWS / rows)


def held_out(
    table: Table,
    share: float,
    seed: int,
    timeline: Timeline | None = None,
    group: Hashable = None,
    labels: np.ndarray | None = None,
) -> np.ndarray:
    """Marks a share of the rows: the latest, whole groups, or random ones with `labels` in proportion."""
    if not 0 < share < 1:
        raise ValueError(f"The share of rows to hold out must lie between 0 and 1. Received: {share!r}")
    if timeline is not None and group is not None:
        raise ValueError("Split by time or by group, not by both.")
    rng, count = np.random.default_rng(seed), math.ceil(share * len(table))
    if timeline is not None:
        times = timeline.times(table)
        marks = times >= np.sort(times)[-count]
        marks = times > times.min() if marks.all() else marks
    elif group is not None:
        groups = np.unique(group_numbers(table.column(group)), return_inverse=True)[1]
        turns = rng.permutation(groups.max() + 1)[groups]
        marks = turns < min(np.sort(turns)[count - 1] + 1, turns.max())
    elif labels is not None:
        order = np.lexsort((rng.random(len(labels)), *np.atleast_2d(labels.T)))
        marks = np.zeros(len(labels), bool)
        places = np.linspace(0, len(labels) - 1, count)
        if len(np.unique(labels[order[places.astype(int)]], axis=0)) > FEW_VALUES:  # no ties have shuffled the order
            places = (np.arange(count) + rng.random(count)) * len(labels) / count
        marks[order[places.astype(int)]] = True
    else:
        return rng.random(len(table), np.float32) < share
    if not marks.any():
        column = group if timeline is None else timeline.column
        raise ValueError(f"Column {column!r} has only one value, so it cannot split the rows.")
    return marks
