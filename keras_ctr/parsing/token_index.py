"""Looking up a few tokens in a vocabulary of any size."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from keras_ctr.parsing.integer_index import IntegerIndex
from keras_ctr.parsing.reader import RESERVED, UNKNOWN, Vocabulary
from keras_ctr.parsing.tokens import matches, other_accents, plain_punctuation, to_number

_COMMON = 50_000  # tokens of a vocabulary, which starts with the most frequent


class TokenIndex:
    """`VocabularyField.lookup` for a list of tokens.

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
        if len(unsure := np.flatnonzero(places < 0)):
            ids[unsure] = self(list(map(str, integers[unsure].tolist())))
        return ids

    @functools.cached_property
    def _integers(self) -> tuple[IntegerIndex, np.ndarray]:
        """The common tokens that are such numbers, and their rows. 0 is always one, so that there are some."""
        tokens = self.field.tokens[:_COMMON]
        numbers = tokens.filter(matches(tokens, r"^-?[1-9]\d{0,17}$")).cast("int64").to_numpy()
        numbers = np.sort(np.append(numbers, 0))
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
