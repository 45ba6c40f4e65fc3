"""Decayed sums for each value of one key, as of any time."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy.linalg.lapack import dtbtrs

from keras_ctr.history.values import NO_VALUE, hashes_of

ROWS, LABELS, TOTAL = range(3)  # what is summed: the rows, those of them with a label, and the labels


class Sums(NamedTuple):
    """For each of some rows, the time of its value's last row, and the decayed sums, `(rows, half-lives, 3)`."""

    last: np.ndarray
    sums: np.ndarray


@dataclasses.dataclass(frozen=True)
class Track:
    """An entry for each value and each time at which it occurred, in that order, with the sums up to then.

    Attributes:
        values: The tokens of each different value.
        hashes: Theirs, which rise.
        moments: The different times, which rise.
        places: Of the entries: the value's position times the number of moments, plus the moment's position.
        sums: `(entries, half-lives, 3)`.
    """

    values: pa.Table
    hashes: np.ndarray
    moments: np.ndarray
    places: np.ndarray
    sums: np.ndarray
    half_lives: np.ndarray

    @classmethod
    def of(cls, values: pa.Table, times: np.ndarray, amounts: np.ndarray, half_lives: np.ndarray) -> Self:
        """From one row or more, in any order. `amounts` is `(rows, 1, 3)`, or has a line for each half-life."""
        hashes, value = np.unique(hashes_of(values, len(times)), return_inverse=True)
        examples = np.empty(len(hashes), int)
        examples[value] = np.arange(len(value))
        moments, moment = np.unique(times, return_inverse=True)
        places = value * len(moments) + moment
        order = np.argsort(places)
        starts = np.flatnonzero(np.diff(places[order], prepend=-1))
        places, amounts = places[order[starts]], np.add.reduceat(amounts[order], starts)

        value, moment = np.divmod(places, len(moments))
        goes_on, waits = np.diff(value) == 0, np.abs(np.diff(moments[moment]))
        sums = np.array(np.broadcast_to(amounts, (len(places), len(half_lives), 3)), order="C")
        for line, half_life in enumerate(half_lives):
            sums[:, line] = _running_sums(sums[:, line], np.where(goes_on, np.exp2(-waits / half_life), 0))
        return cls(values.take(examples), hashes, moments, places, sums, half_lives)

    def before(self, hashes: np.ndarray, times: np.ndarray) -> Sums:
        """For each of these values, from its entries strictly before that time. It is quickest if the hashes rise."""
        value = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        start = value * len(self.moments)
        entry = np.searchsorted(self.places, start + _places_among(self.moments, times)) - 1
        moment = self.places[entry] - start
        is_found = (self.hashes[value] == hashes) & (hashes != NO_VALUE) & (entry >= 0) & (moment >= 0)
        last = self.moments[np.where(is_found, moment, 0)]
        decay = np.exp2(-np.abs(times - last)[:, None] / self.half_lives) * is_found[:, None]
        return Sums(np.where(is_found, last, -np.inf), self.sums[entry] * decay[..., None])

    def latest(self, before: float = np.inf) -> tuple[pa.Table, np.ndarray, np.ndarray]:
        """The values that have an entry before that time, and the time and the sums of the last such entry."""
        start = np.arange(len(self.hashes)) * len(self.moments)
        first, end = np.searchsorted(self.places, [start, start + np.searchsorted(self.moments, before)])
        found = np.flatnonzero(first < end)
        entry = end[found] - 1
        return self.values.take(found), self.moments[self.places[entry] - start[found]], self.sums[entry]


def _places_among(moments: np.ndarray, times: np.ndarray) -> np.ndarray:
    """A search in order stays within the processor's cache, which makes up for the sorting several times."""
    order, places = np.argsort(times), np.empty(len(times), int)
    places[order] = np.searchsorted(moments, times[order])
    return places


def _running_sums(amounts: np.ndarray, decays: np.ndarray) -> np.ndarray:
    """`s[i] = amounts[i] + decays[i - 1] · s[i - 1]`, which is a system of equations with two diagonals."""
    diagonals = np.stack([np.ones(len(amounts)), np.append(-decays, 0)], axis=1).T
    return dtbtrs(diagonals, amounts, uplo="L")[0]
