"""Label statistics for training rows, which must not know their own labels.

A row sees only the rows before it, as in CatBoost (Prokhorenkova et al., 2018). The order is that of the batches,
drawn anew at each pass, or else the order in time.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator

import numpy as np

from keras_ctr.data.rows import Rows
from keras_ctr.fields.arrays import Arrays, length
from keras_ctr.statistics.evidence import shrunken_logit
from keras_ctr.statistics.features import Statistics
from keras_ctr.statistics.fitting import CELLS, FEATURES, OUTCOME, add

_STEPS = 32  # of a pass; a row sees the rows of all earlier steps


def totals_of(statistics: Statistics, rows: Rows) -> np.ndarray:
    """`(2, cells)`: the trials and the clicks."""
    found = np.zeros((2, len(statistics.cells.codes)), np.float32)
    for shard in rows:
        add(found, shard[CELLS], shard[OUTCOME])
    return found


def without_labels(arrays: Arrays) -> Arrays:
    return {key: array for key, array in arrays.items() if key not in (CELLS, OUTCOME)}


def scored_by(statistics: Statistics, known: np.ndarray, arrays: Arrays) -> Arrays:
    """Rows with the features that the totals `known` give, which do not hold them."""
    counts, sums = known[:, arrays[CELLS]]
    return without_labels(arrays) | {FEATURES: statistics.fill(arrays[FEATURES], sums, counts)}


def scored_by_others(statistics: Statistics, known: np.ndarray, arrays: Arrays) -> Arrays:
    """`scored_by`, for rows that the totals hold. They look like new rows, but no model may train on them."""
    counts, sums = np.maximum(known[:, arrays[CELLS]] - arrays[OUTCOME].T[..., None], 0)
    return without_labels(arrays) | {FEATURES: statistics.fill(arrays[FEATURES], sums, counts)}


def in_random_order(statistics: Statistics, rows: Rows, counts: np.ndarray, earlier: np.ndarray | None = None) -> Rows:
    """Rows whose rates are redrawn at each pass.

    Args:
        statistics: Those of the encoder.
        rows: Encoded with their labels.
        counts: Of all cells, with these rows. They hold no label, so a row has them all, less itself.
        earlier: Totals from before these rows, which every row sees.
    """

    def with_counts(arrays: Arrays) -> Arrays:
        others = np.maximum(counts[arrays[CELLS]] - arrays[OUTCOME][:, :1], 0)
        features = statistics.fill(arrays[FEATURES], np.zeros(others.shape), others)
        features[:, : others.shape[1]] = 0
        return arrays | {FEATURES: features}

    def redraw(blocks: Iterator[Arrays]) -> Iterator[Arrays]:
        seen = np.zeros((2, len(counts)), np.float32) if earlier is None else earlier.astype(np.float32)
        step = -(len(rows) // -_STEPS)
        mean, priors = float(statistics.mean), statistics.priors.astype(np.float32)  # twice as quick as float64
        for block in blocks:
            for part in (slice(start, start + step) for start in range(0, length(block), step)):
                cells = block[CELLS][part].astype(np.intp)
                rates = shrunken_logit(seen[1].take(cells), seen[0].take(cells), mean, priors)
                block[FEATURES][part, : len(priors)] = rates
                add(seen, cells, block[OUTCOME][part])
            yield without_labels(block)

    return rows.map(with_counts).redrawn(redraw)


def in_time_order(statistics: Statistics, rows: Rows, moments: np.ndarray, earlier: np.ndarray | None = None) -> Rows:
    """Rows whose rates and counts come from earlier periods alone. They lag a little, as they will in service."""
    edges = np.unique(np.quantile(moments, np.linspace(0, 1, _STEPS + 1)[1:-1], method="nearest"))
    periods = np.searchsorted(edges, moments)
    seen = np.zeros((2, len(statistics.cells.codes)), np.float32) if earlier is None else earlier.astype(np.float32)
    with tempfile.TemporaryFile() as file:
        mapped = np.memmap(file, np.float32, "w+", shape=(2, len(rows), max(len(statistics.keys), 1)))
        known = mapped[..., : len(statistics.keys)]
        for period in np.unique(periods):
            before = seen.copy()
            for start, shard in rows.numbered():
                members = np.flatnonzero(periods[start : start + length(shard)] == period)
                known[:, start + members] = before[:, shard[CELLS][members]]
                add(seen, shard[CELLS][members], shard[OUTCOME][members])

        def chunks() -> Iterator[Arrays]:
            for start, shard in rows.numbered():
                counts, sums = known[:, start : start + length(shard)]
                yield without_labels(shard) | {FEATURES: statistics.fill(shard[FEATURES], sums, counts)}

        return Rows.of(chunks())


def without_own_labels(statistics: Statistics, rows: Rows, held_out: Rows | None) -> tuple[Rows, Rows | None]:
    if held_out is not None and held_out.has_cells:
        known = totals_of(statistics, rows)
        held_out = held_out.map(lambda arrays: scored_by(statistics, known, arrays))
    return in_random_order(statistics, rows, statistics.cells.counts), held_out
