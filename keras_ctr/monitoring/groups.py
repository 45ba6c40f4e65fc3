"""Rows that come in groups, as the candidates of a request do. They say less than as many independent rows."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from keras_ctr.repeats.hashes import of_cells

Counts = dict[str, np.ndarray]  # the bins of some histograms, by name

_FOLDS = 10
_FEWEST_RUNS, _SHORTEST_RUN = 10, 3  # fewer runs come from sorting; the second is their mean number of rows


def design_effect(histograms: Callable[[np.ndarray], Counts], groups: np.ndarray) -> float:
    """How many rows say as much as one independent row (Kish, 1965).

    `histograms` takes the marks of some rows. Whole groups are dealt into folds, and the folds' histograms differ by
    so many times the χ² that independent rows would give.
    """
    distinct, groups = np.unique(groups, return_inverse=True)
    if len(distinct) == 1:
        return float(len(groups))
    fold_of = np.random.default_rng(0).permutation(len(distinct)) % _FOLDS
    folds = [histograms(fold_of[groups] == fold) for fold in np.unique(fold_of)]
    squares, freedom = 0.0, 0
    for name in set.intersection(*map(set, folds)):
        counts = np.stack([fold[name] for fold in folds])
        counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
        if counts.size:
            expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
            squares += np.sum((counts - expected) ** 2 / expected)
            freedom += (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return max(squares / max(freedom, 1), 1.0)


def comes_in_runs(column: pd.Series) -> bool:
    """Whether neighbouring rows plainly share their value, in many short runs and not by the frequency of one value."""
    codes = pd.factorize(of_cells(column))[0]
    by_chance = len(codes) * (1 - np.sum((np.bincount(codes) / len(codes)) ** 2))
    return bool(_FEWEST_RUNS <= np.count_nonzero(np.diff(codes)) < by_chance / _SHORTEST_RUN)
