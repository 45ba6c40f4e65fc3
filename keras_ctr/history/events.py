"""The rows that a history takes in."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.util import hash_array

from keras_ctr.history.time_axis import TimeAxis
from keras_ctr.history.track import LABELS, TOTAL
from keras_ctr.history.values import hashes_of, values_in
from keras_ctr.io.tables import Table
from keras_ctr.repeats import hashes

Parts = tuple[str, ...]  # the columns of a key


def times_and_values(table: Table, axis: TimeAxis, columns: list[str]) -> tuple[np.ndarray, pa.Table]:
    """The rows' ticks, and the values of these columns."""

    def read(chunk: pd.DataFrame) -> tuple[np.ndarray, pa.Table]:
        return axis.read(chunk[axis.column]), values_in(chunk, columns)

    times, values = zip(*table.map(read, list(dict.fromkeys([axis.column, *columns])), "Reading keys"), strict=True)
    return np.concatenate(times), pa.concat_tables(values)


@dataclasses.dataclass(frozen=True)
class LoggedRows:
    """Rows, or changes to rows that came before.

    Attributes:
        ids: Equal for a row that is sent again.
        times: In ticks.
        values: Of the keys' columns.
        amounts: `(rows, 3)`: what each adds to the sums of its values.
    """

    ids: np.ndarray
    times: np.ndarray
    values: pa.Table
    amounts: np.ndarray

    @classmethod
    def read(
        cls, table: Table, labels: np.ndarray | None, axis: TimeAxis, columns: list[str], others: list[str]
    ) -> Self:
        """`labels` is NaN where there is none yet. The `others` are the columns that only tell rows apart."""
        table.require([axis.column, *columns, *others])
        times, values = times_and_values(table, axis, columns)
        labels = np.full(len(times), np.nan) if labels is None else labels.astype(float)
        ids = hashes.of_numbers(times) + (hashes.of_rows(table, others) if others else 0)
        for name in columns:
            ids = hash_array(ids + hashes_of(values.select([name]), len(ids)))
        amounts = np.stack([np.ones(len(labels)), ~np.isnan(labels), np.nan_to_num(labels)], axis=1)
        return cls(ids, times, values, amounts)

    def numbered(self) -> Self:
        """With ids that tell equal rows apart, as the first, the second and so on."""
        earlier = pd.Series(self.ids).groupby(self.ids, sort=False).cumcount().to_numpy(np.uint64)
        return dataclasses.replace(self, ids=self.ids + earlier)

    def without_repeats(self) -> Self:
        """Of the rows with one id, the last that has a label, or else the last."""
        order = np.argsort(self.amounts[:, LABELS], kind="stable")
        return self.take(order[~pd.Index(self.ids[order]).duplicated(keep="last")])

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.ids[rows], self.times[rows], self.values.take(rows), self.amounts[rows])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """In the order of the ids, with each row's changes added up."""
        ids, times, amounts = (
            np.concatenate([getattr(p, name) for p in parts]) for name in ("ids", "times", "amounts")
        )
        order = np.argsort(ids)
        starts = np.flatnonzero(np.append(True, np.diff(ids[order]) > 0))
        values, first = pa.concat_tables(part.values for part in parts), order[starts]
        return cls(ids[first], times[first], values.take(first), np.add.reduceat(amounts[order], starts))

    def amounts_of(self, ids: np.ndarray) -> np.ndarray:
        """0 for ids that it lacks. Its own must be in order."""
        places = np.searchsorted(self.ids, ids).clip(max=len(self) - 1)
        return self.amounts[places] * (self.ids[places] == ids)[:, None]

    def beyond(self, known: np.ndarray) -> Self:
        """What these rows change, given their `known` amounts: a new row, its first label, or another label."""
        changes = self.amounts - known
        changes[:, [LABELS, TOTAL]] *= self.amounts[:, [LABELS]]  # a row without its label takes none back
        return dataclasses.replace(self, amounts=changes).take(np.flatnonzero(changes.any(axis=1)))
