"""What the encoder learns from a table's labels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.fields.arrays import Arrays
from keras_ctr.fields.base import Field
from keras_ctr.fields.forms import Features
from keras_ctr.fields.infer import WHOLE_NUMBERS
from keras_ctr.fields.statistics import Statistics
from keras_ctr.fields.whole import judged
from keras_ctr.io.tables import FrameTable, Table

# Gives the labels of a chunk of a table as 0 and 1, with NaN for a row that does not count.
Clicks = Callable[[Table, pd.DataFrame], np.ndarray]

# In encoded rows: the features, and for redrawing them each row's cells and its `Clicks`.
FEATURES, CELLS, OUTCOME = Features.prefix, "cells", "outcome"
_FOLDS = 5


def clicks_by(targets: Callable[[np.ndarray], np.ndarray]) -> Clicks:
    """Statistics count rows and not weights, except that a weight of 0 leaves a row out."""

    def clicks(table: Table, chunk: pd.DataFrame) -> np.ndarray:
        labels, weights = targets(table.labels_in(chunk)).astype(np.float32), table.weights_in(chunk)
        return labels if weights is None else np.where(weights > 0, labels, np.float32("nan"))

    return clicks


def with_clicks(table: Table, y: Any) -> tuple[Table, Clicks]:
    """For a plain encoder, which takes any two classes. The second is the click."""
    if isinstance(table, FrameTable):
        labels = np.asarray([] if y is None else y).ravel()
        if len(labels) != len(table) or pd.isna(labels).any():
            raise ValueError(f"Label statistics need a label `y` for each of the {len(table):,} rows.")
        table = FrameTable(table.frame, labels)
    classes = table.distinct_labels()
    if len(classes) != 2:
        raise ValueError(f"Label statistics need labels of two classes, but found {classes[:10].tolist()}.")
    click = max(classes)
    return table, clicks_by(lambda labels: labels == click)


def _sample(table: Table, columns: list[str], clicks: Clicks) -> tuple[pd.DataFrame, np.ndarray]:
    sample = table.sample([*dict.fromkeys(columns), *table.targets])
    labels = clicks(table, sample).astype(float)
    return sample[~np.isnan(labels)], labels[~np.isnan(labels)]


def _columns(sources: list[Field]) -> list[str]:
    return list(dict.fromkeys(name for source in sources for name in source.inputs))


def judge_whole_numbers(inferred: Mapping[str, Field], table: Table, clicks: Clicks) -> dict[str, Field]:
    """Better kinds for those of the `inferred` fields that hold whole numbers."""
    names = [name for name, field in inferred.items() if field.reason == WHOLE_NUMBERS]
    if not names:
        return {}
    sample, labels = _sample(table, names, clicks)
    return {name: judged(sample[name], labels, inferred[name]) for name in names}


def design(sources: list[Field], table: Table, clicks: Clicks) -> Statistics | None:
    """`None` if there is nothing to keep statistics of."""
    sample, labels = _sample(table, _columns(sources), clicks)
    if not len(labels) or np.ptp(labels) == 0:
        return None
    statistics = Statistics.design(sources, sample, labels, len(table))
    return statistics if statistics.width else None


def with_rows(statistics: Statistics, table: Table, clicks: Clicks) -> Statistics:
    """The statistics with the rows of `table` added to their cells."""
    cells = statistics.cells
    columns = _columns(statistics.sources) + table.targets
    for codes, labels in table.map(lambda chunk: (statistics.read(chunk)[0], clicks(table, chunk)), columns, "Rating"):
        cells = cells.with_rows(codes[~np.isnan(labels)], labels[~np.isnan(labels)])
    return statistics.replace(cells=cells)


def totals(statistics: Statistics, arrays: Arrays) -> np.ndarray:
    """`(2, cells)`: the counts and the sums of labels that these encoded rows give."""
    counted = ~np.isnan(arrays[OUTCOME])
    cells, size = arrays[CELLS][counted], len(statistics.cells.codes)
    labels = np.repeat(arrays[OUTCOME][counted], cells.shape[1])
    found = np.stack([np.bincount(cells.ravel(), minlength=size), np.bincount(cells.ravel(), labels, size)])
    found[:, -1] = 0
    return found


def cross_fitted(statistics: Statistics, arrays: Arrays) -> Arrays:
    """The inputs of the rows that the statistics were fitted on, where no row's features know its label."""
    cells, own = arrays[CELLS], {key: arrays.pop(key) for key in (CELLS, OUTCOME)}
    others = np.maximum(statistics.cells.counts[cells] - 1, 0)
    features = statistics.fill(arrays[FEATURES], np.zeros(cells.shape), others)
    everything = totals(statistics, own)
    for fold in np.array_split(np.random.default_rng(0).permutation(len(cells)), _FOLDS):
        counts, sums = everything - totals(statistics, {key: array[fold] for key, array in own.items()})
        features[fold, : cells.shape[1]] = statistics.rates(sums[cells[fold]], counts[cells[fold]])
    return arrays | {FEATURES: features}
