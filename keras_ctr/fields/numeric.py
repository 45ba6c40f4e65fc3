import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from keras_ctr.fields import histograms, ranks
from keras_ctr.fields.base import FEW_VALUES, MISSING, RESERVED, UNKNOWN, Field, Key, fitted, floats, require_count
from keras_ctr.fields.forms import Form, Positions
from keras_ctr.fields.histograms import Histograms
from keras_ctr.fields.sources import Source, Telling
from keras_ctr.parsing.arrow_reader import ArrowReader
from keras_ctr.parsing.numbers import read_numbers
from keras_ctr.parsing.reader import Array, Reader, Tokens

_FINE_BINS, _COARSE_BINS = 64, 8
_FINER_BINS = (2**8, 2**10, 2**12, 2**20)  # the last are as good as single values


@dataclasses.dataclass(eq=False)
class Numeric(Field):
    """A quantity. Rows stand at its quantiles, and a value's vector is interpolated, by rank, between two of them.

    Only the order of values matters, so they need no scaling. Those outside the training range count as its ends.
    Text that is neither a number nor a mark for a missing one, such as `NA`, `\\N`, `-` or `?`, is refused.

    Args:
        knots: The most quantiles that get a row. By default from 5 to 17, growing with the table.
        money: Whether text such as `$1,200.50` is a number.

    Example:
        >>> from keras_ctr import FieldEncoder
        >>> FieldEncoder({"age": Numeric()}).fit({"age": [20, 30, 70]}).transform({"age": [25]})["numbers"].tolist()
        [[2.5]]
    """

    form: ClassVar[type[Form]] = Positions

    knots: int | None = None
    money: bool = False

    dtype: str = fitted("float64")
    strict: bool = fitted(False, reading=True)  # whether, served as text, it refuses words in place of not knowing them
    grid: np.ndarray = fitted(load=floats)
    positions: np.ndarray = fitted(load=floats)  # of the grid's values, counted in rows

    def __post_init__(self) -> None:
        require_count("knots", self.knots)

    def prepare(self, sample: pd.DataFrame) -> None:
        numbers = self.sizes(sample)
        self.knots = self.knots or ranks.default_knots(np.isfinite(numbers).sum())
        self.grid, positions = ranks.fit_grid(numbers, self.knots)
        self.positions = RESERVED + positions

    def sizes(self, sample: pd.DataFrame) -> np.ndarray:
        return self._numbers(ArrowReader(sample))

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        nearest = self.uncounted().encode(ArrowReader(frame)).round().astype(int)
        return np.bincount(nearest, minlength=int(self.positions[-1]) + 1)

    def encode(self, read: Reader) -> Array:
        numbers, missing_id = self._numbers(read), self.missing_id
        positions = np.interp(numbers, self.grid, self.positions).astype(np.float32)
        if self._reads_ids and missing_id != UNKNOWN:
            no_number = np.where(read.is_gap(self.name), np.float32(missing_id), np.float32(UNKNOWN))
            return np.where(np.isnan(numbers), no_number, positions)
        return np.where(np.isnan(numbers), missing_id, positions)

    def cross_tokens(self, read: Reader) -> Tokens:
        """The knot below."""
        return read.spell(np.floor(self.uncounted().encode(read)))

    def _numbers(self, read: Reader) -> Array:
        return read.sizes(self.name) if self._reads_ids else read.numbers(self.name, self.money, True)

    @property
    def _reads_ids(self) -> bool:
        """Up to release 2, integers that were found to be a quantity took a word for an unseen value."""
        return self.dtype == "string" and not self.strict

    def sources(self) -> list[Source]:
        return [FineRank.of(self)]

    def meaning(self) -> list[Any]:
        return [self.grid]

    def example(self) -> dict[str, Any]:
        middle = float(self.grid[len(self.grid) // 2])  # a value of the table, which the mean of two may not be
        return {self.name: repr(middle) if self.dtype == "string" else middle}

    def describe(self) -> str:
        return f"from {self.grid[0]:g} to {self.grid[-1]:g}"

    def histograms(self, frame: pd.DataFrame) -> Histograms:
        """A number outside the range of training counts as unseen."""
        counts, numbers = self.count(frame), read_numbers(frame[self.name], self.money)[0]
        finite = numbers[np.isfinite(numbers)]
        counts[UNKNOWN] += np.count_nonzero((finite < self.grid[0]) | (finite > self.grid[-1]))
        # Where most rows hold one number, such as 0, the knots say little of the others. The grid has each value once.
        finely = histograms.binned(finite, histograms.fine_edges(self.grid))
        return _histograms_of_knots(counts, len(frame)) | {"size, finely": finely}

    def fitted_histograms(self, rows: int) -> Histograms:
        return _histograms_of_knots(self.counts, rows)

    def draw(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        counts = [self.counts[:RESERVED].sum(), *ranks.counts_on_grid(self.counts, self.positions)]
        return np.append(np.nan, self.grid)[histograms.draw(counts, rows, rng)]

    def concatenate(self, parts: Sequence[pd.Series]) -> pd.Series:
        return super().concatenate(parts).infer_objects()


def _histograms_of_knots(counts: np.ndarray, rows: int) -> Histograms:
    return {
        "missing": histograms.share(counts[MISSING], rows),
        "unseen": histograms.share(counts[UNKNOWN], rows - counts[MISSING]),
        "size": histograms.twice(counts[RESERVED:]),
    }


@dataclasses.dataclass(eq=False)
class Rank(Numeric, Source):
    """A number as label statistics read it: by its bin of equal use, and by the share of the numbers below it."""

    @classmethod
    def of(cls, field: Field) -> Self:
        rank = cls(money=getattr(field, "money", False))
        rank.strict = getattr(field, "strict", False)
        return rank.reading_like(field)

    def prepare(self, sample: pd.DataFrame) -> None:
        self.grid, shares = ranks.fit_shares(self.sizes(sample))
        self.positions = RESERVED + _FINE_BINS * shares

    def _numbers(self, read: Reader) -> Array:
        """Its column's own field refuses text, if it has to."""
        return read.sizes(self.name) if self._reads_ids else read.numbers(self.name, self.money, self.strict)

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        return np.bincount(self.uncounted().encode(ArrowReader(frame)).astype(int), minlength=RESERVED + _FINE_BINS)

    def keys(self) -> list[Key]:
        return [
            Key(" in fine bins", rated=len(self.grid) > _FINE_BINS, crossed=False, counted=False),
            Key(" in bins", rated=False, crossed=len(self.grid) > FEW_VALUES, counted=False),
            Key(" by rank", is_share=True),
        ]

    def key_values(self, encoded: Array) -> list[Array]:
        position = encoded - RESERVED  # below 0 where there is no number
        return [np.floor(encoded), np.floor(position / (_FINE_BINS / _COARSE_BINS)) + 1, position / _FINE_BINS]


@dataclasses.dataclass(eq=False)
class FineRank(Rank):
    """A `Rank` with finer bins too, where the labels follow them. An id needs none, as its values have statistics."""

    finer: Sequence[int] = fitted(())  # numbers of bins

    def choose_keys(self, sample: pd.DataFrame, telling: Telling) -> None:
        encoded = self.encode(ArrowReader(sample)).astype(float)
        known = _bin(encoded, _FINE_BINS if len(self.grid) > _FINE_BINS else _COARSE_BINS)
        self.finer = telling(known, {bins: _bin(encoded, bins) for bins in _FINER_BINS})

    def keys(self) -> list[Key]:
        return super().keys() + [Key(f" in {bins:,} bins", crossed=bins == self.finer[-1]) for bins in self.finer]

    def key_values(self, encoded: Array) -> list[Array]:
        return super().key_values(encoded) + [_bin(encoded, bins) for bins in self.finer]


def _bin(encoded: Array, bins: int) -> Array:
    return np.floor(encoded * (bins / _FINE_BINS))
