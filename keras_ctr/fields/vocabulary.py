"""Which values get a row: counting them, and looking them up with Arrow, TensorFlow and ONNX."""

from __future__ import annotations

import dataclasses
import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from keras_ctr.fields.base import MISSING, RESERVED, UNKNOWN, Field, fitted, floats, require_count
from keras_ctr.fields.onnx import strings, tables
from keras_ctr.fields.onnx.graph import STRING, Value, where
from keras_ctr.fields.request import Request
from keras_ctr.fields.tally import Tallies
from keras_ctr.parsing import tokens as spelling
from keras_ctr.parsing.numbers import GAP

_TRUTH_VALUES = {"True": "1", "False": "0", "1": "True", "0": "False"}
_MOST_BINS = 16
_ROWS_PER_BIN = 50


def default_min_count(rows: int, whole_numbers: bool) -> int:
    """A value seen once can only be learned by heart. A whole number has the bin of its size to fall back on."""
    if rows < 100:
        return 1
    return 5 if whole_numbers and rows >= 1000 else 2


def _size_bins(numbers: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Edges that cut the rare numbers into bins of equal use; none if they would not fill two."""
    bins = min(counts.sum() // _ROWS_PER_BIN, _MOST_BINS)
    if bins < 2:
        return np.empty(0)
    order = np.argsort(numbers)
    cuts = np.searchsorted(np.cumsum(counts[order]), np.arange(1, bins) * counts.sum() / bins, side="right")
    return np.unique(numbers[order][cuts[cuts > 0]])


@dataclasses.dataclass(eq=False)
class VocabularyField(Field):
    """A field whose rows are: unknown, missing, the bins for rare whole numbers if any, then one for each token."""

    min_count: int | None = None
    max_size: int | None = None

    tokens: pa.Array = fitted(load=lambda values: spelling.compact(pa.array(values, spelling.TEXT)))
    edges: np.ndarray = fitted(load=floats)
    whole_numbers: bool = fitted(False)
    from_numbers: bool = fitted(False)  # whether it was fitted on numbers, and not on text that spells them
    synonyms: bool = fitted(False)  # whether `True` is 1 and 1e+16 a whole float; release 1 told them apart

    def __post_init__(self) -> None:
        require_count("min_count", self.min_count)
        require_count("max_size", self.max_size)

    @property
    def first_token_id(self) -> int:
        return RESERVED + (len(self.edges) + 1 if len(self.edges) else 0)

    @property
    def vocabulary(self) -> VocabularyField:
        return self

    def take_defaults(self, min_count: int | None, max_size: int | None) -> None:
        self.synonyms = True
        self.min_count = self.min_count or min_count
        self.max_size = self.max_size or max_size

    def prepare(self, sample: pd.DataFrame) -> None:
        self.from_numbers = spelling.holds_numbers(sample[self.name])

    def raw_values(self) -> list[Any]:
        """The tokens, in the type that they came in."""
        whole = self.from_numbers and spelling.matches(self.tokens, spelling.WHOLE).all()
        return [int(token) if whole else token for token in self.tokens.to_pylist()]

    def factorize(self, frame: pd.DataFrame) -> tuple[np.ndarray, pa.Array]:
        """Every value that the field has in `frame`, as `(codes, tokens)`."""
        codes, tokens = spelling.factorize(frame[self.name])
        if self._reads_large_floats and (large := spelling.matches(tokens, spelling.LARGE_FLOAT)).any():
            whole = [f"{number:.0f}" for number in spelling.to_numbers(tokens.filter(large))]
            tokens = pc.replace_with_mask(tokens, large, pa.array(whole, tokens.type))
        return codes, tokens

    def quick_factorize(self, request: Request) -> tuple[np.ndarray, list[str]]:
        codes, tokens = request.tokens(self.name)
        if self._reads_large_floats and any("e+" in token for token in tokens):
            codes, respelled = self.factorize(request.frame([self.name]))
            return codes, respelled.to_pylist()
        return codes, tokens

    @property
    def _reads_large_floats(self) -> bool:
        return self.synonyms and self.dtype == "float64"

    def observe(self, frame: pd.DataFrame, tallies: Tallies) -> None:
        tallies.of(self).add(*self.factorize(frame))

    def finish(self, tallies: Tallies, rows: int) -> None:
        """Gives a row to each frequent token."""
        tally = tallies.pop(self)
        tokens, counts, missing = tally.result()
        whole = spelling.matches(tokens, spelling.WHOLE)
        self.whole_numbers = bool(counts[whole].sum() > 0.9 * counts[~spelling.matches(tokens, GAP)].sum())
        self.min_count = self.min_count or default_min_count(rows, self.whole_numbers)
        kept = self._deserving(tokens, counts, room=self.max_size)
        self.tokens, self.edges = spelling.compact(tokens.filter(kept)), np.empty(0)
        rare = tokens.filter(~kept)
        if self.whole_numbers and getattr(self, "size_bins", False):
            numbers = spelling.to_numbers(rare)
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
        """Appends the frequent new tokens."""
        tokens, counts, missing = tallies.pop(self).result()
        ids = self.lookup(tokens)
        room = None if self.max_size is None else self.max_size - len(self.tokens)
        unseen_counts = np.where(ids < self.first_token_id, counts, 0)
        new = self._deserving(tokens, unseen_counts, room)
        sources = np.concatenate([np.arange(self.size), ids[new]])
        sources[MISSING] = self.missing_id
        known = self.counts + np.bincount(ids[~new], counts[~new], self.size).astype(np.int64)
        known[MISSING] += missing
        self.counts = np.concatenate([known, counts[new]])
        self.tokens = spelling.compact(pa.concat_arrays([self.tokens.cast(spelling.TEXT), tokens.filter(new)]))
        return sources

    def _deserving(self, tokens: pa.Array, counts: np.ndarray, room: int | None) -> np.ndarray:
        frequent = counts >= (self.min_count or 1)
        if self.dtype == "float64":  # only whole floats have one spelling in Python and TensorFlow alike
            frequent &= spelling.matches(tokens, spelling.WHOLE)
        return frequent if room is None else frequent & (np.cumsum(frequent) <= room)

    def lookup(self, tokens: pa.Array) -> np.ndarray:
        ids = self.find(tokens)
        positions, respelled = spelling.rewritten(tokens.filter(ids < 0), spelling.other_accents)
        ids[np.flatnonzero(ids < 0)[positions]] = self.find(respelled)
        for synonym, row in self.truth_synonyms().items():
            ids[pc.equal(tokens, synonym).to_numpy(zero_copy_only=False)] = row
        unseen = tokens.filter(ids < 0)
        self._warn_of_lookalikes(unseen)
        ids[ids < 0] = self._fallback(unseen)
        ids[pc.equal(tokens, "").to_numpy(zero_copy_only=False)] = self.missing_id
        return ids

    def truth_synonyms(self) -> dict[str, int]:
        """In a field of truth values, the row of each under its other spelling."""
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
        positions, plain = spelling.rewritten(unseen, spelling.plain_punctuation)
        for index in np.flatnonzero(self.find(plain) >= 0)[:1]:
            self.warn_of_lookalike(unseen[positions[index]].as_py(), plain[index].as_py())

    def warn_of_lookalike(self, unseen: str, known: str) -> None:
        warnings.warn(
            f"Column {self.name!r} has the value {unseen!a}, which counts as unseen. "
            f"The known {known!r} differs from it only in the kind of spaces, quotes or dashes.",
            stacklevel=2,
        )

    def _fallback(self, tokens: pa.Array) -> np.ndarray:
        if not len(self.edges):
            return np.full(len(tokens), UNKNOWN)
        numbers = spelling.to_numbers(tokens)
        return np.where(np.isfinite(numbers), RESERVED + np.searchsorted(self.edges, numbers, side="right"), UNKNOWN)

    def spellings(self) -> tuple[list[str], np.ndarray]:
        """Every token that `lookup` has a row for, the missing one included, and those rows."""
        positions, respelled = spelling.rewritten(self.tokens, spelling.other_accents)
        free, synonyms = self.find(respelled) < 0, self.truth_synonyms()
        tokens = ["", *self.tokens.to_pylist(), *respelled.filter(free).to_pylist(), *synonyms]
        rows = self.first_token_id + np.append(np.arange(len(self.tokens)), positions[free])
        return tokens, np.concatenate([[self.missing_id], rows, list(synonyms.values())]).astype(np.int32)

    def lookup_onnx(self, values: Value, numbers: Value | None = None) -> Value:
        """`lookup` in ONNX, for tokens or floats of any shape. `numbers` are what they spell, if that is at hand."""
        keys, rows = self.spellings() if values.dtype == STRING else self._float_spellings()
        if not len(self.edges):
            return tables.look_up(keys, rows, values, UNKNOWN)
        ids = tables.look_up(keys, rows, values, -1)
        numbers = strings.to_numbers(values) if numbers is None else numbers
        bins = RESERVED + tables.count_up_to(self.edges, numbers.reshape([-1])).reshape(ids.shape())
        return where(ids < 0, where(numbers.is_finite(), bins, UNKNOWN), ids)

    def _float_spellings(self) -> tuple[np.ndarray, np.ndarray]:
        tokens, rows = self.spellings()
        whole = spelling.matches(pa.array(tokens, spelling.TEXT), spelling.WHOLE)
        exact = np.array([is_whole and f"{float(t):.0f}" == t for t, is_whole in zip(tokens, whole, strict=True)])
        numbers = [float(token) for token in itertools.compress(tokens, exact)]
        return np.array([np.nan, *numbers]), np.append(self.missing_id, rows[exact])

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


class Lookup(tf.Module):
    """`VocabularyField.lookup` in TensorFlow, for the tokens of several fields in one pass.

    The table is keyed by 63-bit fingerprints, which is faster than by text and safe for any character.
    """

    def __init__(self, fields: Sequence[VocabularyField]) -> None:
        super().__init__()
        keys, ids = [], []
        for index, field in enumerate(fields):
            tokens, rows = field.spellings()
            keys.append(self._key(self._hash(tf.constant(tokens)), index))
            ids.append(rows)
        initializer = tf.lookup.KeyValueTensorInitializer(tf.concat(keys, 0), np.concatenate(ids))
        self.table = tf.lookup.StaticHashTable(initializer, default_value=-1)
        self.edges = np.full((len(fields), _MOST_BINS), np.inf)
        for index, field in enumerate(fields):
            self.edges[index, : len(field.edges)] = field.edges

    @staticmethod
    def _hash(tokens: tf.Tensor) -> tf.Tensor:
        return tf.strings.to_hash_bucket_fast(tokens, 2**63 - 1)

    @staticmethod
    def _key(hashes: tf.Tensor, field: Any) -> tf.Tensor:
        return tf.bitwise.bitwise_xor(hashes, tf.cast(field, tf.int64))

    def __call__(self, columns: Sequence[tf.Tensor]) -> tf.Tensor:
        """The tokens of each field, `(n,)`, give ids `(fields, n)`."""
        hashes = tf.stack([self._hash(tokens) for tokens in columns])  # stacking the text would copy every string
        ids = self.table.lookup(self._key(hashes, np.arange(len(columns))[:, None]))
        return tf.cond(tf.reduce_min(ids) < 0, lambda: self._resolve_misses(tf.stack(columns), ids), lambda: ids)

    def _resolve_misses(self, tokens: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        """Regular expressions are slow, so only the tokens that were not found go through them."""
        misses = tf.where(ids < 0)
        field, tokens = misses[:, 0], spelling.respell_tensor(tf.gather_nd(tokens, misses))
        found = self.table.lookup(self._key(self._hash(tokens), field))
        numbers, edges = spelling.to_number_tensor(tokens), tf.gather(self.edges, field)
        bins = RESERVED + tf.reduce_sum(tf.cast(edges <= numbers[:, None], tf.int32), axis=1)
        fallback = tf.where(tf.math.is_finite(numbers) & tf.math.is_finite(edges[:, 0]), bins, UNKNOWN)
        return tf.tensor_scatter_nd_update(ids, misses, tf.where(found < 0, fallback, found))
