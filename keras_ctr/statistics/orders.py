"""Label statistics for the rows that a model trains and validates on, none of which may know its own label.

A training row sees only the rows before it, as in CatBoost (Prokhorenkova et al., 2018). The order is that of the
batches, drawn anew at each pass; `in_time` has a log's. Where no batches are drawn, it sees the other folds.
"""

import dataclasses
import functools
from collections.abc import Iterable, Iterator

import numpy as np

from keras_ctr.data.rows import CELLS, OUTCOME, Rows
from keras_ctr.fields.arrays import Arrays, length
from keras_ctr.fields.forms import Features
from keras_ctr.statistics.evidence import shrunken_logit
from keras_ctr.statistics.features import Statistics
from keras_ctr.statistics.periods import STEPS

FEATURES = Features.prefix
_FOLDS = 5


@dataclasses.dataclass
class LeakFree:
    """The statistics as some training rows give them. Totals are `(2, cells)`: the trials and the clicks.

    Attributes:
        statistics: Those of the encoder, which may hold these rows and others.
        rows: The training rows, encoded with their labels.
        earlier: The totals from before these rows, which every row sees.
    """

    statistics: Statistics
    rows: Rows
    earlier: np.ndarray | None = None

    @functools.cached_property
    def totals(self) -> np.ndarray:
        """Of the training rows and the earlier ones."""
        return self._start() + totals_of(self.statistics, self.rows)

    def _start(self) -> np.ndarray:
        return _no_totals(self.statistics) if self.earlier is None else self.earlier.astype(np.float32)

    def for_training(self, with_all_counts: bool) -> Rows:
        """The training rows. A count holds no label, so it may be that of all rows which the encoder has seen."""
        return self._in_random_order(self.statistics.cells.counts if with_all_counts else self.totals[0])

    def for_held_out(self, arrays: Arrays, growth: float = 1.0) -> Arrays:
        """Other rows, as they would be scored after training on `growth` times as many rows."""
        totals = self._start() + growth * (self.totals - self._start())
        return filled(self.statistics, arrays, totals.take(arrays[CELLS], axis=1))

    def as_served(self, arrays: Arrays) -> Arrays:
        """Training rows, each with the totals of all others. They look new, but no model may train on them."""
        others = np.maximum(self.totals.take(arrays[CELLS], axis=1) - arrays[OUTCOME].T[..., None], 0)
        return filled(self.statistics, arrays, others)

    def without_held_out(self) -> Statistics:
        counts, sums = self.totals
        cells = dataclasses.replace(self.statistics.cells, counts=counts, sums=sums)
        return dataclasses.replace(self.statistics, cells=cells)

    def _in_random_order(self, counts: np.ndarray) -> Rows:
        statistics, start, step = self.statistics, self._start(), -(len(self.rows) // -STEPS)
        mean, priors = float(statistics.mean), statistics.priors.astype(np.float32)  # twice as quick as float64

        def redraw(blocks: Iterator[Arrays]) -> Iterator[Arrays]:
            seen = start.copy()
            for block in blocks:
                for part in (slice(first, first + step) for first in range(0, length(block), step)):
                    cells = block[CELLS][part].astype(np.intp)
                    rates = shrunken_logit(seen[1].take(cells), seen[0].take(cells), mean, priors)
                    block[FEATURES][part, : len(priors)] = rates
                    _add(seen, cells, block[OUTCOME][part])
                yield _without_labels(block)

        return self.rows.map(lambda arrays: _with_counts(statistics, arrays, counts)).redrawn(redraw)


def in_folds(statistics: Statistics, arrays: Arrays) -> Arrays:
    """The rows that the statistics were fitted on, each with the rates of the other folds."""
    arrays, cells = _with_counts(statistics, arrays, statistics.cells.counts), arrays[CELLS]
    folds = np.random.default_rng(0).permutation(len(cells)) % _FOLDS
    for fold in (folds == number for number in range(_FOLDS)):
        totals = _no_totals(statistics)
        _add(totals, cells[~fold], arrays[OUTCOME][~fold])
        counts, sums = totals[:, cells[fold]]
        arrays[FEATURES][fold, : cells.shape[1]] = shrunken_logit(sums, counts, statistics.mean, statistics.priors)
    return _without_labels(arrays)


def totals_of(statistics: Statistics, rows: Iterable[Arrays]) -> np.ndarray:
    totals = _no_totals(statistics)
    for shard in rows:
        _add(totals, shard[CELLS], shard[OUTCOME])
    return totals


def totals_before(statistics: Statistics, rows: Iterable[Arrays]) -> np.ndarray:
    """What the statistics held before they took in these rows."""
    return np.maximum(np.stack([statistics.cells.counts, statistics.cells.sums]) - totals_of(statistics, rows), 0)


def _no_totals(statistics: Statistics) -> np.ndarray:
    return np.zeros((2, len(statistics.cells.codes)), np.float32)


def _add(totals: np.ndarray, cells: np.ndarray, outcome: np.ndarray) -> None:
    for total, amounts in zip(totals, outcome.T, strict=True):
        np.add.at(total, cells.ravel(), np.repeat(amounts, cells.shape[1]))
    totals[:, -1] = 0


def _with_counts(statistics: Statistics, arrays: Arrays, counts: np.ndarray) -> Arrays:
    """Each row with the `counts` less itself, and with no rates yet."""
    others = np.maximum(counts.take(arrays[CELLS]) - arrays[OUTCOME][:, :1], 0)
    features = statistics.fill(arrays[FEATURES], np.zeros_like(others), others, others)
    features[:, : others.shape[1]] = 0
    return arrays | {FEATURES: features}


def filled(statistics: Statistics, arrays: Arrays, totals: np.ndarray, counts: np.ndarray | None = None) -> Arrays:
    """With the features of `totals`, which is `(2, rows, keys)`. Unless they are given, the counts are its trials."""
    trials, sums = totals
    features = statistics.fill(arrays[FEATURES], sums, trials, trials if counts is None else counts)
    return _without_labels(arrays) | {FEATURES: features}


def _without_labels(arrays: Arrays) -> Arrays:
    return {key: array for key, array in arrays.items() if key not in (CELLS, OUTCOME)}
