"""A column as a few small histograms, by which two sets of rows can be compared.

Each histogram has the shape `(2, bins)` and counts rows. Its first line counts them as they are. Its second counts each
as if it had been left out of the vocabulary, which is how the training rows would look if they were new: an id that
was just frequent enough for a row of the table is then unseen (the idea of Good and Turing).
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.fields.base import MISSING, RESERVED, UNKNOWN, Field
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.hashed import Hashed
from keras_ctr.fields.lists import ListField
from keras_ctr.fields.numeric import Numeric
from keras_ctr.fields.text import Text
from keras_ctr.fields.timestamp import Timestamp
from keras_ctr.fields.vector import Vector
from keras_ctr.fields.vocabulary import VocabularyField
from keras_ctr.fields.whole import IdAndNumber
from keras_ctr.parsing import tokens as spelling
from keras_ctr.parsing.numbers import read_numbers
from keras_ctr.parsing.times import DAY

Histograms = dict[str, np.ndarray]

_GROUPS = 32  # of ids; up to so many values have a bin each
_FINE_BINS = 16
_COMPONENTS = 8  # of a vector
_COMPONENT_EDGES = (-2, -1, -0.5, 0, 0.5, 1, 2)  # in standard deviations, like the next
_LENGTH_EDGES = (0.25, 0.5, 0.8, 1, 1.25, 2, 4)


@functools.singledispatch
def of_column(field: Field, frame: pd.DataFrame) -> Histograms:
    """The histograms by name. "missing" and "unseen" have two bins, of which the second holds those values."""
    return _of_row_counts(field, field.count(frame))


@of_column.register
def _of_tokens(field: VocabularyField | ListField, frame: pd.DataFrame) -> Histograms:
    codes, tokens = field.factorize(frame)
    counts, is_blank = np.bincount(codes, minlength=len(tokens)), spelling.matches(tokens, "^$")
    missing = counts[is_blank].sum()
    return _of_vocabulary(field.vocabulary, tokens.filter(~is_blank), counts[~is_blank], missing, len(frame))


@of_column.register
def _of_words(field: Text, frame: pd.DataFrame) -> Histograms:
    codes, texts = spelling.factorize(frame[field.name])
    missing = spelling.matches(texts, "^$")[codes].sum()
    codes, words = field.factorize(frame)
    return _of_vocabulary(field, words, np.bincount(codes, minlength=len(words)), missing, len(frame))


@of_column.register
def _of_numbers(field: Numeric, frame: pd.DataFrame) -> Histograms:
    """A number outside the range of training counts as unseen."""
    counts = field.count(frame)
    numbers = read_numbers(frame[field.name], field.money)[0]
    finite = numbers[np.isfinite(numbers)]
    counts[UNKNOWN] += np.sum((finite < field.grid[0]) | (finite > field.grid[-1]))
    histograms = _of_knots(counts, len(frame))
    # Where most rows hold one number, such as 0, the knots say little about the others. The grid has each value once.
    return histograms | {"size, finely": _binned(finite, _fine_edges(field.grid))}


@of_column.register
def _of_times(field: Timestamp, frame: pd.DataFrame) -> Histograms:
    """Time moves on, so only a day before those of training is unseen, and days and weekdays are not compared."""
    clock = field.clock(frame[field.name])
    clock = clock[~np.isnan(clock)]
    earlier = 0 if field.grid is None else np.sum(clock // DAY < field.grid[0])
    histograms = {"missing": _share(len(frame) - len(clock), len(frame)), "unseen": _share(earlier, len(clock))}
    if len(clock) and np.ptp(clock) >= DAY - 3600:  # the rows of a few hours say nothing about the others
        histograms["hours"] = _binned(clock % DAY, np.arange(1, 8) * DAY / 8 - 0.5)
    return histograms


@of_column.register
def _of_vectors(field: Vector, frame: pd.DataFrame) -> Histograms:
    encoded = field.encode(frame)
    standard = encoded[~encoded[:, :RESERVED].any(axis=1), RESERVED:] * np.sqrt(len(field.means))
    return {
        "missing": _share(len(frame) - len(standard), len(frame)),
        "size": _binned(np.sqrt(np.mean(standard**2, axis=1)), _LENGTH_EDGES),
    } | {f"component {n}": _binned(values, _COMPONENT_EDGES) for n, values in enumerate(standard.T[:_COMPONENTS])}


def of_fitted_counts(field: Field, rows: int) -> Histograms:
    """What a field's own counts tell about the `rows` rows that it was fitted on, for a model with no profile."""
    if isinstance(field, Numeric):
        return _of_knots(field.counts, rows)
    if isinstance(field, Hashed):
        return _of_row_counts(field, field.counts)
    counts = counts_of_values(field)
    if not field.size or (isinstance(field, Categorical) and counts.sum() != rows):
        return {}  # a history and the field that it shares are counted together
    if not isinstance(field, VocabularyField) or isinstance(field, Text):
        return {"missing": _share(field.missing_share * rows, rows)}
    ids = np.flatnonzero(np.arange(field.size) != MISSING)
    return _of_ids(field, ids, counts[ids], counts[MISSING], rows)


