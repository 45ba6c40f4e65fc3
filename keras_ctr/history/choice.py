"""Picks keys and half-lives by how much their columns lower the error on a log's latest rows.

The judge is an additive model, fitted by least squares on the earlier rows. It starts with what label statistics know
of each column, which is its rate some time ago, so a key counts only for what is recent in it. It
compares rows within a period alone, or any frequent value would seem telling, as its count follows the calendar.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.preprocessing import scale

from keras_ctr.history.columns import columns_of
from keras_ctr.history.events import LoggedRows, Parts, times_and_values
from keras_ctr.history.state import ALL_ROWS, Rules, State
from keras_ctr.history.time_axis import TimeAxis
from keras_ctr.history.track import LABELS, TOTAL, Track
from keras_ctr.history.values import hashes_of
from keras_ctr.io.tables import Table
from keras_ctr.parsing.items import holds_lists
from keras_ctr.parsing.numbers import read_numbers
from keras_ctr.statistics.periods import periods_of

_MOST_KEYS = 5  # each costs the model several fields
_LATEST_ROWS, _JUDGED_ROWS, _FEWEST_LABELS = 500_000, 100_000, 100
_LEADERS, _PARTNERS = 3, 8  # a pair joins a column with a telling history to one that tells anything
_LEAST_GAIN = 2.0  # standard errors
_HELD_OUT = 0.25  # of the judged rows
_RIDGE = 100.0  # rows that say that a column has no effect; the columns of one key are much alike


def picked(
    table: Table, labels: np.ndarray | None, columns: list[str], rules: Rules, axis: TimeAxis, may_drop_half_lives: bool
) -> Rules:
    """The `rules` with the keys that earn their place, from among the `columns`.

    If none does, the luckiest would mislead a model that validates on the same rows. So the labels have no say then.
    """
    times = times_and_values(table, axis, [])[0]
    is_latest = times >= np.sort(times)[-_LATEST_ROWS:].min(initial=np.inf)
    table, labels = table.select(is_latest), None if labels is None else labels[is_latest]
    sample = table.sample(columns or [axis.column])
    candidates = [name for name in columns if _holds_ids(sample[name])]
    if not candidates:
        raise ValueError(f"{table.source} has no column of ids that recur, so a history has nothing to follow.")
    with_most_values = sorted(candidates, key=lambda name: -sample[name].nunique())  # as users and items have
    by_default = dataclasses.replace(rules, keys=[(name,) for name in with_most_values[:_LEADERS]])
    if labels is None or np.isfinite(labels).sum() < _FEWEST_LABELS:
        return by_default

    events = LoggedRows.read(table, labels, axis, candidates, [])
    events = events.take(np.lexsort([events.amounts[:, TOTAL], events.ids, events.times]))  # whatever their order was
    singles: list[Parts] = [(name,) for name in candidates]
    judge = _KeyJudge(events, dataclasses.replace(rules, keys=singles), axis)
    keys = _best_keys(judge, singles + _pairs(judge, singles))
    if not keys:
        return by_default
    half_lives = _best_half_lives(judge, keys) if may_drop_half_lives else rules.half_lives
    return dataclasses.replace(rules, keys=keys, half_lives=half_lives)


def _holds_ids(column: pd.Series) -> bool:
    """Single values that differ and recur, and are no times or fractions."""
    if column.dtype.kind in "Mm" or holds_lists(column):
        return False
    numbers = read_numbers(column)[0]
    return 1 < column.nunique() < 0.99 * column.count() and not (numbers[np.isfinite(numbers)] % 1).any()


def _pairs(judge: "_KeyJudge", singles: Sequence[Parts]) -> list[Parts]:
    """One column must not imply the other, as a user does an age."""
    leaders = sorted(singles, key=lambda key: judge.errors([key]).mean())[:_LEADERS]
    partners = sorted(singles, key=judge.error_alone)[:_PARTNERS]
    pairs: list[Parts] = []
    for first, second in itertools.product(leaders, dict.fromkeys(leaders + partners)):
        is_new = first != second and second + first not in pairs
        if is_new and judge.values(first + second) > 1.1 * max(judge.values(first), judge.values(second)):
            pairs.append(first + second)
    return pairs


def _best_keys(judge: "_KeyJudge", candidates: list[Parts]) -> list[Parts]:
    """Adds the best one while its gain is clear."""
    keys: list[Parts] = []
    while candidates and len(keys) < _MOST_KEYS:
        before = judge.errors(keys)
        gains = {key: before - judge.errors([*keys, key]) for key in candidates}
        clear = [key for key, gain in gains.items() if gain.mean() > _LEAST_GAIN * gain.std() / np.sqrt(len(gain))]
        if not clear:
            break
        keys.append(max(clear, key=lambda key: gains[key].mean()))
        candidates = [key for key in clear if key not in keys]
    return keys


def _best_half_lives(judge: "_KeyJudge", keys: list[Parts]) -> list[float]:
    """Drops each that adds nothing, except the longest, which sets how far back the history reaches."""
    lines = list(range(len(judge.rules.half_lives)))
    for line in lines[:-1]:
        fewer = [other for other in lines if other != line]
        if judge.errors(keys, fewer).mean() <= judge.errors(keys, lines).mean():
            lines = fewer
    return [judge.rules.half_lives[line] for line in lines]


class _KeyJudge:
    """The errors of additive models on the held-out rows. The `events` are in the order of time."""

    def __init__(self, events: LoggedRows, rules: Rules, axis: TimeAxis) -> None:
        self.events, self.rules, self.axis = events, rules, axis
        labelled = np.flatnonzero(events.amounts[:, LABELS])
        spread = np.linspace(0, len(labelled) - 1, min(len(labelled), _JUDGED_ROWS), dtype=int)
        self.rows = events.take(labelled[spread])
        self.periods = periods_of(self.rows.times)
        labels = self.rows.amounts[:, TOTAL]
        self.labels = self._within_periods(labels.clip(*np.quantile(labels, [0.001, 0.999])))[:, 0]
        self.cut = int(len(self.rows) * (1 - _HELD_OUT))
        self.all_rows = self._track(ALL_ROWS)
        self.columns = functools.cache(self._columns)
        self.values = functools.cache(lambda key: len(pd.unique(hashes_of(events.values.select(key), len(events)))))
        self.start = np.hstack([self.columns(key)[1] for key in rules.keys])

    def _track(self, key: Parts) -> Track:
        return self.rules.track(key, self.events.values, self.events.times, self.events.amounts[:, None])

    def _columns(self, key: Parts) -> tuple[np.ndarray, np.ndarray]:
        """The key's columns, `(rows, bends, columns)`; and its longest lift as it stood a while before each row."""
        tracks = {ALL_ROWS: self.all_rows, key: self._track(key)}
        state = State(dataclasses.replace(self.rules, keys=[key]), older=tracks)
        times, span = self.rows.times, np.ptp(self.rows.times)
        columns = columns_of(state, self.axis, self.rows.values, times, True)
        stale = columns_of(state, self.axis, self.rows.values, times - span * _HELD_OUT / 2, True)[:, -1]
        bent = _bent(scale(self._within_periods(columns).astype(float)))
        return np.stack(list(map(self._within_periods, bent)), axis=1), self._within_periods(scale(stale))

    def _within_periods(self, values: np.ndarray) -> np.ndarray:
        """Each column less its mean in the row's period."""
        frame = pd.DataFrame(values)
        return (frame - frame.groupby(self.periods).transform("mean")).to_numpy(np.float32)

    def errors(self, keys: Sequence[Parts], lines: Sequence[int] | None = None) -> np.ndarray:
        """Squared, for each held-out row, with these keys and the half-lives at these positions."""
        count = len(self.rules.half_lives)
        lines = range(count) if lines is None else lines
        places = [0, *(1 + line for line in lines), *(1 + count + line for line in lines)]
        return self._errors([self.start, *(self.columns(key)[0][..., places] for key in keys)])

    def error_alone(self, key: Parts) -> float:
        return self._errors([self.columns(key)[0]]).mean()

    def _errors(self, blocks: list[np.ndarray]) -> np.ndarray:
        features = np.hstack([block.reshape(len(block), -1) for block in blocks])
        earlier, later = features[: self.cut], features[self.cut :]
        curvature = (earlier.T @ earlier).astype(float) + _RIDGE * np.eye(features.shape[1])
        weights = np.linalg.solve(curvature, earlier.T @ self.labels[: self.cut])
        predictions, labels = (later @ weights.astype(np.float32)).astype(float), self.labels[self.cut :]
        slope = max(predictions @ labels, 0) / (predictions @ predictions + 1e-100)  # as a model is calibrated anew
        return (slope * predictions - labels) ** 2


def _bent(columns: np.ndarray) -> list[np.ndarray]:
    """Each standardized column, and its high and its low part. Together they draw any line with those two bends."""
    return [columns, np.maximum(columns - 0.5, 0), np.minimum(columns + 0.5, 0)]
