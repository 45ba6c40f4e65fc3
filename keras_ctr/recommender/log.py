"""Events as arrays, user by user and oldest first."""

import dataclasses
import functools
from typing import Self

import numpy as np
import pandas as pd

from keras_ctr.recommender import sparse
from keras_ctr.recommender.ids import UNKNOWN


@dataclasses.dataclass(frozen=True)
class Log:
    """Events, with users and items as numbers. `shape` is how many there are of each.

    All that speaks of earlier and later events needs a log that is `sorted`.
    """

    users: np.ndarray
    items: np.ndarray
    times: np.ndarray
    weights: np.ndarray
    shape: tuple[int, int]

    def __len__(self) -> int:
        return len(self.users)

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """Each user's number of events."""
        return np.bincount(self.users, minlength=self.shape[0])

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """The position of each user's first event."""
        return np.cumsum(self.lengths) - self.lengths

    @functools.cached_property
    def ages(self) -> np.ndarray:
        """How many events of its user come after each event."""
        return (self.starts + self.lengths - 1)[self.users] - np.arange(len(self))

    @functools.cached_property
    def cuts(self) -> np.ndarray:
        """For each event, the position of the first one of the same user and time. Its history ends there."""
        is_first = np.ones(len(self), bool)
        is_first[1:] = (self.users[1:] != self.users[:-1]) | (self.times[1:] != self.times[:-1])
        return np.flatnonzero(is_first)[np.cumsum(is_first) - 1]

    def order(self) -> np.ndarray:
        """The positions that sort the events by user and time. Those of the same time keep their order."""
        return np.lexsort((self.times, self.users))

    def sorted(self) -> Self:
        return self.select(self.order())

    def first_times(self, codes: np.ndarray, count: int) -> np.ndarray:
        """When each of `count` users or items first comes, given each event's. It is inf for one that never does."""
        firsts = np.full(count, np.inf)
        np.minimum.at(firsts, codes, self.times)
        return firsts

    def select(self, events: np.ndarray) -> Self:
        return type(self)(self.users[events], self.items[events], self.times[events], self.weights[events], self.shape)

    def slices(self, starts: np.ndarray, ends: np.ndarray) -> Self:
        """A log in which each stretch of events is a user of its own."""
        rows, places = sparse.ranges(ends - starts)
        return dataclasses.replace(self.select(starts[rows] + places), users=rows, shape=(len(starts), self.shape[1]))

    def of_users(self, users: np.ndarray) -> Self:
        """The events of these users, who may be `UNKNOWN`, and who are numbered anew in this order."""
        starts = self.starts[users]
        return self.slices(starts, starts + self.lengths[users] * (users != UNKNOWN))

    def joined(self, later: Self) -> Self:
        """The events of both, in the shape of `later`."""
        users, items, times, weights = (np.concatenate(both) for both in zip(self.arrays, later.arrays, strict=True))
        return type(self)(users, items, times, weights, later.shape).sorted()

    def merged(self) -> Self:
        """With the repeats of an event, if they follow it, as one event that has all their weight."""
        is_first = np.ones(len(self), bool)
        is_first[1:] = (self.users[1:] != self.users[:-1]) | (self.items[1:] != self.items[:-1])
        return dataclasses.replace(self.select(is_first), weights=np.bincount(np.cumsum(is_first) - 1, self.weights))

    def latest(self, count: int) -> Self:
        """Each user's last so many events."""
        return self.select(self.ages < count)

    def matrix(self, values: np.ndarray) -> sparse.Matrix:
        """`(users, items)`, with the sum of the events' `values`."""
        return sparse.from_entries(values, self.users, self.items, self.shape)

    def profile(self, count: int, decay: float) -> sparse.Matrix:
        """`(users, items)`: the weights of each user's last `count` events, times `decay` for each step back."""
        latest = self.latest(count)
        return latest.matrix(latest.weights * decay**latest.ages)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.users, self.items, self.times, self.weights


def arbitrary_times(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Times that put unordered events in a random order, in which a user's repeats of an item come at once."""
    return pd.util.hash_array(users.astype(np.int64) << 32 | items).astype(float)
