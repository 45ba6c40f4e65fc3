"""`kc.History`."""

import dataclasses
import threading
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from keras_ctr.exceptions import DataWarning, StaleHistoryWarning
from keras_ctr.fields.base import require_count
from keras_ctr.history import choice, columns, file
from keras_ctr.history.arguments import half_lives_of, keys_of, labelled_rows, numbers_of
from keras_ctr.history.events import times_and_values
from keras_ctr.history.leaks import warn_of_leaks
from keras_ctr.history.reading import Reading
from keras_ctr.history.state import Rules, State
from keras_ctr.history.time_axis import TimeAxis
from keras_ctr.io.frames import as_frame
from keras_ctr.io.tables import Table, as_table
from keras_ctr.io.widened import widened

_UPDATING = threading.Lock()  # scoring needs none


class History(TransformerMixin, BaseEstimator):
    """Adds to each row of a log what its user, its item or any other key has just done, from earlier rows alone.

    A key gets these columns, in which a row's weight halves with each half-life:

        user_log_gap        log(1 + seconds since the user's last row)
        user_log_count_1h   log(1 + rows)
        user_lift_1h        (sum of labels - mean label · labelled rows) / (labelled rows + 5)

    Args:
        time: The column of dates, Unix times or plain numbers. With plain numbers, durations are numbers too.
        keys: Columns, or tuples of columns. By default they are picked by what they are worth on the latest rows.
        delay: A row's label counts for rows that are more than this much later.
        lag: A row counts at all for rows that are more than this much later: how stale the history is in service.
        half_lives: By default an hour, a day and 30 days, unless they are picked with the keys.
        row_id: A column that tells a row when it is sent again. By default all columns together do.
        max_rows: So many of the latest rows are kept one by one. Older ones become sums, for as many values a key.

    Attributes:
        keys_: The keys in use.
        half_lives_: The half-lives in use.

    Example:
        >>> hours = pd.date_range("2025-01-01", periods=3, freq="h")
        >>> log = pd.DataFrame({"time": hours, "user": ["ann", "bob", "ann"]})
        >>> np.expm1(History("time", ["user"]).fit_transform(log)["user_log_count_1h"]).round(2).tolist()
        [0.0, 0.0, 0.25]
    """

    _reading: Reading
    _state: State

    def __init__(
        self,
        time: Hashable,
        keys: Iterable[Hashable | Sequence[Hashable]] | None = None,
        delay: Any = 0,
        lag: Any = 0,
        *,
        half_lives: Iterable[Any] | None = None,
        row_id: Hashable = None,
        max_rows: int = 2_000_000,
    ) -> None:
        self.time = time
        self.keys = keys
        self.delay = delay
        self.lag = lag
        self.half_lives = half_lives
        self.row_id = row_id
        self.max_rows = max_rows

    def fit(self, X: Any, y: Any = None) -> Self:
        """Starts anew with these rows, which may be in any order. A label that is NaN is not known yet.

        Args:
            X: A table, or what `kc.read` returns.
            y: Clicks, ratings or amounts, the name of their column, or `None`.
        """
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> pd.DataFrame:
        """`fit`, and `transform` of the same rows."""
        X = _in_memory(X)
        table, labels = labelled_rows(X, y)
        numbers, classes = numbers_of(labels, None)
        served = [name for name in table.columns if name != getattr(y, "name", None)]  # the labels may be made of it
        found = self.fit_table(table, numbers, served)
        self._reading = dataclasses.replace(self._reading, classes=classes)
        return _beside(X, found)

    def fit_table(
        self, table: Table, labels: np.ndarray | None, served: list[str], label_delay: Any = 0
    ) -> pd.DataFrame:
        """`fit_transform`, for labels that are numbers. It reads no more than the keys and the `served` columns."""
        time, keys = str(self.time), keys_of(self.keys)
        row_id = [] if self.row_id is None else [str(self.row_id)]
        table.require([time, *row_id, *(name for key in keys or () for name in key)])
        require_count("max_rows", self.max_rows)
        axis = TimeAxis.of(table.sample([time])[time])
        delay = max(axis.ticks("delay", self.delay), axis.ticks("label_delay", label_delay))
        half_lives = half_lives_of(self.half_lives, axis, to_pick_from=keys is None)
        rules = Rules(keys or [], half_lives, delay, axis.ticks("lag", self.lag), int(self.max_rows))
        others = [name for name in served if name != time]
        if keys is None:
            rules = choice.picked(table, labels, others, rules, axis, may_drop_half_lives=self.half_lives is None)
        reading = Reading(axis, table.columns, row_id or others, bool(row_id), has_labels=labels is not None)
        names = pd.Index([*table.columns, *reading.names(rules)])
        if twice := [name for name in names[names.duplicated()] if name in names[len(table.columns) :]]:
            raise ValueError(f"The history adds a column {twice[0]!r}, but the table or another key has that name.")

        events = reading.events(table, labels, rules)
        state = State(rules).with_events(reading.distinct(events))
        found = reading.columns(state, events.times, events.values)
        for key in rules.keys:
            warn_of_leaks(events, key, found[reading.names_of(key, rules)], time)
        self._reading, self._state = reading, state.within_limit()
        return found

    def transform(self, X: Any) -> pd.DataFrame:
        """`X` and the new columns, from all that was taken in, as of each row's time. It changes nothing."""
        X = _in_memory(X)
        return _beside(X, self._columns_for(as_table(X), self._fitted_state))

    def widened(self, table: Table) -> Table:
        """`transform`, for a table that may lie on disk."""
        return widened(table, self._columns_for(table, self._fitted_state))

    def _columns_for(self, table: Table, state: State) -> pd.DataFrame:
        axis = self._reading.axis
        times, values = times_and_values(table, axis, state.rules.columns)
        if times.min(initial=np.inf) < (earliest := state.horizon + state.rules.label_wait):
            raise ValueError(
                f"Column {axis.column!r} has the time {axis.time(times.min())}, but the history can only look back to "
                f"{axis.time(earliest)}. It keeps just the sums of rows that have decayed or are past `max_rows`."
            )
        if state.is_stale_at(times.max(initial=-np.inf)):
            warnings.warn(
                f"The history ends at {axis.time(state.end)}, long before the rows that it is asked about, so their "
                "keys look idle. Give it the rows in between, with `update` or an estimator's `observe`, or train with "
                "a `lag` as long as it is stale.",
                StaleHistoryWarning,
                stacklevel=4,
            )
        return self._reading.columns(state, times, values)

    def update(self, X: Any, y: Any = None) -> Self:
        """Takes in more rows, or labels of rows that it has. Each counts once, at its own time. At first, it is `fit`.

        A row's latest label replaces an earlier one. Other threads may call `transform` meanwhile.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        table, labels = labelled_rows(X, y)
        numbers, classes = numbers_of(labels, self._reading.classes)
        self.update_table(table, numbers)
        self._reading = dataclasses.replace(self._reading, classes=classes)
        return self

    def update_table(self, table: Table, labels: np.ndarray | None) -> Callable[[Table], Table]:
        """`update`, for labels that are numbers. Returns a `widened` that can look back to all of these rows."""
        reading = self._reading
        events = reading.distinct(reading.events(table, labels, self._state.rules))
        with _UPDATING:
            state = self._state.without_forgotten(min(events.times.min(initial=np.inf), self._state.end))
            is_too_old = events.times < state.horizon
            state = state.with_events(events.take(np.flatnonzero(~is_too_old)))
            if labels is not None:
                self._reading = dataclasses.replace(self._reading, has_labels=True)
            self._state = state.within_limit()
        if is_too_old.any():
            warnings.warn(
                f"The history leaves out {is_too_old.sum():,} rows from before {reading.axis.time(state.horizon)}. It "
                "keeps just the sums of such old rows, so it cannot tell whether it has counted them.",
                DataWarning,
                stacklevel=3,
            )
        return lambda rows: widened(rows, self._columns_for(rows, state))

    def tables(self, at: Any = None) -> dict[Hashable, pd.DataFrame]:
        """Each key's state, indexed by its values as text, for a key-value store. docs/logs.md has the arithmetic.

        Args:
            at: The time from which the tables will serve; they hold what a row of that time may know. By default it
                is just after the newest row.
        """
        state, axis = self._fitted_state, self._reading.axis
        now = np.nextafter(state.end, np.inf) if at is None else axis.read(pd.Series([at], name="at"))[0]
        keys = zip(self.keys_, state.rules.keys, strict=True)
        return {name: columns.table_of_key(state, axis, key, now) for name, key in keys}

    @property
    def keys_(self) -> list[Hashable]:
        return [key if len(key) > 1 else key[0] for key in self._fitted_state.rules.keys]

    @property
    def half_lives_(self) -> list[float | pd.Timedelta]:
        return [self._reading.axis.duration(ticks) for ticks in self._fitted_state.rules.half_lives]

    @property
    def columns_(self) -> list[str]:
        """The names of the new columns."""
        rules = self._fitted_state.rules
        return self._reading.names(rules)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        added = self.columns_
        return np.array([*(self._reading.given if input_features is None else input_features), *added], object)

    def to_bytes(self) -> bytes:
        """The fitted history, as the file that an estimator's folder has."""
        state, duration = self._fitted_state, self._reading.axis.duration
        given = {
            "time": str(self.time),
            "keys": None if self.keys is None else self.keys_,
            "delay": duration(state.rules.delay),
            "lag": duration(state.rules.lag),
            "half_lives": None if self.half_lives is None else self.half_lives_,
            "row_id": None if self.row_id is None else str(self.row_id),
            "max_rows": state.rules.max_rows,
        }
        return file.dumps(state, {"arguments": given, "reading": dataclasses.asdict(self._reading)})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        state, facts = file.loads(content)
        history = cls(**facts["arguments"])
        history._reading, history._state = Reading.from_data(facts["reading"]), state
        return history.set_params(keys=history.keys and history.keys_)

    def __copy__(self) -> Self:
        """A state never changes, so the copy can share it, and take in rows of its own."""
        twin = object.__new__(type(self))
        twin.__dict__ = dict(self.__dict__)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """The file is far smaller than the state, and has a format version."""
        return self.get_params() | ({"file": self.to_bytes()} if self.__sklearn_is_fitted__() else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "file" in state:
            fitted = self.from_bytes(state.pop("file"))
            self._reading, self._state = fitted._reading, fitted._state
        super().__setstate__(state)

    @property
    def _fitted_state(self) -> State:
        check_is_fitted(self)
        return self._state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")


def _in_memory(X: Any) -> Any:
    """A stream can be read only once."""
    return X if isinstance(X, Table) else as_frame(X)


def _beside(X: Table | pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    if isinstance(X, Table):
        X = pd.concat(X.map(lambda chunk: chunk, X.columns + X.targets), ignore_index=True)
    return pd.concat([X.drop(columns=found.columns, errors="ignore"), found.set_axis(X.index)], axis=1)
