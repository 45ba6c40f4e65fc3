"""Which values get a row."""

import dataclasses
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_ctr.fields import histograms
from keras_ctr.fields.base import MISSING, UNKNOWN, fitted, floats, integers, require_count
from keras_ctr.fields.histograms import Histograms
from keras_ctr.fields.sources import Source
from keras_ctr.fields.tally import Tallies
from keras_ctr.parsing.arrow_reader import ArrowReader
from keras_ctr.parsing.numbers import GAP
from keras_ctr.parsing.reader import Reader, Tokens
from keras_ctr.parsing.tokens import (
    TEXT,
    WHOLE,
    compact,
    holds_numbers,
    matches,
    to_numbers,
)
from keras_ctr.parsing.vocabulary import Vocabulary

_MOST_BINS = 16
_ROWS_PER_BIN = 50


def default_min_count(rows: int, whole_numbers: bool) -> int:
    """A value seen once can only be learned by heart. A whole number has the bin of its size to fall back on."""
    if rows < 100:
        return 1
    return min(max(rows // 200, 2), 5) if whole_numbers else 2


def _size_bins(numbers: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Edges that cut the rare numbers into bins of equal use; none if they would not fill two."""
    bins = min(counts.sum() // _ROWS_PER_BIN, _MOST_BINS)
    if bins < 2:
        return np.empty(0)
    order = np.argsort(numbers)
    cuts = np.searchsorted(np.cumsum(counts[order]), np.arange(1, bins) * counts.sum() / bins, side="right")
    return np.unique(numbers[order][cuts[cuts > 0]])


@dataclasses.dataclass(eq=False)
class VocabularyField(Source, Vocabulary):
    """A field whose rows are: unknown, missing, the bins for rare whole numbers if any, then one for each token."""

    size_bins = False

    min_count: int | None = None
    max_size: int | None = None

    tokens: pa.Array = fitted(load=lambda values: compact(pa.array(values, TEXT)))
    edges: np.ndarray = fitted(load=floats)
    whole_numbers: bool = fitted(False)
    from_numbers: bool = fitted(False)  # whether it was fitted on numbers, and not on text that spells them
    synonyms: bool = fitted(False)  # whether `True` is 1 and 1e+16 a whole float; not in format version 1
    ages: np.ndarray | None = fitted(load=integers, optional=True)  # the rows since each token was seen, once it grows

    def __post_init__(self) -> None:
        require_count("min_count", self.min_count)
        require_count("max_size", self.max_size)

    @property
    def has_marks(self) -> bool:
        return self.takes_lists or (self.tokens is not None and bool(matches(self.tokens, "[,%]").any()))

    @property
    def vocabulary(self) -> Self:
        return self

    def take_defaults(self, min_count: int | None, max_size: int | None) -> None:
        self.synonyms = True
        self.min_count = self.min_count or min_count
        self.max_size = self.max_size or max_size

    def prepare(self, sample: pd.DataFrame) -> None:
        self.from_numbers = holds_numbers(sample[self.name])

    def raw_values(self) -> list[Any]:
        """The tokens, in the type that they came in."""
        whole = self.from_numbers and matches(self.tokens, WHOLE).all()
        return [int(token) if whole else token for token in self.tokens.to_pylist()]

    def own_tokens(self, read: Reader) -> Tokens:
        """What it counts and looks up."""
        return read.tokens(self.name, floats=self.synonyms and self.dtype == "float64")

    def encode(self, read: Reader) -> Any:
        return read.lookup(self, self.own_tokens(read))

    def factorize(self, frame: pd.DataFrame) -> tuple[np.ndarray, pa.Array]:
        """Every value that the field has in `frame`, as `(codes, tokens)`."""
        return self.own_tokens(ArrowReader(frame))

    def observe(self, frame: pd.DataFrame, tallies: Tallies) -> None:
        tallies.of(self).add(*self.factorize(frame))

    def finish(self, tallies: Tallies, rows: int) -> None:
        """Gives a row to each frequent token."""
        tally = tallies.pop(self)
        tokens, counts, missing = tally.result()
        whole = matches(tokens, WHOLE)
        self.whole_numbers = bool(counts[whole].sum() > 0.9 * counts[~matches(tokens, GAP)].sum())
        self.min_count = self.min_count or default_min_count(rows, self.whole_numbers)
        kept = self._deserving(tokens, counts, room=self.max_size)
        self.tokens, self.edges, self.ages = compact(tokens.filter(kept)), np.empty(0), None
        rare = tokens.filter(~kept)
        if self.whole_numbers and self.size_bins:
            numbers = to_numbers(rare)
            sized = np.isfinite(numbers)
            numbers_rows = sized.any() and counts.max() == 1 and np.ptp(numbers[sized]) < 10 * rows
            if not numbers_rows:  # a row number's size says where the row stood, which must not be learned
                self.edges = _size_bins(numbers[sized], counts[~kept][sized])
        shared = np.bincount(self._fallback(rare), counts[~kept], self.first_token_id)
        self.counts = np.concatenate([shared, counts[kept]]).astype(np.int64)
        self.counts[MISSING] = missing
        self.counts[UNKNOWN] += tally.total - self.counts.sum()
        if tally.total < 2**31:
            self.counts = self.counts.astype(np.int32)

    def grow(self, tallies: Tallies) -> np.ndarray:
        """Takes in the frequent new tokens: first in the places of forgotten ones, so that no other id changes."""
        tokens, counts, missing = tallies.pop(self).result()
        ids, first, size = self.lookup(tokens), self.first_token_id, self.size
        ages = np.append(np.zeros(first, int), np.zeros(len(self.tokens), int) if self.ages is None else self.ages)
        ages[first:] += tallies.elapsed
        ages[ids[counts > 0]] = 0
        free = np.argsort(-ages, kind="stable")[: np.count_nonzero(ages > tallies.memory)]
        room = None if self.max_size is None else self.max_size - len(self.tokens) + len(free)
        new = self._deserving(tokens, np.where(ids < first, counts, 0), room)
        free = free[: np.count_nonzero(new)]
        places = np.append(free, size + np.arange(np.count_nonzero(new) - len(free)))

        def with_new(of_known: np.ndarray, of_new: np.ndarray | int) -> np.ndarray:
            both = np.pad(of_known, (0, len(places) - len(free)))
            both[places] = of_new
            return both

        sources = with_new(np.arange(size), ids[new])
        sources[MISSING] = self.missing_id
        known = self.counts + np.bincount(ids[~new], counts[~new], size).astype(np.int64)
        known[[UNKNOWN, MISSING]] += known[free].sum(), missing
        self.counts, self.ages = with_new(known, counts[new]), with_new(ages, 0)[first:]
        order = with_new(np.arange(size), size + np.arange(len(places)))[first:] - first
        self.tokens = compact(pa.concat_arrays([self.tokens.cast(TEXT), tokens.filter(new)]).take(order))
        return sources

    def _deserving(self, tokens: pa.Array, counts: np.ndarray, room: int | None) -> np.ndarray:
        frequent = counts >= (self.min_count or 1)
        if self.dtype == "float64":  # only whole floats have one spelling in Python and TensorFlow alike
            frequent &= matches(tokens, WHOLE)
        return frequent if room is None else frequent & (np.cumsum(frequent) <= room)

    def meaning(self) -> list[Any]:
        return [self.tokens, self.edges]

    def commonest(self) -> str:
        return self.tokens[0].as_py() if len(self.tokens) else ""

    def example(self) -> dict[str, Any]:
        return {self.name: self.commonest() if self.dtype == "string" else float(self.commonest() or 0)}

    def client_facts(self) -> dict[str, Any]:
        return super().client_facts() | {"first_token_id": self.first_token_id, "synonyms": self.truth_synonyms()}

    def is_too_sparse(self) -> bool:
        return super().is_too_sparse() or not len(self.tokens) + len(self.edges)

    def describe(self) -> str:
        bins = f", rare ones in {len(self.edges) + 1} bins by size" if len(self.edges) else ""
        return f"{len(self.tokens):,} values{bins}"

    @property
    def value_counts(self) -> np.ndarray:
        """`counts`, in which each value counts once."""
        return self.counts

    @property
    def size_edges(self) -> np.ndarray:
        """Of the bins in which drift compares the sizes of whole numbers."""
        return self.edges

    def histograms(self, frame: pd.DataFrame) -> Histograms:
        return self.histograms_of(*self.factorize(frame), len(frame))

    def histograms_of(self, codes: np.ndarray, tokens: pa.Array, rows: int) -> Histograms:
        """For the values in `rows` rows. Those of one list are no independent draws, so together they count as one."""
        counts, is_blank = np.bincount(codes, minlength=len(tokens)), matches(tokens, "^$")
        missing, counts, tokens = counts[is_blank].sum(), counts[~is_blank], tokens.filter(~is_blank)
        shares = counts * ((rows - missing) / max(counts.sum(), 1))
        found = {"missing": histograms.share(missing, rows)} | self._histograms_of_ids(self.lookup(tokens), shares)
        if len(self.size_edges):
            numbers = to_numbers(tokens)
            sized = np.isfinite(numbers)
            found["size"] = histograms.binned(numbers[sized], self.size_edges, shares[sized])
        return found

    def fitted_histograms(self, rows: int) -> Histograms:
        ids, missing = np.flatnonzero(np.arange(self.size) != MISSING), self.counts[MISSING]
        counts = self.value_counts[ids]
        shares = counts * ((rows - missing) / max(counts.sum(), 1))
        return {"missing": histograms.share(missing, rows)} | self._histograms_of_ids(ids, shares)

    def _histograms_of_ids(self, ids: np.ndarray, rows: np.ndarray) -> Histograms:
        seen = np.where(ids >= self.first_token_id, self.counts[ids], 0)
        return histograms.of_ids(ids, rows, seen, self.min_count or 1)
