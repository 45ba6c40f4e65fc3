"""The keys, half-lives and labels of a `History`, as users give them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.history.events import Parts
from keras_ctr.history.time_axis import TimeAxis
from keras_ctr.io.labels import as_numbers, labelled, refuse_labels, show
from keras_ctr.io.tables import Table, as_table

# A sitting, a day and a habit. Plain numbers may be days or seconds, so theirs reach further in the same steps.
_HALF_LIVES, _PLAIN_HALF_LIVES = ("1h", "1D", "30D"), (1, 30, 1000, 30_000, 1_000_000)
_SHORTER = ("2min",)  # for a choice


def keys_of(keys: Any) -> list[Parts] | None:
    if keys is None:
        return None
    found = [tuple(map(str, _listed(key))) for key in _listed(keys)]
    if not found or not all(key and len(set(key)) == len(key) for key in found):
        raise ValueError(f"`keys` must list columns, or tuples of different columns. Received: keys={keys!r}")
    return list(dict.fromkeys(found))


def half_lives_of(half_lives: Any, axis: TimeAxis, to_pick_from: bool) -> list[float]:
    """In ticks, the shortest first."""
    if half_lives is None:
        half_lives = _PLAIN_HALF_LIVES if axis.is_plain else (*(_SHORTER if to_pick_from else ()), *_HALF_LIVES)
    ticks = sorted({axis.ticks("half_lives", half_life) for half_life in _listed(half_lives)})
    if not ticks or not ticks[0]:
        raise ValueError(f"`half_lives` must list durations above 0. Received: half_lives={half_lives!r}")
    return ticks


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def labelled_rows(X: Any, y: Any) -> tuple[Table, np.ndarray | None]:
    """The rows without their labels' columns, and the labels, if there are any. Of several, they are the first."""
    table = as_table(X)
    if y is None and not table.label_names:
        return table, None
    table = labelled(table, y, gaps=True)
    return table, _first(table.all_labels())


def _first(labels: Any) -> np.ndarray:
    return next(iter(labels.values())) if isinstance(labels, dict) else labels


def numbers_of(labels: np.ndarray | None, classes: list[str] | None) -> tuple[np.ndarray | None, list[str] | None]:
    """The labels as numbers, with NaN for a gap; and, if they are words, the two that stand for 0 and 1."""
    if labels is None:
        return None, classes
    present = pd.Series(labels).dropna()
    if (
        classes is None
        and pd.api.types.infer_dtype(present) == "string"
        and pd.to_numeric(present, "coerce").isna().all()
    ):
        classes = sorted(present.unique())
        if len(classes) != 2:
            raise ValueError(f"A history's labels must be numbers, or two classes, but are {show(present)}.")
    if classes is None:
        return as_numbers(labels, gaps=True), None
    numbers = pd.Series(labels).map({classes[0]: 0.0, classes[1]: 1.0}).to_numpy(float)
    refuse_labels(labels, np.isnan(numbers) & ~pd.isna(labels), f"The labels were {show(classes)} so far")
    return numbers, classes
