"""A column as a few small histograms, by which two sets of rows can be compared.

Each histogram has the shape `(2, bins)` and counts rows. Its first line counts them as they are. Its second counts each
as if it had been left out of the vocabulary, which is how the training rows would look if they were new: an id that
was just frequent enough for a row of the table is then unseen (the idea of Good and Turing).
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from keras_ctr.parsing.vocabulary import MISSING, RESERVED

Histograms = dict[str, np.ndarray]  # by name; "missing" and "unseen" have two bins, and those values in the second

_GROUPS = 32  # of ids; up to so many values have a bin each
_FINE_BINS = 16


def of_counts(counts: np.ndarray, fitted_counts: np.ndarray) -> Histograms:
    """From how often some rows use each id, and how often training did."""
    ids = np.flatnonzero((counts > 0) & (np.arange(len(counts)) != MISSING))
    seen = np.where(ids >= RESERVED, fitted_counts[ids], 0)
    return {"missing": share(counts[MISSING], counts.sum())} | of_ids(ids, counts[ids], seen)


def of_ids(ids: np.ndarray, rows: np.ndarray, seen: np.ndarray, min_count: int = 1) -> Histograms:
    """Each id has so many `rows`. They are binned by turns, and by how often training has `seen` them."""
    lines: dict[str, list[np.ndarray]] = {"unseen": [], "values": [], "frequencies": []}
    for times in (seen, seen - 1):
        known = times >= min_count
        bands = np.minimum(np.log2(times[known]).astype(int), _GROUPS - 1)
        lines["unseen"].append(np.bincount(~known, rows, 2))
        lines["values"].append(np.bincount(ids[known] % _GROUPS, rows[known], _GROUPS))
        lines["frequencies"].append(np.bincount(bands, rows[known], _GROUPS))
    return {name: np.stack(both) for name, both in lines.items()}


def fine_edges(grid: np.ndarray) -> np.ndarray:
    return grid[:: math.ceil(len(grid) / _FINE_BINS)]


def binned(values: np.ndarray, edges: np.ndarray | tuple[float, ...], weights: np.ndarray | None = None) -> np.ndarray:
    return twice(np.bincount(np.searchsorted(edges, values), weights, len(edges) + 1))


def share(part: float, whole: float) -> np.ndarray:
    return twice([whole - part, part])


def twice(counts: ArrayLike) -> np.ndarray:
    return np.array([counts, counts], float)


def draw(counts: ArrayLike, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Places in `counts`, each as nearly in proportion as `rows` draws allow, in random order."""
    totals = np.cumsum(counts, dtype=float)
    return rng.permutation(np.searchsorted(totals, (np.arange(rows) + 0.5) / rows * totals[-1]))
