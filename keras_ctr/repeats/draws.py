"""From a labelled table to rows that are independent draws."""

import dataclasses
import functools
import warnings
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from keras_ctr.exceptions import RepeatWarning
from keras_ctr.io.resampled import Resampled
from keras_ctr.io.tables import Table, labels_at
from keras_ctr.repeats import chance, copies, counts, hashes


@dataclasses.dataclass(frozen=True, eq=False)
class Draws:
    """A table, and what tells its rows apart.

    Attributes:
        columns: Those that a model reads. Rows that differ only in others are equal.
        targets: The labels as numbers.
        features: The hash of each row's `columns`.
        kind: That of the task. The weights of a `"rate"` are its trials.
    """

    table: Table
    columns: Sequence[str]
    targets: np.ndarray
    weights: np.ndarray | None
    features: np.ndarray
    kind: object

    @classmethod
    def of(cls, table: Table, columns: Sequence[str], targets: np.ndarray, kind: object) -> Self:
        return cls(table, columns, targets, table.all_weights(), hashes.of_rows(table, columns), kind)

    def select(self, marks: np.ndarray) -> Self:
        if marks.all():
            return self
        weights = None if self.weights is None else self.weights[marks]
        arrays = self.targets[marks], weights, self.features[marks]
        return type(self)(self.table.select(marks), self.columns, *arrays, self.kind)

    @functools.cached_property
    def labels(self) -> np.ndarray:
        """The hash of each row's labels, and of its trials."""
        if self.kind == "rate" and self.weights is not None:
            return hashes.of_numbers(np.column_stack([self.targets, self.weights]))
        return hashes.of_numbers(self.targets)

    @functools.cached_property
    def high(self) -> np.ndarray:
        return chance.are_high(self.targets)

    @functools.cached_property
    def is_counted(self) -> bool:
        """Whether the weights count how often each row came up."""
        if self.weights is None or self.kind == "rate":
            return False
        return counts.are_counts(self.features, self.labels, self.weights)

    @property
    def become_rates(self) -> bool:
        """Whether the labels are clicks, of which the `independent` rows hold rates."""
        return self.kind == "binary" and self.is_counted

    @functools.cached_property
    def originals(self) -> np.ndarray:
        """For each row, the position of the row that it is a copy of, or else its own."""
        return copies.originals(self.table, self.columns, self.features, self.labels, self.high)

    def independent(self, seed: int = 0) -> Table:
        """The table with one row for all its copies, and with several for a counted row."""
        if self.weights is not None and self.is_counted:
            total = self.weights.sum(dtype=float)
            warn(f"The sample weights look like counts, and the table is taken for {total:,.0f} counted rows.")
            if not self.become_rates:
                return counts.expanded(self.table, self.weights, seed)
            return counts.in_pieces(self.table, pd.factorize(self.features)[0], self.targets, self.weights, seed)
        is_original = self.originals == np.arange(len(self.table))
        if not is_original.all():
            warn(
                f"{np.count_nonzero(~is_original):,} of the {len(self.table):,} rows are copies of others: rows repeat "
                "with the same label more often than chance allows. Each is taken for one event, with the weight of "
                "all its copies. Drop them if they were logged by mistake. If they are events of their own, add a "
                "column that tells them apart."
            )
        if self.kind == "rate":  # those of a copy are no further ones
            return self.select(is_original)._in_pieces(seed)
        if is_original.all():
            return self.table
        rows, weights = np.flatnonzero(is_original), np.bincount(self.originals, self.weights)
        return Resampled(self.table, rows, labels_at(self.table.all_labels(), rows), weights[rows].astype(np.float32))

    def _in_pieces(self, seed: int) -> Table:
        if self.weights is None or not counts.are_whole(self.targets, self.weights):
            return self.table
        return counts.in_pieces(self.table, np.arange(len(self.table)), self.targets, self.weights, seed)

    def with_targets(self) -> Table:
        """The table with its labels as numbers, as those of pieces are."""
        return Resampled(self.table, np.arange(len(self.table)), self.targets, self.weights)


def warn(message: str) -> None:
    warnings.warn(message, RepeatWarning, stacklevel=3)
