import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_ctr.fields.base import MISSING, RESERVED, UNKNOWN, Field, fitted, require_count
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.forms import Bag, Bags, Form, Slot
from keras_ctr.fields.histograms import Histograms
from keras_ctr.fields.sources import Source
from keras_ctr.fields.tally import Tallies
from keras_ctr.fields.vocabulary import VocabularyField
from keras_ctr.parsing import words
from keras_ctr.parsing.arrow_reader import ArrowReader
from keras_ctr.parsing.reader import Reader, Tokens
from keras_ctr.parsing.tokens import factorize, matches
from keras_ctr.parsing.words import WHOLE_TEXT

_FEWEST_OF_A_PAIR = 5  # a rarer pair costs time and rows, and L2 would leave it next to nothing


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

    def encode(self, read: Reader) -> Bag:
        """The row of the whole text comes first. An unknown word counts as one, and an unknown pair is left out."""
        whole, single, pairs, text_of_row = read.words(self.name, self.max_length, self.tokens)
        found = read.lookup_all(self, [whole, single.values, pairs.values] if self.pairs else [whole, single.values])
        terms = single.with_values(found[1])
        if self.pairs:
            terms = terms.followed_by(pairs.with_values(found[2]).where(found[2] != UNKNOWN))
        scales = (np.maximum(single.sums(single.weights), 1) ** -0.5).astype(np.float32)
        ids = np.concatenate([found[0][:, None], terms.padded(terms.values)], axis=1)
        weights = np.concatenate([np.ones_like(scales)[:, None], terms.padded(terms.spread(scales))], axis=1)
        return Bag(ids[text_of_row], weights[text_of_row])

    def observe(self, frame: pd.DataFrame, tallies: Tallies) -> None:
        whole, single, pairs, text_of_row = ArrowReader(frame).words(self.name, self.max_length, self.tokens)
        repeats = np.bincount(np.asarray(text_of_row), minlength=len(whole.distinct))
        is_short = ~matches(whole.distinct, f"^{WHOLE_TEXT}$")
        tallies.of(self).add_counts(whole.distinct.filter(is_short), repeats[is_short])
        for terms in (single, pairs) if self.pairs else (single,):
            codes, tokens = terms.values
            tallies.of(self).add_counts(tokens, np.bincount(codes, terms.spread(repeats), len(tokens)))

    def _deserving(self, tokens: pa.Array, counts: np.ndarray, room: int | None) -> np.ndarray:
        rare_pair = matches(tokens, f"^[^{WHOLE_TEXT}].* ") & (counts < _FEWEST_OF_A_PAIR)
        return super()._deserving(tokens, np.where(rare_pair, 0, counts), room)

    def finish(self, tallies: Tallies, rows: int) -> None:
        self.min_count = self.min_count or (2 if rows >= 100 else 1)  # also where the words are numbers
        super().finish(tallies, rows)
        self.rows = rows

    @property
    def missing_share(self) -> float:
        return self.counts[MISSING] / self.rows

    def sources(self) -> list[Source]:
        """Texts that repeat are ids, so they get statistics as ids do."""
        whole = self.counts[RESERVED:][matches(self.tokens, f"^{WHOLE_TEXT}")]
        return [Categorical.of_every_value(self)] if whole.sum() > self.rows / 2 else []

    def cross_tokens(self, read: Reader) -> Tokens:
        return read.tokens(self.name)

    def l2_scales(self) -> np.ndarray:
        """Halfway, by ratio, between the prior of an id for each word's effect and that for the whole text's."""
        whole = np.append([True] * RESERVED, matches(self.tokens, f"^{WHOLE_TEXT}"))
        terms_a_text = self.counts[~whole].sum() / self.rows
        return np.where(whole, 1, max(terms_a_text, 1) ** -0.5)

    def factorize(self, frame: pd.DataFrame) -> tuple[np.ndarray, pa.Array]:
        """The words, and "" for each missing text."""
        codes, texts = factorize(frame[self.name])
        blanks = np.count_nonzero(matches(texts, "^$")[codes])
        codes, tokens, _ = words.split(texts.take(codes))
        return np.append(codes, np.full(blanks, len(tokens))), pa.concat_arrays([tokens, pa.array([""], tokens.type)])

    def slot(self, positions: Mapping[str, int]) -> Slot:
        return super().slot(positions)._replace(only_first_is_new=True)

    def example(self) -> dict[str, Any]:
        return {self.name: self.commonest().removeprefix(WHOLE_TEXT)}

    def describe(self) -> str:
        whole = matches(self.tokens, f"^{WHOLE_TEXT}")
        pairs = matches(self.tokens, " ") & ~whole
        return f"{(~whole & ~pairs).sum():,} words, {pairs.sum():,} pairs, {whole.sum():,} whole texts"

    def fitted_histograms(self, rows: int) -> Histograms:
        """Its counts are of terms, and say little of the rows."""
        return Field.fitted_histograms(self, rows)