def counts_of_values(field: Field) -> np.ndarray:
    """The field's counts, in which a value that also uses a row for its size counts only once."""
    counts = field.counts.copy()
    if isinstance(field, IdAndNumber):
        counts[RESERVED : field.first_token_id] = 0
    return counts


def _of_knots(counts: np.ndarray, rows: int) -> Histograms:
    return {
        "missing": _share(counts[MISSING], rows),
        "unseen": _share(counts[UNKNOWN], rows - counts[MISSING]),
        "size": _twice(counts[RESERVED:]),
    }


def _of_row_counts(field: Field, counts: np.ndarray) -> Histograms:
    ids = np.flatnonzero((counts > 0) & (np.arange(len(counts)) != MISSING))
    return _of_ids(field, ids, counts[ids], counts[MISSING], counts.sum())


def _of_vocabulary(field: VocabularyField, tokens: Any, counts: np.ndarray, missing: int, rows: int) -> Histograms:
    histograms = _of_ids(field, field.lookup(tokens), counts, missing, rows)
    edges = _fine_edges(field.grid) if isinstance(field, IdAndNumber) else field.edges
    if len(edges):
        numbers = spelling.to_numbers(tokens)
        sized = np.isfinite(numbers)
        histograms["size"] = _binned(numbers[sized], edges, (counts * _rows_each(counts, missing, rows))[sized])
    return histograms


def _of_ids(field: Field, ids: np.ndarray, counts: np.ndarray, missing: int, rows: int) -> Histograms:
    """Ids are binned in two ways: by turns, and by how often training saw them, in powers of two."""
    mass = counts * _rows_each(counts, missing, rows)
    seen = np.where(ids >= getattr(field, "first_token_id", RESERVED), field.counts[ids], 0)
    lines = []
    for times in (seen, seen - 1):
        known = times >= (getattr(field, "min_count", None) or 1)
        bands = np.minimum(np.log2(times[known]).astype(int), _GROUPS - 1)
        lines.append(
            {
                "unseen": np.bincount(~known, mass, 2),
                "values": np.bincount(ids[known] % _GROUPS, mass[known], _GROUPS),
                "frequencies": np.bincount(bands, mass[known], _GROUPS),
            }
        )
    return {"missing": _share(missing, rows)} | {name: np.stack([line[name] for line in lines]) for name in lines[0]}


def _rows_each(counts: np.ndarray, missing: int, rows: int) -> float:
    """The values of one list are no independent draws, so together they count as one row."""
    return (rows - missing) / max(counts.sum(), 1)


def _fine_edges(grid: np.ndarray) -> np.ndarray:
    return grid[:: math.ceil(len(grid) / _FINE_BINS)]


def _binned(values: np.ndarray, edges: Any, weights: np.ndarray | None = None) -> np.ndarray:
    return _twice(np.bincount(np.searchsorted(edges, values), weights, len(edges) + 1))


def _share(part: Any, whole: Any) -> np.ndarray:
    return _twice(np.array([whole - part, part]))


def _twice(counts: np.ndarray) -> np.ndarray:
    return np.stack([counts, counts]).astype(float)
