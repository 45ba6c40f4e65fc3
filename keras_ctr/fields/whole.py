"""Whole numbers that are both ids and quantities."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from keras_ctr.fields import histograms, ranks
from keras_ctr.fields.base import MISSING, RESERVED, fitted, floats
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.forms import Bag, Bags, Form, Slot
from keras_ctr.fields.numeric import Rank
from keras_ctr.fields.sources import Source
from keras_ctr.fields.tally import Tallies
from keras_ctr.parsing.arrow_reader import ArrowReader
from keras_ctr.parsing.reader import Reader


@dataclasses.dataclass(eq=False)
class IdAndNumber(Categorical):
    """A whole number as the sum of its own row, like a `Categorical`, and of its place by size, like a `Numeric`."""

    form: ClassVar[type[Form]] = Bags

    size_bins: bool = False

    grid: np.ndarray = fitted(load=floats)
    positions: np.ndarray = fitted(load=floats)

    @property
    def first_token_id(self) -> int:
        return int(self.positions[-1]) + 1

    @property
    def value_counts(self) -> np.ndarray:
        counts = self.counts.copy()
        counts[RESERVED : self.first_token_id] = 0
        return counts

    @property
    def missing_share(self) -> float:
        return self.counts[MISSING] / self.value_counts.sum()

    @property
    def size_edges(self) -> np.ndarray:
        return histograms.fine_edges(self.grid)

    @property
    def _unseen_value(self) -> str:
        return str(np.median(self.grid) // 1 + 0.5)

    def prepare(self, sample: pd.DataFrame) -> None:
        super().prepare(sample)
        self.grid, positions = ranks.fit_grid(self.sizes(sample), ranks.default_knots(len(sample)))
        self.positions = RESERVED + positions

    def sizes(self, sample: pd.DataFrame) -> np.ndarray:
        return ArrowReader(sample).sizes(self.name)

    def finish(self, tallies: Tallies, rows: int) -> None:
        super().finish(tallies, rows)
        self.counts[RESERVED : self.first_token_id] = rows // (self.first_token_id - RESERVED)

    def slot(self, positions: Mapping[str, int]) -> Slot:
        return super().slot(positions)._replace(only_first_is_new=True)

    def sources(self) -> list[Source]:
        return [*super().sources(), Rank.of(self)]

    def encode(self, read: Reader) -> Bag:
        numbers = read.sizes(self.name)
        has_no_size = np.isnan(numbers)
        position = np.interp(np.where(has_no_size, self.grid[0], numbers), self.grid, self.positions)
        below, above, share = ranks.between_knots(position)
        ids = [read.lookup(self, self.own_tokens(read)), below, above]
        weights = [np.ones_like(share), np.where(has_no_size, 0, 1 - share), share]
        return Bag(read.stack(ids, 1, np.int32), read.stack(weights, 1))

    def meaning(self) -> list[Any]:
        return [*super().meaning(), self.grid]

    def describe(self) -> str:
        return f"{super().describe()}, and their size from {self.grid[0]:g} to {self.grid[-1]:g}"
