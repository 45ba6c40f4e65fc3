from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from keras_ctr.fields.base import MISSING, RESERVED, UNKNOWN, Field, Quick, Server, fitted, require_count
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.forms import Bag, Bags, Form, Slot
from keras_ctr.fields.onnx import strings
from keras_ctr.fields.onnx.graph import Value, concatenate, repeated, where
from keras_ctr.fields.onnx.inputs import RawInputs
from keras_ctr.fields.request import Request
from keras_ctr.fields.tally import Tallies
from keras_ctr.fields.token_index import TokenIndex
from keras_ctr.fields.vocabulary import Lookup, VocabularyField
from keras_ctr.parsing import tokens as spelling
from keras_ctr.parsing import words

_LONGEST_NAME = 12  # words
_NAME = "="  # before the token of a whole text; no word has this sign
_FEWEST_OF_A_PAIR = 5  # a rarer pair costs time and rows, and L2 would leave it next to nothing


class _Terms(NamedTuple):
    """Terms of some texts: `tokens[codes]` spells them, and `texts` says where each stands, in rising order."""

    codes: np.ndarray
    tokens: pa.Array
    texts: np.ndarray


class _Found(NamedTuple):
    """The rows of some terms, and the text in which each stands."""

    ids: np.ndarray
    texts: np.ndarray


