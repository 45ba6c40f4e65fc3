"""Looking up tokens: many at once with Arrow, or a few in an index."""

import bisect
import functools
import itertools
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keras_ctr.exceptions import DataWarning
from keras_ctr.parsing.integer_index import IntegerIndex
from keras_ctr.parsing.tokens import matches, other_accents, plain_punctuation, rewritten, to_number, to_numbers

# The first two ids of every field.
UNKNOWN, MISSING = 0, 1
RESERVED = 2

_TRUTH_VALUES = {"True": "1", "False": "0", "1": "True", "0": "False"}
_COMMON = 50_000  # tokens of a vocabulary, which starts with the most frequent


class Vocabulary:
    """Tokens that have an id each. A rare whole number has that of its bin by size, and any other token `UNKNOWN`."""

    name: str
    tokens: pa.Array
    edges: np.ndarray  # of the bins
    synonyms: bool
    missing_id: Any

    @property
    def first_token_id(self) -> int:
        return RESERVED + (len(self.edges) + 1 if len(self.edges) else 0)

    def lookup(self, tokens: pa.Array) -> np.ndarray:
        ids = self.find(tokens)
        positions, variants = rewritten(tokens.filter(ids < 0), other_accents)
        ids[np.flatnonzero(ids < 0)[positions]] = self.find(variants)
        for synonym, row in self.truth_synonyms().items():
            ids[pc.equal(tokens, synonym).to_numpy(zero_copy_only=False)] = row
        unseen = tokens.filter(ids < 0)
        self._warn_of_lookalikes(unseen)
        ids[ids < 0] = self._fallback(unseen)
        ids[pc.equal(tokens, "").to_numpy(zero_copy_only=False)] = self.missing_id
        return ids

    def truth_synonyms(self) -> dict[str, int]:
        """In a field of truth values, the row of each as it is otherwise written."""
        known = self.tokens[:3].to_pylist()
        if not self.synonyms or not (set(known) <= {"True", "False"} or set(known) <= {"0", "1"}):
            return {}
        return {_TRUTH_VALUES[token]: self.first_token_id + place for place, token in enumerate(known)}

    def find(self, tokens: pa.Array) -> np.ndarray:
        """The id of each token that has a row exactly as it is spelled, and -1 for the others."""
        if not len(tokens):
            return np.empty(0, np.int32)
        # Hashing the few tokens asked for, and scanning the vocabulary, needs no index to be kept in memory.
        needed = pc.indices_nonzero(pc.is_in(self.tokens, tokens))
        found = pc.index_in(tokens, self.tokens.take(needed)).fill_null(-1).to_numpy()
        return np.append(needed.to_numpy().astype(np.int32) + self.first_token_id, np.int32(-1))[found]

    def _warn_of_lookalikes(self, unseen: pa.Array) -> None:
        positions, plain = rewritten(unseen, plain_punctuation)
        for index in np.flatnonzero(self.find(plain) >= 0)[:1]:
            self.warn_of_lookalike(unseen[positions[index]].as_py(), plain[index].as_py())

    def warn_of_lookalike(self, unseen: str, known: str) -> None:
        warnings.warn(
            f"Column {self.name!r} has the value {unseen!a}, which counts as unseen. "
            f"The known {known!r} differs from it only in the kind of spaces, quotes or dashes.",
            DataWarning,
            stacklevel=2,
        )

    def _fallback(self, tokens: pa.Array) -> np.ndarray:
        return self.by_size(to_numbers(tokens)) if len(self.edges) else np.full(len(tokens), UNKNOWN)

    def by_size(self, numbers: np.ndarray) -> np.ndarray:
        """The ids of numbers that have no row of their own."""
        if not len(self.edges):
            return np.full(len(numbers), UNKNOWN)
        return np.where(np.isfinite(numbers), RESERVED + np.searchsorted(self.edges, numbers, side="right"), UNKNOWN)

    def entries(self) -> tuple[list[str], np.ndarray]:
        """Every token that `lookup` has a row for, the missing one included, and those rows."""
        positions, variants = rewritten(self.tokens, other_accents)
        free, synonyms = self.find(variants) < 0, self.truth_synonyms()
        tokens = ["", *self.tokens.to_pylist(), *variants.filter(free).to_pylist(), *synonyms]
        rows = self.first_token_id + np.append(np.arange(len(self.tokens)), positions[free])
        return tokens, np.concatenate([[self.missing_id], rows, list(synonyms.values())]).astype(np.int32)


