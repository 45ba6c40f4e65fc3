"""The rows and the label by which an encoder chooses how to read a table."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.fields.base import Field, columns_of
from keras_ctr.io.tables import Table
from keras_ctr.statistics.outcomes import Outcomes, Scale
from keras_ctr.statistics.periods import is_recent, periods_of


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


@dataclasses.dataclass(frozen=True)
class Witnesses:
    """The rows of a table whose labels decide kinds and keys.

    Attributes:
        table: That the encoder is fitted on.
        times: Of its rows, if it is a log. Then only what lasts counts.
        is_held_out: Marks the rows whose labels have no say.
    """

    table: Table
    times: np.ndarray | None = None
    is_held_out: np.ndarray | None = None

    @functools.cached_property
    def rows(self) -> Table:
        return self.table if self.is_held_out is None else self.table.select(~self.is_held_out)

    def sample(self, columns: list[str], clicks: Clicks) -> tuple[pd.DataFrame, Outcomes, Scale]:
        """The rows of a sample that count, their outcomes, and the scale of those."""
        sample = self.rows.sample([*columns, *self.rows.targets])
        labels = clicks(self.rows, sample).astype(float)
        sample, labels = sample[labels[:, 1] > 0], labels[labels[:, 1] > 0]
        scale = Scale(by_weight=True) if clicks.by_weight else Scale.of(labels[:, 0])
        return sample, scale.outcomes(labels)._replace(periods=self._periods_of(sample)), scale

    def _periods_of(self, sample: pd.DataFrame) -> np.ndarray | None:
        if self.times is None:
            return None
        times = (self.times if self.is_held_out is None else self.times[~self.is_held_out])[sample.index]
        return periods_of(times) if len(np.unique(times)) > 1 else None

    def prepare(self, field: Field, sample: pd.DataFrame) -> None:
        """Prepares a field on a sample of the whole table. In a log, its range ends where the recent rows begin.

        Times and serial numbers keep growing, so all rows to come will lie at the end of their range. That end is
        then trained and validated on many rows, and not on the last few alone.
        """
        field.prepare(sample)
        if self.times is None:
            return
        sizes = field.sizes(sample)
        earlier = pd.Series(sizes)[~is_recent(self.times[sample.index])]
        if earlier.nunique() > 1:  # or else the recent rows hold all that there is to learn
            ends, beyond = [earlier.idxmin(), earlier.idxmax()], [sizes < earlier.min(), sizes > earlier.max()]
            field.prepare(sample[columns_of([field])].iloc[np.select(beyond, ends, np.arange(len(sample)))])
