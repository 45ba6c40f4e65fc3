"""The reader for tables, which works on whole columns with pandas and Arrow. It reads each distinct value once."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from keras_ctr._system.libraries import tensorflow_for
from keras_ctr.parsing import times, words
from keras_ctr.parsing.errors import refuse
from keras_ctr.parsing.items import Items, flatten
from keras_ctr.parsing.numbers import NO_NUMBER, read_numbers
from keras_ctr.parsing.reader import Array, Reader, Words, once
from keras_ctr.parsing.tokens import JOINT, LARGE_FLOAT, TEXT, Coded, combined, factorize, matches, to_numbers
from keras_ctr.parsing.vectors import read_vectors
from keras_ctr.parsing.vocabulary import Vocabulary


class ArrowReader(Reader):
    """Reads a DataFrame. `read[name]` is a column as it stands."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.results = frame, {}

    def __getitem__(self, name: str) -> pd.Series:
        return self.frame[name]

    def __len__(self) -> int:
        return len(self.frame)

    def tokens(self, name: str, floats: bool = False) -> Coded:
        codes, tokens = factorize(self[name])
        if floats and (large := matches(tokens, LARGE_FLOAT)).any():
            whole = [f"{number:.0f}" for number in to_numbers(tokens.filter(large))]
            tokens = pc.replace_with_mask(tokens, large, pa.array(whole, tokens.type))
        return Coded(codes, tokens)

    def numbers(self, name: str, money: bool = False, strict: bool = True) -> np.ndarray:
        numbers, unreadable = read_numbers(self[name], money)
        if strict:
            refuse(self[name], unreadable, "which is not a number such as 1234.5 (no decimal comma, grouping or unit)")
        return numbers

    def sizes(self, name: str) -> np.ndarray:
        if self[name].dtype.kind in "iu":
            return read_numbers(self[name])[0]
        codes, tokens = factorize(self[name])
        return to_numbers(tokens)[codes]

    def is_gap(self, name: str) -> Array:
        codes, tokens = factorize(self[name])
        return matches(tokens, NO_NUMBER)[codes]

    @once
    def seconds(self, name: str, format: str | None, unit: str | None, zone: str = "UTC") -> tuple[np.ndarray, Array]:
        return times.read_seconds(self[name], format, unit)

    def items(self, name: str, separator: str | None, bracketed: bool = False, weights: str | None = None) -> Items:
        values, lengths = flatten(self[name], separator, bracketed)
        codes, tokens = factorize(values)
        items = Items.flat(Coded(codes, tokens), np.repeat(np.arange(len(self)), lengths), len(self))
        is_present = ~matches(tokens, "^$")[codes]
        if weights is not None:
            values, weight_lengths = flatten(self[weights], separator, bracketed)
            refuse(self[weights], weight_lengths != lengths, f"which has not one weight for each value of {name!r}")
            items.weights = read_numbers(values.infer_objects())[0]
            is_bad = is_present & ~(np.abs(items.weights) <= np.finfo(np.float32).max)
            refuse(self[weights], items.sums(is_bad) > 0, "but weights must be finite numbers")
        return items.where(is_present)

    def words(self, name: str, most: int, known: pa.Array) -> Words:
        text_of_row, texts = factorize(self[name])
        codes, tokens, owners = words.split(texts)
        whole = _whole_texts(tokens.take(codes), np.bincount(owners, minlength=len(texts)))
        single = Items.flat(Coded(codes, tokens), owners, len(texts))
        single = single.where(single.places() < most)
        return Words(Coded(np.arange(len(texts)), whole), single, _pairs(single), text_of_row)

    def vectors(self, name: str, length: int) -> np.ndarray:
        return read_vectors(self[name], length)

    def spell(self, numbers: np.ndarray) -> Coded:
        return Coded(*factorize(pd.Series(numbers)))

    def join(self, parts: Sequence[Coded]) -> Coded:
        codes = combined(*(part.codes for part in parts))
        firsts = np.unique(codes, return_index=True)[1]
        return Coded(codes, _joined("", *(pc.take(part.distinct, part.codes[firsts]) for part in parts), "", by=JOINT))

    def lookup(self, vocabulary: Vocabulary, tokens: Coded) -> np.ndarray:
        return vocabulary.lookup(tokens.distinct)[tokens.codes]

    def hash(self, tokens: Coded, buckets: int) -> np.ndarray:
        tf = tensorflow_for("A Hashed field")  # saved models depend on its hash
        distinct = np.asarray(tokens.distinct, object)
        found = tf.strings.to_hash_bucket_fast(tf.constant(distinct, tf.string), buckets).numpy()
        return np.where(distinct == "", -1, found)[tokens.codes]

    def find(self, keys: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        found = np.empty(numbers.shape, np.int32)
        for line, wanted in zip(found, numbers, strict=True):
            codes, distinct = pd.factorize(wanted)
            places = np.searchsorted(keys, distinct)
            line[:] = np.where(keys[places] == distinct, places, len(keys) - 1)[codes]
        return found

    def take(self, table: np.ndarray, places: np.ndarray) -> np.ndarray:
        return table.take(places)

    def stack(self, vectors: Sequence[np.ndarray], axis: int = 0, dtype: DTypeLike | None = None) -> np.ndarray:
        return np.array(vectors, dtype).swapaxes(0, axis)


def _whole_texts(tokens: pa.Array, lengths: np.ndarray) -> pa.Array:
    """From the words of all texts, and the number in each."""
    lists = pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths)), tokens)
    whole = _joined(words.WHOLE_TEXT, pc.binary_join(lists, pa.scalar(" ", TEXT)), by="")
    return pc.if_else(lengths > words.LONGEST_WHOLE_TEXT, words.WHOLE_TEXT, pc.if_else(lengths > 0, whole, ""))


def _pairs(single: Items) -> Items:
    codes, tokens = single.values
    firsts = np.flatnonzero(single.owners[1:] == single.owners[:-1])
    pair_codes, pairs = pd.factorize(codes[firsts] * len(tokens) + codes[firsts + 1])
    halves = [tokens.take(half) for half in np.divmod(pairs, max(len(tokens), 1))]
    return Items.flat(Coded(pair_codes, _joined(*halves, by=" ")), single.owners[firsts], single.count)


def _joined(*parts: pa.Array | str, by: str) -> pa.Array:
    return pc.binary_join_element_wise(*(pa.scalar(p, TEXT) if isinstance(p, str) else p for p in (*parts, by)))
