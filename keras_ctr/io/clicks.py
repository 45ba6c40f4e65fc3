"""The label of a plain encoder's statistics. A model's task says it by itself."""

from __future__ import annotations

from typing import Any

from keras_ctr.io.labels import as_numbers, labelled
from keras_ctr.io.tables import FrameTable, Table
from keras_ctr.statistics.fitting import Clicks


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
