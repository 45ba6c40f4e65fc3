"""What the encoder learns from a table's labels."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.fields.arrays import Arrays
from keras_ctr.fields.base import Field
from keras_ctr.fields.forms import Features
from keras_ctr.fields.infer import WHOLE_NUMBERS
from keras_ctr.fields.whole import judged
from keras_ctr.io.labels import as_numbers, labelled
from keras_ctr.io.tables import FrameTable, Table
from keras_ctr.statistics.features import Statistics
from keras_ctr.statistics.outcomes import Outcomes, Scale

# In encoded rows: the features, and for redrawing them each row's cells and its trials and clicks.
FEATURES, CELLS, OUTCOME = Features.prefix, "cells", "outcome"
_FOLDS = 5


@dataclasses.dataclass(frozen=True)
class Clicks:
    """Reads the label that statistics are kept of.

    Attributes:
        targets: From users' labels to numbers, with NaN for a missing one.
        label: Its name, if the table has several.
        by_weight: Whether a row's weight is its number of trials.
    """

    targets: Callable[[Any], np.ndarray]
    label: str | None = None
    by_weight: bool = False

    def __call__(self, table: Table, chunk: pd.DataFrame) -> np.ndarray:
        """`(rows, 2)`: the targets, and their weights, which are 0 where the label is missing."""
        targets, weights = self.targets(table.labels_in(chunk)), table.weights_in(chunk)
        return np.stack([np.nan_to_num(targets), ~np.isnan(targets) * (1 if weights is None else weights)], axis=1)


def with_clicks(table: Table, y: Any) -> tuple[Table, Clicks]:
    """For a plain encoder, which takes numbers, or any two classes, of which the second is the click."""
    if isinstance(table, FrameTable):
        if y is None:
            raise ValueError(f"Label statistics need a label `y` for each of the {len(table):,} rows.")
        table = labelled(table, y)
    if len(table.label_names) > 1:
        first = table.label_names[0]
        return table, Clicks(lambda labels: as_numbers(labels[first], f"Label {first!r}: ", gaps=True), first)
    classes = table.distinct_labels()
    if len(classes) < 2 or (len(classes) > 2 and classes.dtype.kind not in "iuf"):
        raise ValueError(f"Label statistics need numbers or labels of two classes, but found {classes[:10].tolist()}.")
    if classes.dtype.kind not in "iuf":
        return table, Clicks(lambda labels: (labels == max(classes)).astype(float))
    if set(classes) in ({0, 1}, {-1, 1}):
        return table, Clicks(lambda labels: (labels > 0).astype(float))
    return table, Clicks(as_numbers)


def _sample(table: Table, columns: list[str], clicks: Clicks) -> tuple[pd.DataFrame, Outcomes, Scale]:
    """The rows of a sample that count, their outcomes, and the scale of those."""
    sample = table.sample([*dict.fromkeys(columns), *table.targets])
    labels = clicks(table, sample).astype(float)
    counted = labels[:, 1] > 0
    scale = Scale(by_weight=True) if clicks.by_weight else Scale.of(labels[counted, 0])
    return sample[counted], scale.outcomes(labels[counted]), scale


def _columns(sources: list[Field]) -> list[str]:
    return list(dict.fromkeys(name for source in sources for name in source.inputs))


def judge_whole_numbers(inferred: Mapping[str, Field], table: Table, clicks: Clicks) -> dict[str, Field]:
    """Better kinds for those of the `inferred` fields that hold whole numbers."""
    names = [name for name, field in inferred.items() if field.reason == WHOLE_NUMBERS]
    if not names:
        return {}
    sample, outcomes, _ = _sample(table, names, clicks)
    return {name: judged(sample[name], outcomes, inferred[name]) for name in names}


def design(sources: list[Field], table: Table, clicks: Clicks) -> Statistics | None:
    """`None` if there is nothing to keep statistics of."""
    sample, outcomes, scale = _sample(table, _columns(sources), clicks)
    if not outcomes.vary:
        return None
    statistics = Statistics.design(sources, sample, outcomes, len(table))
    return statistics.replace(scale=scale, label=clicks.label) if statistics.width else None


def with_rows(statistics: Statistics, table: Table, clicks: Clicks) -> Statistics:
    """The statistics with the rows of `table` added to their cells."""
    cells = statistics.cells
    columns = _columns(statistics.sources) + table.targets
    for codes, labels in table.map(lambda chunk: (statistics.read(chunk)[0], clicks(table, chunk)), columns, "Rating"):
        counted = labels[:, 1] > 0
        cells = cells.with_rows(codes[counted], statistics.scale.outcomes(labels[counted]))
    return statistics.replace(cells=cells)


def add(totals: np.ndarray, cells: np.ndarray, outcome: np.ndarray) -> None:
    """Adds encoded rows to `totals`, which is `(2, cells)`: the trials and the clicks."""
    for total, amounts in zip(totals, outcome.T, strict=True):
        np.add.at(total, cells.ravel(), np.repeat(amounts, cells.shape[1]))
    totals[:, -1] = 0


def cross_fitted(statistics: Statistics, arrays: Arrays) -> Arrays:
    """The inputs of the rows that the statistics were fitted on, where no row's features know its label."""
    cells, outcome = arrays.pop(CELLS), arrays.pop(OUTCOME)
    others = np.maximum(statistics.cells.counts[cells] - outcome[:, :1], 0)
    features = statistics.fill(arrays[FEATURES], np.zeros(cells.shape), others)
    folds = np.random.default_rng(0).permutation(len(cells)) % _FOLDS
    for fold in (folds == number for number in range(_FOLDS)):
        counts, sums = totals = np.zeros((2, len(statistics.cells.codes)), np.float32)
        add(totals, cells[~fold], outcome[~fold])
        features[fold, : cells.shape[1]] = statistics.rates(sums[cells[fold]], counts[cells[fold]])
    return arrays | {FEATURES: features}
