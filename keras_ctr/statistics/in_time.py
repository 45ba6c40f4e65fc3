"""A log's training rows, each as a model would have met it that was fitted some time before.

Such a model has the statistics of the rows until then, and embeddings for the values that were frequent by then. An
embedding for any other value would give the future away: that a new user will come back, or a new article be a hit.
"""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np

from keras_ctr.data.rows import CELLS, Rows
from keras_ctr.fields.arrays import Arrays
from keras_ctr.fields.base import RESERVED, UNKNOWN
from keras_ctr.statistics.orders import LeakFree, filled, totals_of
from keras_ctr.statistics.periods import horizon, periods_of


@dataclasses.dataclass(frozen=True)
class IdColumn:
    """Where encoded rows have the id of a field with a vocabulary.

    Attributes:
        key: Of the array.
        place: Among its columns.
        needed: For each id, how many more rows must have it before it is known.
    """

    key: str
    place: int
    needed: np.ndarray

    def ids(self, arrays: Arrays) -> np.ndarray:
        return arrays[self.key][:, self.place]

    def _uses(self, arrays: Arrays) -> np.ndarray:
        return np.bincount(self.ids(arrays), minlength=len(self.needed))

    def before(self, arrays: Arrays) -> Self:
        return dataclasses.replace(self, needed=self.needed + self._uses(arrays))

    def after(self, arrays: Arrays) -> Self:
        return dataclasses.replace(self, needed=self.needed - self._uses(arrays))

    def drop_unknown(self, arrays: Arrays) -> None:
        """In place."""
        ids = self.ids(arrays)
        ids[(ids >= RESERVED) & (self.needed[ids] > 0)] = UNKNOWN


@dataclasses.dataclass(kw_only=True)
class InTime(LeakFree):
    """`LeakFree` for a log. A row is counted from its time on, and its label is known after the `delay`.

    Attributes:
        times: Of the training rows.
        delay: In the unit of the `times`.
        id_columns: As they stand before the first row.
        log_size: Of the whole log, as a multiple of these rows. It is above 1 in an update.
    """

    times: np.ndarray
    delay: float = 0.0
    id_columns: Iterable[IdColumn] = ()
    log_size: float = 1.0

    def for_training(self, with_all_counts: bool) -> Rows:
        """The rows in another order. Counts too come from earlier rows alone."""
        return Rows.of(self._as_they_were_met())

    def _as_they_were_met(self) -> Iterator[Arrays]:
        periods, completions = periods_of(self.times), periods_of(self.times, self.delay)
        lags = np.random.default_rng(0).integers(
            min(horizon(periods, self.log_size), 126) + 1, size=len(periods), dtype=np.int8
        )
        fitted_at = np.maximum(periods - lags, 0)
        totals, counts, id_columns = self._start(), self._start()[0], self.id_columns
        for period in range(periods.max() + 1):
            for arrays in self.rows.marked(fitted_at == period):
                for column in id_columns:
                    column.drop_unknown(arrays)
                yield filled(self.statistics, arrays, totals.take(arrays[CELLS], 1), counts.take(arrays[CELLS]))
            for arrays in self.rows.marked(periods == period):
                id_columns = [column.after(arrays) for column in id_columns]
            counts += totals_of(self.statistics, self.rows.marked(periods == period))[0]
            totals += totals_of(self.statistics, self.rows.marked(completions == period))

    @functools.cached_property
    def _complete_totals(self) -> np.ndarray:
        """Of the training rows whose labels are known when those end."""
        return totals_of(self.statistics, self.rows.marked(self.times + self.delay <= self.times.max()))

    def for_held_out(self, arrays: Arrays, growth: float = 1.0) -> Arrays:
        """Later rows. More training rows would come after them, so a `growth` above 1 changes nothing."""
        growth = min(growth, 1)
        totals = self._start() + growth * self._complete_totals
        counts = self._start()[0] + growth * (self.totals - self._start())[0]
        return filled(self.statistics, arrays, totals.take(arrays[CELLS], 1), counts.take(arrays[CELLS]))
