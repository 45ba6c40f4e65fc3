"""One face for the raw data that users bring: a DataFrame, an array, or files."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from keras_ctr.fields.base import Field, columns_of
from keras_ctr.fields.tally import Tallies
from keras_ctr.io.frames import as_frame, with_plain_columns

MAX_COLUMNS = 10_000
SAMPLE_ROWS = 100_000

T = TypeVar("T")


def check_columns(names: Sized, source: str, most: int = MAX_COLUMNS) -> None:
    if len(names) > most:
        raise ValueError(f"{source} has {len(names):,} columns; the limit is {most:,}.")


def matching(name: str, columns: Sequence[str]) -> str:
    """The `name`, or else the only one of the `columns` that differs from it in letter case alone."""
    alike = [column for column in columns if column.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else name


def sample_positions(rows: int) -> np.ndarray:
    """The rows that kinds and quantiles are found from. They depend on nothing but the number of rows."""
    if rows <= SAMPLE_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, SAMPLE_ROWS, replace=False))


class Table:
    """Rows of raw values, read in chunks, with their labels and weights if they have any. Columns go by `str(name)`."""

    source = "The table"
    untyped = False  # whether all values are text, whatever they mean
    max_size: int | None = None  # of a vocabulary, unless its field says otherwise

    @property
    def columns(self) -> list[str]:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def map(self, function: Callable[[pd.DataFrame], T], columns: Sequence[str], task: str = "") -> Iterator[T]:
        """Applies `function` to each chunk of `columns`, in order. There is always at least one chunk."""
        raise NotImplementedError

    @property
    def targets(self) -> list[str]:
        """The columns that a chunk must hold for `labels_in` and `weights_in`."""
        return []

    @property
    def label_names(self) -> list[str]:
        """As far as they are known, which for several labels they always are."""
        return []

    @property
    def label_source(self) -> str:
        """Where the labels stand, as the start of a message."""
        return ""

    def distinct_labels(self) -> np.ndarray:
        """The different labels `as_classes`, or at least a hundred of them."""
        raise NotImplementedError

    def labels_in(self, chunk: pd.DataFrame) -> Any:
        """The labels of a chunk or a sample, as the user gave them. Several come as a dict, and may have gaps."""
        raise NotImplementedError

    def as_classes(self, labels: np.ndarray) -> np.ndarray:
        """Its labels as a classifier reads them, which in most formats is as they are written."""
        return labels

    def all_labels(self) -> Any:
        """`labels_in` of all rows, in memory."""
        chunks = list(self.map(self.labels_in, self.targets))
        if isinstance(chunks[0], dict):
            return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        return np.concatenate(chunks)

    def all_weights(self) -> np.ndarray | None:
        chunks = [weights for weights in self.map(self.weights_in, self.targets) if weights is not None]
        return np.concatenate(chunks) if chunks else None

    @functools.cached_property
    def accepted_by(self) -> list[object]:
        """The tasks that have checked its labels. For files, each check is a pass."""
        return []

    def require_one_label(self) -> None:
        if len(self.label_names) > 1:
            raise ValueError(
                f"Expected one column of labels, but found {self.label_names[:10]}. For several, use "
                "kc.MultiTaskEstimator or a model such as kc.models.MMoE."
            )

    def weights_in(self, chunk: pd.DataFrame) -> np.ndarray | None:
        raise NotImplementedError

    def select(self, marks: np.ndarray) -> Table:
        """The rows that `marks` is true for."""
        raise NotImplementedError

    def known_fields(self) -> dict[str, Field]:
        """The kinds that the format itself settles."""
        return {}

    def arranged(self, fields: Sequence[Field]) -> Table:
        """This table with the columns that `fields` read, if its format can be cut into columns in several ways."""
        return self

    def locate(self, row: int) -> str:
        """Where the row at this position stands, as the start of a message."""
        return ""

    def require(self, columns: Sequence[str]) -> None:
        found = collections.Counter(self.columns)
        if absent := [name for name in columns if not found[name]]:
            shown = ", ".join(map(repr, self.columns[:20])) + (", …" if len(self.columns) > 20 else "")
            hint = " Letter case counts." if absent[0].lower() in map(str.lower, self.columns) else ""
            raise ValueError(f"{self.source} has no column {', '.join(map(repr, absent[:20]))}. It has {shown}.{hint}")
        if twice := [name for name in columns if found[name] > 1]:
            raise ValueError(f"{self.source} has more than one column named {twice[0]!r}.")

    def column(self, name: Any) -> pd.Series:
        """One whole column, in memory."""
        return pd.concat(self.map(lambda chunk: chunk[str(name)], [str(name)]), ignore_index=True)

    def sample(self, columns: Sequence[str]) -> pd.DataFrame:
        """The rows at `sample_positions`, with those positions as the index."""
        positions, parts, start = sample_positions(len(self)), [], 0
        for chunk in self.map(lambda chunk: chunk, columns):
            first, last = np.searchsorted(positions, [start, start + len(chunk)])
            parts.append(chunk.iloc[positions[first:last] - start])
            start += len(chunk)
        return pd.concat(parts).set_axis(pd.Index(positions))

    def tally(self, fields: Sequence[Field]) -> Tallies:
        """Shows every row to the fields, in one pass."""
        tallies = Tallies(bounded=self.max_size is not None)

        def observe(chunk: pd.DataFrame) -> None:
            for field in fields:
                field.observe(chunk, tallies)

        list(self.map(observe, columns_of(fields), "Counting"))
        return tallies

    def fit(self, fields: Sequence[Field]) -> None:
        """Settles the rows of fields that are prepared and linked."""
        tallies = self.tally(fields)
        for field in fields:
            field.finish(tallies, len(self))


class FrameTable(Table):
    """A table in memory. Its labels and weights pair with the rows by position. `names` are the labels'."""

    def __init__(
        self, frame: pd.DataFrame, labels: Any = None, weights: np.ndarray | None = None, names: Sequence[str] = ()
    ) -> None:
        check_columns(frame.columns, self.source)
        self.frame = with_plain_columns(frame).set_axis([str(name) for name in frame.columns], axis=1)
        self.frame.index = pd.RangeIndex(len(frame))
        self.labels, self.weights, self._label_names = labels, weights, list(names)

    @property
    def label_names(self) -> list[str]:
        return self._label_names

    @property
    def label_source(self) -> str:
        return f"Column {self.label_names[0]!r}: " if self.label_names else ""

    @property
    def columns(self) -> list[str]:
        return list(self.frame.columns)

    def __len__(self) -> int:
        return len(self.frame)

    def map(self, function: Callable[[pd.DataFrame], T], columns: Sequence[str], task: str = "") -> Iterator[T]:
        self.require(columns)
        yield function(self.frame[list(columns)])

    def distinct_labels(self) -> np.ndarray:
        self.require_one_label()
        return pd.Series(pd.unique(self.labels)).infer_objects().to_numpy()

    def labels_in(self, chunk: pd.DataFrame) -> Any:
        return labels_at(self.labels, chunk.index)

    def weights_in(self, chunk: pd.DataFrame) -> np.ndarray | None:
        return None if self.weights is None else self.weights[chunk.index]

    def select(self, marks: np.ndarray) -> Table:
        weights = None if self.weights is None else self.weights[marks]
        return FrameTable(self.frame[marks], labels_at(self.labels, marks), weights, self.label_names)


def as_table(data: Any) -> Table:
    return data if isinstance(data, Table) else FrameTable(as_frame(data))


def labels_at(labels: Any, rows: Any) -> Any:
    """Of one label's array, of a dict of several, or of none."""
    if isinstance(labels, dict):
        return {name: values[rows] for name, values in labels.items()}
    return None if labels is None else labels[rows]
