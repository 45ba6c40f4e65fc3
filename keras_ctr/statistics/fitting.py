"""What the encoder learns from a table's labels."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.fields.base import Field, columns_of
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.tally import Tallies
from keras_ctr.fields.text import Text
from keras_ctr.io.labels import as_numbers, is_click, labelled
from keras_ctr.io.tables import FrameTable, Table
from keras_ctr.parsing.arrow_reader import ArrowReader
from keras_ctr.statistics import whole_numbers, word_pairs
from keras_ctr.statistics.cells import Cells
from keras_ctr.statistics.features import Statistics, part_values
from keras_ctr.statistics.outcomes import Outcomes
from keras_ctr.statistics.witnesses import Clicks, Witnesses


def with_clicks(table: Table, y: Any, sample_weight: Any = None) -> tuple[Table, Clicks]:
    """For a plain encoder, which takes numbers, or any two classes, of which the second is the click."""
    if isinstance(table, FrameTable):
        if y is None:
            raise ValueError(f"Label statistics need a label `y` for each of the {len(table):,} rows.")
        table = labelled(table, y, sample_weight)
    if len(table.label_names) > 1:
        first = table.label_names[0]
        return table, Clicks(lambda labels: as_numbers(labels[first], f"Label {first!r}: ", gaps=True), first)
    classes = table.distinct_labels()
    if len(classes) < 2 or (len(classes) > 2 and classes.dtype.kind not in "iuf"):
        raise ValueError(f"Label statistics need numbers or labels of two classes, but found {classes[:10].tolist()}.")
    if classes.dtype.kind not in "iuf":
        return table, Clicks(lambda labels: (labels == max(classes)).astype(float))
    if set(classes) in ({0, 1}, {-1, 1}):
        return table, Clicks(lambda labels: is_click(labels).astype(float))
    return table, Clicks(as_numbers)


def judge(inferred: Mapping[str, Field], witnesses: Witnesses, clicks: Clicks) -> dict[str, Field]:
    """Better kinds for those of the `inferred` fields that hold whole numbers or text."""
    numbers = [name for name, field in inferred.items() if isinstance(field, Categorical) and field.may_be_quantity]
    texts = [name for name, field in inferred.items() if isinstance(field, Text)]
    if not numbers and not texts:
        return {}
    sample, outcomes, _ = witnesses.sample([*numbers, *texts], clicks)
    judged = {name: whole_numbers.judged(sample[name], outcomes, inferred[name]) for name in numbers}
    return judged | {name: word_pairs.judged(sample[name], outcomes, inferred[name]) for name in texts}


def fit(fields: Sequence[Field], table: Table, clicks: Clicks, witnesses: Witnesses) -> Statistics | None:
    """The statistics of `table`, if there is anything to keep them of."""
    sources = [source for field in fields for source in field.sources()]
    if not sources:
        return None
    sample = table.sample(columns_of(sources))
    for source in sources:
        source.take_defaults(None, None)
        witnesses.prepare(source, sample)
        source.link({field.name: field for field in fields})
    table.fit(sources)

    sample, outcomes, scale = witnesses.sample(columns_of(sources), clicks)
    if not outcomes.vary:
        return None
    statistics = Statistics.design(sources, sample, outcomes, len(witnesses.rows))
    statistics = dataclasses.replace(statistics, scale=scale, label=clicks.label)
    return _with_rows(statistics, table, clicks, Cells.with_rows) if statistics.width else None


def grow(statistics: Statistics, table: Table, clicks: Clicks, memory: float) -> Statistics:
    """The statistics with further rows, and with none pending. Their sources grow in place.

    A cell is never younger than its values, so it is gone before a new value takes the id of one of them.
    """
    _grow_sources(statistics, table.tally(statistics.sources).aging(len(table), memory))
    statistics = dataclasses.replace(statistics, cells=statistics.cells.aged(len(table), memory))
    return _with_rows(statistics, table, clicks, Cells.with_rows)


def with_pending(statistics: Statistics, table: Table) -> Statistics:
    """The statistics with rows whose labels are still to come, which only counts can use. Sources grow in place."""
    _grow_sources(statistics, table.tally(statistics.sources))
    no_clicks = Clicks(lambda labels: np.zeros(len(pd.DataFrame(labels))))
    return _with_rows(statistics, table, no_clicks, Cells.with_pending)


def _grow_sources(statistics: Statistics, tallies: Tallies) -> None:
    for source in statistics.sources:
        source.grow(tallies)


def _with_rows(
    statistics: Statistics, table: Table, clicks: Clicks, add: Callable[[Cells, np.ndarray, Outcomes], Cells]
) -> Statistics:
    def read(chunk: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        reader = ArrowReader(chunk)
        return statistics.codes(reader, part_values(statistics.sources, reader)), clicks(table, chunk)

    cells = statistics.cells
    for codes, labels in table.map(read, columns_of(statistics.sources) + table.targets, "Rating"):
        counted = labels[:, 1] > 0
        cells = add(cells, codes[:, counted], statistics.scale.outcomes(labels[counted]))
    return dataclasses.replace(statistics, cells=cells)
