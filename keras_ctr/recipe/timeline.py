"""How a log runs in time: the column that orders its rows, and how late their labels come."""

import contextlib
import dataclasses
import numbers
import re
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.exceptions import DataWarning
from keras_ctr.fields.base import Field
from keras_ctr.fields.infer_time import read_as_time
from keras_ctr.fields.timestamp import Timestamp, times_in
from keras_ctr.io.tables import Table
from keras_ctr.parsing.times import read_seconds

_NAMED_AS_TIME = r"(?i)(event.?)?(time(.?stamp)?|ts|date|day|week)"  # plain numbers have nothing else to show it
_IN_ORDER = 0.9  # rank correlation; three daily files, each in no order, reach it
_LOOKED_AT = 1000  # rows, spread evenly
_TAILS = (8, 16, 32, 64, 128)  # the last rows, as one in so many


@dataclasses.dataclass(frozen=True)
class Timeline:
    """A log's column of times.

    Attributes:
        kind: The column's field, if the user gave one.
        label_delay: As the user gave it.
        is_recognized: Whether the rows are in its order, so that a gap has the time of its neighbour.
    """

    column: str
    kind: Field | None = None
    label_delay: Any = None
    is_recognized: bool = False

    @property
    def delay(self) -> float:
        """In the unit of `times`."""
        delay = self.label_delay or 0
        with contextlib.suppress(ValueError, TypeError):
            size = pd.Timedelta(delay).total_seconds() if self._has_duration else float(delay)
            if size >= 0 and not (isinstance(delay, str) and delay.isdecimal()):  # pandas takes those for nanoseconds
                return size
        raise ValueError(f"`label_delay` must be a duration, such as '28D', or a number. Received: {delay!r}")

    @property
    def _has_duration(self) -> bool:
        is_number = isinstance(self.label_delay, numbers.Real) and not isinstance(self.label_delay, np.timedelta64)
        return bool(self.label_delay) and not is_number

    def times(self, table: Table) -> np.ndarray:
        """Seconds since 1970, or the column's own numbers."""
        column = table.column(self.column)
        times, are_seconds = times_in(column, getattr(self.kind, "format", None))
        if self.delay and are_seconds and not self._has_duration:
            raise ValueError(f"Column {self.column!r} holds dates, so give `label_delay` a unit, as in '28D'.")
        if self.delay and self._has_duration and not are_seconds:
            times = self._as_seconds(column)
        if self.is_recognized:
            times = pd.Series(times).ffill().bfill().to_numpy()
        if (missing := np.isnan(times)).any():
            raise ValueError(
                f"Column {self.column!r} has no time in row {missing.argmax()}, so it cannot split the rows."
            )
        return times

    def _as_seconds(self, column: pd.Series) -> np.ndarray:
        is_told = isinstance(self.kind, Timestamp) and (self.kind.format or self.kind.unit)
        notation: Any = self.kind if is_told else read_as_time(column, certain=True)
        if notation is None:
            raise ValueError(
                f"Column {self.column!r} holds plain numbers, so `label_delay` must be one, in their unit."
            )
        return read_seconds(column, notation.format, notation.unit)[0]

    def end_of(self, *parts: Table | None) -> float:
        return max(self.times(part).max() for part in parts if part)

    def is_complete(self, table: Table, end: float | None = None) -> np.ndarray:
        """Marks the rows whose labels no longer change when the log ends, by default with the last of them."""
        times = self.times(table)
        marks = times + self.delay <= (times.max() if end is None else end)
        if not marks.any():
            raise ValueError(
                f"None of these {len(table):,} rows has a complete label: by column {self.column!r}, all lie within "
                f"label_delay={self.label_delay!r} of the log's end. Give rows that reach further back."
            )
        return marks

    def complete(self, table: Table, validation: Table | None) -> tuple[Table, Table | None, Table | None]:
        """The complete rows of both, which are parts of one log; and the other rows of `table`."""
        if not self.delay:
            return table, validation, None
        end = self.end_of(table, validation)
        is_complete = self.is_complete(table, end)
        validation = validation and validation.select(self.is_complete(validation, end))
        return table.select(is_complete), validation, table.select(~is_complete)

    def warn_of_late_labels(self, table: Table, targets: np.ndarray) -> None:
        """Warns if labels other than 0 are under half as common in the last rows, and rarer than in any lull."""
        labels = pd.DataFrame(targets[np.argsort(self.times(table), kind="stable")])
        has_come = labels.ne(0).astype(np.float32).where(labels.notna())
        earlier, usual = has_come[: len(labels) * 3 // 4], has_come.mean()
        for rows in (len(labels) // parts + 1 for parts in _TAILS):
            last, lull = has_come[-rows:].mean(), earlier.rolling(rows, 1).mean()[rows:].min()
            has_collapsed = (last < usual / 2) & (last < lull - np.sqrt(lull / rows))
            if has_collapsed.any():
                label = has_collapsed.idxmax()
                warnings.warn(
                    f"The label rate falls from {usual[label]:.2%} to {last[label]:.2%} in the last {rows:,} "
                    f"rows by column {self.column!r}. If labels arrive late, the predictions will be too low. Pass a "
                    "`label_delay` within which nearly all of them have come.",
                    DataWarning,
                    stacklevel=5,
                )
                return


def timeline_of(
    table: Table,
    validation: Table | None,
    fields: Mapping[Any, Field] | None,
    split_by_time: Hashable,
    split_by_group: Hashable,
    label_delay: Any,
) -> Timeline | None:
    """By the column that is named or, if the choice is open, by the one that makes `table` a log."""
    kinds = {str(name): field for name, field in (fields or {}).items()}
    if split_by_time is not None and split_by_time is not False:
        return Timeline(str(split_by_time), kinds.get(str(split_by_time)), label_delay)
    if split_by_time is None and split_by_group is None and (column := _ordering_column(table, kinds)) is not None:
        timeline = Timeline(column, kinds.get(column), label_delay, is_recognized=True)
        if validation is None or _comes_later(validation, table, timeline):
            return timeline
    if label_delay:
        raise ValueError("`label_delay` needs rows that are split by time. Name their column as `split_by_time`.")
    return None


def _comes_later(validation: Table, table: Table, timeline: Timeline) -> bool:
    if timeline.column not in validation.columns or validation.column(timeline.column).isna().all():
        return False
    return bool(np.median(timeline.times(validation)) >= timeline.times(table).max())


def _ordering_column(table: Table, kinds: Mapping[str, Field]) -> str | None:
    """The column of times that the rows follow most closely, forwards or backwards."""
    columns = pd.Index(table.columns).drop_duplicates(keep=False).tolist()
    sample = table.sample(columns)
    sample = sample.iloc[:: max(len(sample) // _LOOKED_AT, 1)]
    orders = pd.Series({name: _order_of(sample[name], kinds.get(name)) for name in columns}, dtype=float)
    return orders.idxmax() if orders.max() >= _IN_ORDER else None


def _order_of(column: pd.Series, kind: Field | None) -> float:
    """The size of the rank correlation between the rows' times and their places; 0 for a column of anything else."""
    with contextlib.suppress(ValueError):  # the encoder says what is wrong with a column that it reads
        if isinstance(kind, Timestamp) or re.fullmatch(_NAMED_AS_TIME, str(column.name)) or read_as_time(column):
            times = pd.Series(times_in(column, getattr(kind, "format", None))[0])
            if times.nunique() > 1 and times.notna().mean() >= _IN_ORDER:
                return abs(times.corr(times.index.to_series(), method="spearman"))
    return 0.0
