"""The visits of the log that the ranker practises on, and their candidates."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from keras_ctr.recommender import defaults, sparse
from keras_ctr.recommender.candidates import Candidates, Limits, Shortlist
from keras_ctr.recommender.knowledge import Knowledge
from keras_ctr.recommender.log import Log


class Examples(NamedTuple):
    """Some histories' candidates, and which of them the user had next."""

    shortlist: Shortlist
    labels: np.ndarray
    users: np.ndarray  # of each history
    relevant: np.ndarray  # how many items each history's user had next, among the candidates or not
    validates: bool

    def select(self, pairs: np.ndarray) -> Self:
        return self._replace(shortlist=self.shortlist.select(pairs), labels=self.labels[pairs])


def latest_visits(log: Log, rng: np.random.Generator) -> pd.DataFrame:
    """The latest events that have a history, by their `user` and their positions from `start` to `end`.

    Events of one user and time are one visit. Every user's last visit comes first, then the one before, and so on.
    """
    starts = np.unique(log.cuts)
    visits = pd.DataFrame({"user": log.users[starts], "start": starts, "end": np.append(starts[1:], len(log))})
    has_weight = np.add.reduceat(log.weights, starts) > 0
    visits = visits[has_weight & (starts > log.starts[visits["user"]])]
    visits = visits.assign(age=visits.groupby("user").cumcount(ascending=False), draw=rng.random(len(visits)))
    visits = visits[visits["age"] < defaults.MOST_TARGETS_A_USER].nsmallest(defaults.MOST_TARGETS, ["age", "draw"])
    validated = min(defaults.VALIDATION_SHARE * len(visits), defaults.MOST_VALIDATED)
    return visits.assign(validates=np.arange(len(visits)) < validated)


def examples(knowledge: Knowledge, count: int, include_seen: bool, rng: np.random.Generator) -> Iterator[Examples]:
    """The candidates of the latest visits. Of a history whose next item is not among them, none are kept.

    The users are dealt into folds. A fold's candidates come from the log without that fold's visits, so no score
    has counted the event that it is to predict, nor any later one of its user.
    """
    log = knowledge.log
    visits = latest_visits(log, rng)
    folds = math.ceil((visits["end"] - visits["start"]).sum() / len(log) / defaults.HELD_OUT_SHARE)
    fold_of = rng.permutation(log.shape[0]) % max(folds, 1)
    for _, fold in visits.groupby(fold_of[visits["user"]]):
        first_held_out = np.full(log.shape[0], len(log))
        np.minimum.at(first_held_out, fold["user"], fold["start"])
        earlier = log.select(np.arange(len(log)) < first_held_out[log.users])
        candidates = Candidates(earlier, knowledge.is_ordered, knowledge.content, with_new_items=False)
        step = max(defaults.PAIRS_AT_ONCE // count, 1)
        for _, part in fold.groupby("validates"):
            for start in range(0, len(part), step):
                yield _labelled(log, part.iloc[start : start + step], candidates, count, include_seen)


def _labelled(log: Log, visits: pd.DataFrame, candidates: Candidates, count: int, include_seen: bool) -> Examples:
    users, starts, ends = (visits[name].to_numpy() for name in ("user", "start", "end"))
    histories = log.slices(np.maximum(log.starts[users], starts - defaults.MOST_EVENTS_A_USER), starts)
    shortlist = candidates.shortlist(histories, count, Limits(candidates.has_events, include_seen))
    next_events = log.slices(starts, ends)
    had_next = sparse.Matrix(next_events.matrix(next_events.weights) > 0)
    width = log.shape[1]
    rows, items = had_next.nonzero()
    labels = np.isin(shortlist.rows * width + shortlist.items, rows.astype(np.int64) * width + items)
    found = Examples(shortlist, labels, users, np.diff(had_next.indptr), bool(visits["validates"].iloc[0]))
    return found.select(np.isin(shortlist.rows, shortlist.rows[labels]))