class TokenIndex:
    """`Vocabulary.lookup` for a list of tokens.

    The common tokens are in a dict. Of the others it keeps Python's 64-bit hashes, which take a tenth of the memory.
    """

    def __init__(self, field: Vocabulary) -> None:
        self.field, self.edges = field, field.edges.tolist()
        self.common = dict(zip(field.tokens[:_COMMON].to_pylist(), itertools.count(field.first_token_id)))
        self.common |= {"": field.missing_id} | field.truth_synonyms()
        chunks = (field.tokens[at : at + _COMMON].to_pylist() for at in range(_COMMON, len(field.tokens), _COMMON))
        hashes = _hashes(itertools.chain.from_iterable(chunks))
        order = np.argsort(hashes)
        self.hashes, self.rows = hashes[order], (field.first_token_id + _COMMON + order).astype(np.int32)

    def __call__(self, tokens: Sequence[str]) -> np.ndarray:
        ids = list(map(self.common.get, tokens))
        if None in ids:
            misses = [place for place, row in enumerate(ids) if row is None]
            for place, row in zip(misses, self._uncommon([tokens[place] for place in misses]), strict=True):
                ids[place] = row
        return np.array(ids, np.int32)

    def of_integers(self, integers: np.ndarray) -> np.ndarray:
        """The same for the tokens that int64 numbers spell."""
        find, rows = self._integers
        places = find(integers)
        ids = rows.take(places)
        if len(absent := np.flatnonzero(places < 0)):
            others = integers[absent]
            is_unseen = not len(self.hashes) and np.abs(others, dtype=float).max() < 1e18  # or else it would be indexed
            ids[absent] = self.field.by_size(others) if is_unseen else self(list(map(str, others.tolist())))
        return ids

    @functools.cached_property
    def _integers(self) -> tuple[IntegerIndex, np.ndarray]:
        """The common tokens that are such numbers, and their rows. 0 and 1 always are, as they may be synonyms."""
        tokens = self.field.tokens[:_COMMON]
        numbers = tokens.filter(matches(tokens, r"^-?[1-9]\d{0,17}$")).cast("int64").to_numpy()
        numbers = np.union1d(numbers, [0, 1])
        return IntegerIndex(numbers), self(list(map(str, numbers.tolist())))

    def _uncommon(self, tokens: list[str]) -> list[int]:
        return [row or self._unseen(token) for row, token in zip(self._by_hash(tokens), tokens, strict=True)]

    def _by_hash(self, tokens: list[str]) -> list[int]:
        if not len(self.hashes):
            return [UNKNOWN] * len(tokens)
        hashes = _hashes(tokens)
        places = self.hashes.searchsorted(hashes).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[places] == hashes, self.rows[places], UNKNOWN).tolist()

    def _find(self, token: str) -> int:
        return self.common.get(token) or self._by_hash([token])[0]

    def _unseen(self, token: str) -> int:
        if not token.isascii():
            if row := self._find(other_accents(token)):
                return row
            if self._find(plain := plain_punctuation(token)) and plain:
                self.field.warn_of_lookalike(token, plain)
        if self.edges and math.isfinite(number := to_number(token)):
            return RESERVED + bisect.bisect_right(self.edges, number)
        return UNKNOWN


def _hashes(tokens: Iterable[str]) -> np.ndarray:
    return np.fromiter(map(hash, tokens), np.int64)
