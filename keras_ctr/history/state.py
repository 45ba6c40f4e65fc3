"""All that a history has taken in. A state never changes: an update makes another, so threads can go on scoring.

Decayed sums add up. So new rows, late rows and late labels are simply a further run beside the earlier ones, and runs
of similar sizes are joined, which keeps them few.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from keras_ctr.history.events import LoggedRows, Parts
from keras_ctr.history.track import LABELS, ROWS, TOTAL, Sums, Track
from keras_ctr.history.values import hashes_of

ALL_ROWS: Parts = ()  # the key of the mean label
NOTHING = 1e-6  # of a row
_HALF_LIVES_TO_NOTHING = 20
_LOOKED_AT = 10_000  # moments
_RUN_RATIO = 4  # by which each run is larger than the next


@dataclasses.dataclass(frozen=True)
class Rules:
    """The arguments of a `History`, with durations in ticks."""

    keys: Sequence[Parts]
    half_lives: Sequence[float]
    delay: float
    lag: float
    max_rows: int

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for key in self.keys for name in key))

    @property
    def label_wait(self) -> float:
        """A label cannot count before its row does."""
        return max(self.delay, self.lag)

    @property
    def memory(self) -> float:
        """After so long, a row has decayed to nothing."""
        return _HALF_LIVES_TO_NOTHING * max(self.half_lives)

    def track(self, key: Parts, values: pa.Table, times: np.ndarray, amounts: np.ndarray) -> Track:
        return Track.of(values.select(key), times, amounts, np.array(self.half_lives if key else [np.inf], float))


class Run(NamedTuple):
    """Some rows, in the order of their ids, and each key's sums of them."""

    events: LoggedRows
    tracks: Mapping[Parts, Track]

    @classmethod
    def of(cls, parts: Sequence[LoggedRows], rules: Rules) -> Self:
        events = LoggedRows.joined(parts)
        rows = events.values, events.times, events.amounts[:, None]
        return cls(events, {key: rules.track(key, *rows) for key in [ALL_ROWS, *rules.keys]})

    @property
    def moments(self) -> np.ndarray:
        return self.tracks[ALL_ROWS].moments

    def rows_before(self, time: float) -> float:
        track = self.tracks[ALL_ROWS]
        return track.before(track.hashes, np.array([time])).sums[0, 0, ROWS]


@dataclasses.dataclass(frozen=True)
class State:
    """The rows from the `horizon` on are kept one by one, in `runs`. Of those before, each value has only its sums."""

    rules: Rules
    runs: Sequence[Run] = ()
    older: Mapping[Parts, Track] = dataclasses.field(default_factory=dict)
    horizon: float = -np.inf

    @functools.cached_property
    def end(self) -> float:
        """The time of the newest row."""
        return max((run.moments[-1] for run in self.runs), default=-np.inf)

    @functools.cached_property
    def _lull(self) -> float:
        """A wait for the next row that the log itself has often enough, such as a night."""
        moments = np.unique(np.concatenate([[], *(run.moments[-_LOOKED_AT:] for run in self.runs)]))
        return np.quantile(np.diff(moments), 0.99) if len(moments) > 1 else 0.0

    def is_stale_at(self, time: float) -> bool:
        """Whether the rows that it lacks by then reach back further than the lag, a half-life and any usual lull."""
        lacking = time - self.rules.lag - self.end
        return (
            bool(self.runs) and lacking > max(self.rules.lag, min(self.rules.half_lives)) and lacking > 2 * self._lull
        )

    def tracks(self, key: Parts) -> list[Track]:
        return [tracks[key] for tracks in (self.older, *(run.tracks for run in self.runs)) if key in tracks]

    def sums(self, key: Parts, hashes: np.ndarray, times: np.ndarray) -> Sums:
        """What rows of these values and times may know: the rows as of `lag` ago, and the labels of their wait ago."""
        rules = self.rules
        last, sums = np.full(len(times), -np.inf), np.zeros((len(times), len(rules.half_lives) if key else 1, 3))
        for track in self.tracks(key):
            rows = track.before(hashes, times - rules.lag)
            labels = rows if rules.label_wait == rules.lag else track.before(hashes, times - rules.label_wait)
            last = np.maximum(last, rows.last)
            sums[..., ROWS] += rows.sums[..., ROWS]
            sums[..., LABELS:] += labels.sums[..., LABELS:]
        return Sums(last, np.where(sums[..., [ROWS, LABELS, LABELS]] < NOTHING, 0, sums))

    def mean(self, times: np.ndarray) -> np.ndarray:
        """Of all labels that rows of these times may know, or 0."""
        sums = self.sums(ALL_ROWS, hashes_of(pa.table({}), len(times)), times).sums[:, 0]
        return sums[:, TOTAL] / np.maximum(sums[:, LABELS], 1)

    def with_events(self, events: LoggedRows) -> Self:
        """None may lie before the horizon, and no two may have one id."""
        events = events.beyond(sum((run.events.amounts_of(events.ids) for run in self.runs), np.zeros(3)))
        if not len(events):
            return self
        runs, parts = list(self.runs), [events]
        while runs and len(runs[-1].events) < _RUN_RATIO * sum(map(len, parts)):
            parts.append(runs.pop().events)
        return dataclasses.replace(self, runs=[*runs, Run.of(parts, self.rules)])

    def without_forgotten(self, now: float) -> Self:
        """Gives up the rows that have decayed to nothing, once some are twice that old."""
        reach = self.rules.memory + self.rules.label_wait
        is_due = any(run.moments[0] < now - 2 * reach for run in self.runs)
        return self._summed_before(now - reach) if is_due else self

    def within_limit(self) -> Self:
        """Of the rows whose labels count by now, it keeps `max_rows`, or three quarters of that to make room."""
        settled = self.end - self.rules.label_wait
        if sum(run.rows_before(settled) for run in self.runs) <= self.rules.max_rows:
            return self
        times = np.concatenate([run.events.times[run.events.amounts[:, ROWS] > 0] for run in self.runs])
        times = np.sort(times[times < settled])
        last_summed = times[-1 - self.rules.max_rows * 3 // 4]
        return self._summed_before(np.nextafter(last_summed, np.inf))

    def _summed_before(self, horizon: float) -> Self:
        kept = [run.events.take(np.flatnonzero(run.events.times >= horizon)) for run in self.runs]
        older = {key: track for key in [ALL_ROWS, *self.rules.keys] if (track := self._summed(key, horizon))}
        return type(self)(self.rules, [Run.of(kept, self.rules)], older, horizon)

    def _summed(self, key: Parts, horizon: float) -> Track | None:
        """One entry for each value that is not forgotten, and for at most the `max_rows` latest."""
        parts = list(zip(*(track.latest(horizon) for track in self.tracks(key)), strict=True))
        joined = self.rules.track(key, pa.concat_tables(parts[0]), *map(np.concatenate, parts[1:]))
        values, times, sums = joined.latest()
        kept = np.argsort(-times, kind="stable")[: self.rules.max_rows]
        kept = kept[times[kept] >= horizon - self.rules.memory] if key else kept
        return self.rules.track(key, values.take(kept), times[kept], sums[kept]) if len(kept) else None