@dataclasses.dataclass(eq=False, kw_only=True)
class Text(VocabularyField):
    """A title, a query or a review, in any script. Letter case and punctuation do not count.

    Its vector is the sum of the rows of its words and its frequent pairs of words, over the root of its length. A
    text of up to twelve words that occurs often also has a row of its own, as an id does.

    Args:
        pairs: Whether pairs of neighbouring words count, such as "not good".
        max_length: Only the first so many words count.
        min_count: How often a word must occur to get a row. By default, the encoder's.
        max_size: The most words, pairs and whole texts that get a row.

    Example:
        >>> from keras_ctr import FieldEncoder
        >>> encoder = FieldEncoder({"query": Text()}).fit({"query": ["Red shoes", "red hat"]})
        >>> first, second = encoder.transform({"query": ["red shoes", "RED, shoes!"]})["bag_0_ids"]
        >>> bool((first == second).all())
        True
    """

    form: ClassVar[type[Form]] = Bags

    pairs: bool = True
    max_length: int = 256

    rows: int = fitted(0)  # that it was fitted on

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("max_length", self.max_length)

    def _terms(self, texts: pa.Array) -> tuple[pa.Array, _Terms, _Terms]:
        """The token of each whole text, which is empty if it has no words and null if many; its words; its pairs."""
        codes, tokens, owners = words.split(texts)
        lengths = np.bincount(owners, minlength=len(texts))
        offsets = np.append(0, np.cumsum(lengths))
        joined = pc.binary_join(pa.LargeListArray.from_arrays(offsets, tokens.take(codes)), _text(" "))
        names = pc.if_else(lengths > 0, pc.binary_join_element_wise(_text(_NAME), joined, _text("")), joined)
        names = pc.if_else(lengths <= _LONGEST_NAME, names, None)

        kept = np.arange(len(codes)) - offsets[owners] < self.max_length
        codes, owners = codes[kept], owners[kept]
        firsts = np.flatnonzero((owners[1:] == owners[:-1]) & self.pairs)
        pair_codes, pairs = pd.factorize(codes[firsts] * len(tokens) + codes[firsts + 1])
        halves = [tokens.take(half) for half in np.divmod(pairs, max(len(tokens), 1))]
        pair_tokens = pc.binary_join_element_wise(*halves, _text(" "))
        return names, _Terms(codes, tokens, owners), _Terms(pair_codes, pair_tokens, owners[firsts])

    def observe(self, frame: pd.DataFrame, tallies: Tallies) -> None:
        codes, texts = spelling.factorize(frame[self.name])
        repeats = np.bincount(codes, minlength=len(texts))
        names, *parts = self._terms(texts)
        short = names.is_valid().to_numpy(zero_copy_only=False)
        tallies.of(self).add_counts(names.filter(short), repeats[short])
        for terms in parts:
            tallies.of(self).add_counts(terms.tokens, np.bincount(terms.codes, repeats[terms.texts], len(terms.tokens)))

    def _deserving(self, tokens: pa.Array, counts: np.ndarray, room: int | None) -> np.ndarray:
        rare_pair = spelling.matches(tokens, f"^[^{_NAME}].* ") & (counts < _FEWEST_OF_A_PAIR)
        return super()._deserving(tokens, np.where(rare_pair, 0, counts), room)

    def finish(self, tallies: Tallies, rows: int) -> None:
        self.min_count = self.min_count or (2 if rows >= 100 else 1)  # also where the words are numbers
        super().finish(tallies, rows)
        self.rows = rows

    @property
    def missing_share(self) -> float:
        return self.counts[MISSING] / self.rows

    def sources(self) -> list[Field]:
        """Texts that repeat are ids, so they get statistics as ids do."""
        names = self.counts[RESERVED:][spelling.matches(self.tokens, f"^{_NAME}")]
        return [Categorical.of_every_value(self)] if names.sum() > self.rows / 2 else []

    def cross_tokens(self, frame: pd.DataFrame) -> tuple[np.ndarray, pa.Array]:
        return spelling.factorize(frame[self.name])

    def quick_cross_tokens(self, request: Request) -> list[str]:
        return spelling.spelled(*request.tokens(self.name))

    def cross_tensor(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return spelling.respell_tensor(inputs[self.name])

    def cross_onnx(self, inputs: RawInputs) -> Value:
        return inputs[self.name]

    def l2_scales(self) -> np.ndarray:
        """Halfway, by ratio, between the prior of an id for each word's effect and that for the whole text's."""
        names = np.append([True] * RESERVED, spelling.matches(self.tokens, f"^{_NAME}"))
        terms_a_text = self.counts[~names].sum() / self.rows
        return np.where(names, 1, max(terms_a_text, 1) ** -0.5)

    def factorize(self, frame: pd.DataFrame) -> tuple[np.ndarray, pa.Array]:
        """The words."""
        codes, texts = spelling.factorize(frame[self.name])
        return words.split(texts.take(codes))[:2]

    def slot(self, positions: Mapping[str, int]) -> Slot:
        return super().slot(positions)._replace(only_first_is_new=True)

    def encode(self, frame: pd.DataFrame) -> Bag:
        codes, texts = spelling.factorize(frame[self.name])
        names, *parts = self._terms(texts)
        single, pairs = (_Found(self.lookup(terms.tokens)[terms.codes], terms.texts) for terms in parts)
        return _bag(self.lookup(names.fill_null(_NAME)), single, pairs, codes)

    def quick_encoder(self) -> Quick:
        index = TokenIndex(self)

        def find(terms: list[list[str]]) -> _Found:
            texts = np.repeat(np.arange(len(terms)), list(map(len, terms)))
            return _Found(index(list(itertools.chain.from_iterable(terms))), texts)

        def encode(request: Request) -> Bag:
            codes, tokens = request.tokens(self.name)
            texts = words.split_few(tokens)
            names = [_NAME + " ".join(text) * (len(text) <= _LONGEST_NAME) if text else "" for text in texts]
            single = [text[: self.max_length] for text in texts]
            pairs = [list(map(" ".join, itertools.pairwise(text))) if self.pairs else [] for text in single]
            return _bag(index(names), find(single), find(pairs), codes)

        return encode

    def server(self, lookups: list[tf.Module]) -> Server:
        lookup = Lookup([self])
        lookups.append(lookup)

        def find(terms: tf.RaggedTensor) -> tf.RaggedTensor:
            return terms.with_flat_values(lookup([terms.flat_values])[0])

        def serve(inputs: Mapping[str, tf.Tensor]) -> Bag:
            single = words.split_tensor(spelling.respell_tensor(inputs[self.name]))
            lengths = single.row_lengths()
            names = _NAME + tf.strings.reduce_join(single[:, :_LONGEST_NAME], axis=1, separator=" ")
            names = tf.where(lengths > _LONGEST_NAME, _NAME, tf.where(lengths > 0, names, ""))
            single = single[:, : self.max_length]
            ids = find(single)
            if self.pairs:
                pairs = find(tf.strings.ngrams(single, 2))
                ids = tf.concat([ids, tf.ragged.boolean_mask(pairs, tf.not_equal(pairs, UNKNOWN))], axis=1)
            scales = tf.math.rsqrt(tf.cast(single.row_lengths(), tf.float32))
            weights = ids.with_flat_values(tf.gather(scales, ids.value_rowids())).to_tensor()
            ids = tf.concat([lookup([names])[0][:, None], ids.to_tensor()], axis=1)
            return Bag(ids, tf.pad(weights, [[0, 0], [1, 0]], constant_values=1))

        return serve

    def encode_onnx(self, inputs: RawInputs) -> Bag:
        found = words.split_onnx(inputs[self.name], max(self.max_length, _LONGEST_NAME + 1), self.tokens)
        found = strings.widened(found)
        single = found[:, : self.max_length]
        pairs = [single[:, :-1] + (" " + single[:, 1:])] if self.pairs else []
        ids = self.lookup_onnx(concatenate([_name_onnx(found), single, *pairs], axis=1))

        is_word = (~single.equals("")).astype(np.float32)
        counted = concatenate([is_word, *(is_word[:, 1:] for _ in pairs)], axis=1)
        needs_no_row = concatenate([is_word, *(is_word[:, 1:] * 0 for _ in pairs)], axis=1) > 0
        scale = is_word.sum_of_rows().clip(1, np.inf).op("Sqrt")
        weights = where(needs_no_row | (ids[:, 1:] > UNKNOWN), counted / scale, 0)
        return Bag(ids, concatenate([repeated(np.ones(1, np.float32), ids), weights], axis=1))

    def onnx_terms(self) -> dict[str, str]:
        return {self.name: "Text as it is. Reading it needs ONNX Runtime's own operator com.microsoft.Tokenizer."}

    def example(self) -> dict[str, Any]:
        return {self.name: self.commonest().removeprefix(_NAME)}

    def describe(self) -> str:
        names = spelling.matches(self.tokens, f"^{_NAME}")
        pairs = spelling.matches(self.tokens, " ") & ~names
        return f"{(~names & ~pairs).sum():,} words, {pairs.sum():,} pairs, {names.sum():,} whole texts"


def _bag(names: np.ndarray, single: _Found, pairs: _Found, codes: np.ndarray) -> Bag:
    """The texts at `codes`, each with its own row first. An unknown word counts as one; an unknown pair is left out."""
    known = pairs.ids != UNKNOWN
    ids, owners = np.append(single.ids, pairs.ids[known]), np.append(single.texts, pairs.texts[known])
    order = np.argsort(owners, kind="stable")
    ids, owners = ids[order], owners[order]
    places = 1 + np.arange(len(ids)) - np.searchsorted(owners, owners)

    shape = (len(names), places.max(initial=0) + 1)
    bag = Bag(np.zeros(shape, np.int32), np.zeros(shape, np.float32))
    bag.ids[:, 0], bag.weights[:, 0] = names, 1
    bag.ids[owners, places] = ids
    bag.weights[owners, places] = np.bincount(single.texts)[owners] ** -0.5
    return Bag(bag.ids[codes], bag.weights[codes])


def _name_onnx(found: Value) -> Value:
    """The token of each whole text, `(n, 1)`, from its words."""
    first = strings.widened(found[:, : _LONGEST_NAME + 1], _LONGEST_NAME)[:, : _LONGEST_NAME + 1]
    absent = first.equals("")
    spaced = where(absent, "", first.alike([_NAME, *" " * _LONGEST_NAME]) + first)
    return where(absent[:, -1], strings.joined(spaced, _LONGEST_NAME), _NAME)[:, None]


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, spelling.TEXT)
