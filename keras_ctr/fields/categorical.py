import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.fields import histograms
from keras_ctr.fields.base import Field, fitted
from keras_ctr.fields.forms import Ids
from keras_ctr.fields.histograms import Histograms
from keras_ctr.fields.numeric import Rank
from keras_ctr.fields.sources import MOST_KEYED_VALUES, Source
from keras_ctr.fields.vocabulary import VocabularyField
from keras_ctr.parsing.reader import Reader, Tokens
from keras_ctr.parsing.tokens import matches

_MOST_STEPS = 32  # whole numbers with so few values are often the steps of a scale


@dataclasses.dataclass(eq=False)
class Categorical(VocabularyField):
    """One value a row, such as an id. Each frequent value gets a row of the table.

    Rare and unseen values share the unknown row. In a column of whole numbers they go to the bin of their size
    instead, so that counts with a long tail learn as well as ids do.

    Args:
        min_count: How often a value must occur to get a row. By default, the encoder's.
        max_size: The most values that get a row. By default all of a DataFrame's, and a million from files.
        size_bins: Whether rare whole numbers go to the bin of their size. Switch it off for ids in no order.

    Example:
        >>> from keras_ctr import FieldEncoder
        >>> encoder = FieldEncoder({"city": Categorical(min_count=2)}).fit({"city": ["Rome", "Rome", "Oslo"]})
        >>> encoder.transform({"city": ["Rome", "Oslo"]})["ids"].tolist()
        [[2], [0]]
    """

    size_bins: bool = True

    may_be_quantity: bool = fitted(False, saved=False)  # whether labels may yet show that inference was wrong

    @staticmethod
    def of_every_value(field: Field) -> Source:
        """For the statistics, which also know the values that are too rare for a row."""
        return Categorical(min_count=1, max_size=MOST_KEYED_VALUES, size_bins=False).reading_like(field)

    def sources(self) -> list[Source]:
        every_value = self.of_every_value(self)
        is_ordinal = self.whole_numbers and 2 < len(self.tokens) <= _MOST_STEPS
        return [every_value, Rank.of(self)] if is_ordinal and self.form is Ids else [every_value]

    def cross_tokens(self, read: Reader) -> Tokens:
        return self.own_tokens(read)

    def fitted_histograms(self, rows: int) -> Histograms:
        is_shared = self.value_counts.sum() != rows  # with a history, whose values are counted along with these
        return {} if is_shared else super().fitted_histograms(rows)

    def known_only(self, column: pd.Series) -> Any:
        codes, tokens = self.factorize(column.to_frame(self.name))
        is_new = (self.lookup(tokens) < self.first_token_id) & ~matches(tokens, "^$")
        return column.astype(object).mask(is_new[codes], self._unseen_value)

    def draw(self, rows: int, rng: np.random.Generator) -> list[str | None]:
        """A rare whole number is stood for by one that lies between whole numbers, and so is unseen."""
        rowless = [self._unseen_value, None, *map(str, [*self.edges[:1] - 0.5, *self.edges + 0.5])]
        ids, first = histograms.draw(self.value_counts, rows, rng).tolist(), self.first_token_id
        return [rowless[id] if id < first else self.tokens[id - first].as_py() for id in ids]

    @property
    def _unseen_value(self) -> str:
        return "(a value that training never saw)"
