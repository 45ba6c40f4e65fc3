"""What the encoder learns from a table's labels."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

from keras_ctr.fields.base import Field
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.fitting import Chunks, columns_of, fit_fields, observe
from keras_ctr.parsing.arrow_reader import ArrowReader
from keras_ctr.statistics.features import Statistics
from keras_ctr.statistics.outcomes import Outcomes, Scale
from keras_ctr.statistics.whole_numbers import judged


class Labelled(Chunks, Protocol):
    """What the statistics need of an `io.tables.Table`."""

    @property
    def targets(self) -> list[str]: ...

    def labels_in(self, chunk: pd.DataFrame) -> Any: ...

    def weights_in(self, chunk: pd.DataFrame) -> np.ndarray | None: ...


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

    def __call__(self, table: Labelled, chunk: pd.DataFrame) -> np.ndarray:
        """`(rows, 2)`: the targets, and their weights, which are 0 where the label is missing."""
        targets, weights = self.targets(table.labels_in(chunk)), table.weights_in(chunk)
        return np.stack([np.nan_to_num(targets), ~np.isnan(targets) * (1 if weights is None else weights)], axis=1)


def judge_whole_numbers(inferred: Mapping[str, Field], table: Labelled, clicks: Clicks) -> dict[str, Field]:
    """Better kinds for those of the `inferred` fields that hold whole numbers."""
    names = [name for name, field in inferred.items() if isinstance(field, Categorical) and field.may_be_quantity]
    if not names:
        return {}
    sample, outcomes, _ = _sample(table, names, clicks)
    return {name: judged(sample[name], outcomes, inferred[name]) for name in names}


def fit(fields: Sequence[Field], table: Labelled, clicks: Clicks, evidence: Labelled) -> Statistics | None:
    """The statistics of `table`, if there is anything to keep them of. The labels of `evidence` choose the keys."""
    sources = [source for field in fields for source in field.sources()]
    if not sources:
        return None
    sample = table.sample(columns_of(sources))
    for source in sources:
        source.take_defaults(None, None)
        source.prepare(sample)
        source.link({field.name: field for field in fields})
    fit_fields(sources, table)

    sample, outcomes, scale = _sample(evidence, columns_of(sources), clicks)
    if not outcomes.vary:
        return None
    statistics = Statistics.design(sources, sample, outcomes, len(evidence)).replace(scale=scale, label=clicks.label)
    return _with_rows(statistics, table, clicks) if statistics.width else None


def grow(statistics: Statistics, table: Labelled, clicks: Clicks) -> Statistics:
    """The statistics with further rows. Their sources grow in place."""
    tallies = observe(statistics.sources, table)
    for source in statistics.sources:
        source.grow(tallies)
    return _with_rows(statistics, table, clicks)


def _sample(table: Labelled, columns: list[str], clicks: Clicks) -> tuple[pd.DataFrame, Outcomes, Scale]:
    """The rows of a sample that count, their outcomes, and the scale of those."""
    sample = table.sample([*columns, *table.targets])
    labels = clicks(table, sample).astype(float)
    counted = labels[:, 1] > 0
    scale = Scale(by_weight=True) if clicks.by_weight else Scale.of(labels[counted, 0])
    return sample[counted], scale.outcomes(labels[counted]), scale


def _with_rows(statistics: Statistics, table: Labelled, clicks: Clicks) -> Statistics:
    def read(chunk: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return statistics.codes(ArrowReader(chunk)), clicks(table, chunk)

    cells = statistics.cells
    for codes, labels in table.map(read, columns_of(statistics.sources) + table.targets, "Rating"):
        counted = labels[:, 1] > 0
        cells = cells.with_rows(codes[:, counted], statistics.scale.outcomes(labels[counted]))
    return statistics.replace(cells=cells)
