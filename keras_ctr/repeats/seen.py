"""What a model remembers of the rows that it has taken in: a few bytes of each one's hash, and no value."""

import dataclasses
from base64 import b64decode, b64encode
from typing import Self

import numpy as np
import pandas as pd
import scipy.ndimage
from pandas.util import hash_array

from keras_ctr.repeats import chance
from keras_ctr.repeats.draws import Draws

MOST_ROWS = 1_000_000  # the latest; they take 5 MB
_ROW = np.dtype([("features", "<u4"), ("label", "u1")])
_RUN, _SHORTEST_RUN = 64, 20  # rows that must come again in their order; the second is for a table of fewer


@dataclasses.dataclass(frozen=True, eq=False)
class Seen:
    """Never changed in place. The rows are in the order in which they came."""

    rows: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, _ROW))

    def with_rows(self, draws: Draws) -> Self:
        return type(self)(np.concatenate([self.rows, _shortened(draws)])[-MOST_ROWS:].copy())

    def among(self, draws: Draws) -> np.ndarray:
        """Marks the rows that have been taken in before. Rows that are only equal to such rows by chance are new."""
        if not len(self.rows):
            return np.zeros(len(draws.table), bool)
        marks = self._in_order(draws)
        if not marks.all():
            marks[~marks] = self._in_any_order(draws.select(~marks))
        return marks

    def _in_order(self, draws: Draws) -> np.ndarray:
        """Long runs of rows that come as they came before, as from a job that is retried or a window that overlaps."""
        rows, width = _shortened(draws), min(len(draws.table), _RUN)
        if not _SHORTEST_RUN <= width <= len(self.rows):
            return np.zeros(len(rows), bool)
        is_covered = _in_runs(_whole(rows), _whole(self.rows), width)

        # Sorted rows, or the same rows with a new label that is seldom a click, also give equal runs.
        is_rarer = draws.high == (draws.high.mean() < 0.5)
        run = np.cumsum(np.diff(is_covered, prepend=False))
        lengths, rarer = np.bincount(run), np.bincount(run, is_rarer)
        is_varied = np.bincount(run, np.diff(rows["features"], prepend=0) != 0) >= lengths / 2
        is_telling = (rarer >= chance.FEWEST) | ((rarer > 0) & (lengths >= len(rows) / 4))
        marks = is_covered & (is_varied & is_telling)[run]

        if marks.any():  # a label that was revised since breaks the run, but not that of the features
            is_near = scipy.ndimage.maximum_filter1d(marks, 2 * width + 1)
            marks |= is_near & _in_runs(rows["features"], self.rows["features"], width)
        if np.count_nonzero(marks) >= 0.9 * MOST_ROWS:  # what comes before all that is remembered has been forgotten
            marks[: marks.argmax()] = True
        return marks

    def _in_any_order(self, draws: Draws) -> np.ndarray:
        """If the labels show copies, all rows with known features. To ask their labels too would bias the others."""
        rows = _shortened(draws)
        known, firsts, counts = np.unique(self.rows["features"], return_index=True, return_counts=True)
        places = np.searchsorted(known, rows["features"]).clip(max=len(known) - 1)
        is_known = known[places] == rows["features"]
        is_single = is_known & (counts[places] == 1)
        disagrees = is_single & (self.rows["label"][firsts[places]] != rows["label"])
        by_chance = len(rows) * (1 - np.count_nonzero(counts == 1) / len(self.rows))  # as Good and Turing estimate it
        are_many = np.count_nonzero(is_single) >= max(chance.FACTOR * by_chance, _SHORTEST_RUN, len(rows) / 10)
        if are_many and not disagrees.any():  # which needs no more clicks than there are
            return is_known
        distinct = pd.DataFrame({"high": draws.high, "repeats": is_single.astype(int), "disagrees": disagrees})
        distinct = distinct[~pd.Index(draws.features).duplicated()]
        return is_known & (chance.copied_rows(draws.table, draws.columns, distinct, len(self.rows)) is not None)

    def dumps(self) -> str:
        return b64encode(self.rows.tobytes()).decode()

    @classmethod
    def loads(cls, text: str | None) -> Self:
        return cls(np.frombuffer(b64decode(text or ""), _ROW))


def _shortened(draws: Draws) -> np.ndarray:
    return np.rec.fromarrays([draws.features, draws.labels], _ROW).view(np.ndarray).astype(_ROW)


def _whole(rows: np.ndarray) -> np.ndarray:
    return rows["features"].astype(np.uint64) << np.uint64(8) | rows["label"]


def _in_runs(hashes: np.ndarray, earlier: np.ndarray, width: int) -> np.ndarray:
    """Marks the hashes in any stretch of `width` that the `earlier` ones have too."""
    return np.convolve(pd.Index(_runs(hashes, width)).isin(_runs(earlier, width)), np.ones(width, bool))


def _runs(hashes: np.ndarray, width: int) -> np.ndarray:
    """A hash for each stretch of `width` rows: the sum of those of its neighbouring pairs."""
    own = hash_array(hashes)
    totals = np.cumsum(np.append(np.uint64(0), hash_array(own[:-1] + hash_array(own[1:]))))
    return totals[width - 1 :] - totals[: len(totals) - width + 1]
