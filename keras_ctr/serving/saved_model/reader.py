"""The reader of a SavedModel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import tensorflow as tf

from keras_ctr._legacy import frame_kinds
from keras_ctr.backend import tensors
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.base import Field
from keras_ctr.fields.categorical import Categorical
from keras_ctr.parsing import times, words
from keras_ctr.parsing.items import Items
from keras_ctr.parsing.reader import Array, Words, once
from keras_ctr.parsing.tokens import JOINT
from keras_ctr.parsing.vocabulary import Vocabulary
from keras_ctr.serving.export_reader import ExportReader
from keras_ctr.serving.saved_model import strings
from keras_ctr.serving.saved_model.arrays import TensorArray, TensorItems
from keras_ctr.serving.saved_model.lookup import Lookup
from keras_ctr.serving.symbolic import NotExportableError

T = TypeVar("T")


class Tables(list[tf.Module]):
    """The tables that an export reads. They outlast each trace, and are saved with it.

    Attributes:
        together: Vocabularies that one lookup serves: for a small request, the number of operations is the cost.
    """

    def __init__(self, encoder: FieldEncoder) -> None:
        fields = [*encoder.served_fields, *(encoder.statistics_.sources if encoder.statistics_ else ())]
        self.encoder, self.together = encoder, tuple(field for field in fields if isinstance(field, Categorical))
        self._made: dict[object, Any] = {}

    def reader(self, columns: Mapping[str, tf.Tensor]) -> TensorReader:
        return TensorReader(columns, self)

    def encode(self, columns: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """From a tensor for each column to a model's inputs."""
        arrays, _ = self.encoder.read(self.reader(columns), self.encoder.layout)
        return {key: array.tensor for key, array in arrays.items()}

    def kept(self, key: object, make: Callable[[], T]) -> T:
        if key not in self._made:
            with tf.init_scope():
                self._made[key] = make()
        return self._made[key]

    def lookup(self, vocabularies: tuple[Vocabulary, ...]) -> Lookup:
        lookup = self.kept(vocabularies, lambda: Lookup(vocabularies))
        if lookup not in self:
            self.append(lookup)
        return lookup


class TensorReader(ExportReader):
    """Its tokens are text. A column's are normalised only where that is needed, since a lookup does so by itself."""

    format = "a SavedModel"

    def __init__(self, columns: Mapping[str, tf.Tensor], tables: Tables) -> None:
        super().__init__(tables.encoder)
        self.columns, self.tables = columns, tables

    def __getitem__(self, name: str) -> TensorArray:
        return TensorArray(self.columns[name])

    def require(self, array: TensorArray, is_good: TensorArray, message: str, name: str) -> TensorArray:
        faults = tf.boolean_mask(self.columns[name], ~is_good.tensor)
        return TensorArray(tensors.asserted(array.tensor, is_good.tensor, f"{message}:", faults))

    def repeated(self, row: np.ndarray) -> TensorArray:
        return TensorArray(tf.broadcast_to(row, [tf.shape(next(iter(self.columns.values())))[0], *row.shape]))

    def run_own_code(self, field: Field) -> Any:
        if not frame_kinds.has_server(type(field)):
            raise NotExportableError("code on a DataFrame")
        encoded = self.tables.kept(field, lambda: field.server(self.tables))(self.columns)
        return tf.nest.map_structure(TensorArray, encoded)

    def tokens(self, name: str, floats: bool = False) -> str:
        """The column's name stands for them."""
        return name

    def _text(self, tokens: str | TensorArray, normal: bool = True) -> tf.Tensor:
        if not isinstance(tokens, str):
            return tokens.tensor
        return self.columns[tokens] if self.is_text(tokens) and not normal else self._normalized(tokens)

    @once
    def _normalized(self, name: str) -> tf.Tensor:
        return (strings.normalized if self.is_text(name) else strings.spelled)(self.columns[name])

    def matches(self, text: TensorArray, pattern: str) -> TensorArray:
        return TensorArray(tf.strings.regex_full_match(text.tensor, pattern))

    def quantities(self, text: TensorArray, money: bool) -> TensorArray:
        return TensorArray(strings.to_quantities(tf.strings.strip(text.tensor), money))

    @once
    def sizes(self, name: str) -> Array:
        return TensorArray(strings.to_numbers(self._text(name))) if self.is_text(name) else self[name]

    @once
    def seconds(self, name: str, format: str | None, unit: str | None, zone: str = "UTC") -> tuple[Array, Array]:
        if unit is not None:
            return self.unix_seconds(name, unit), True
        seconds, zoned = strings.to_seconds(self._text(name), format)
        return self.readable(seconds, ~np.isnan(seconds), name, f"not {times.described(format, None)}"), zoned

    def items(self, name: str, separator: str | None, bracketed: bool = False, weights: str | None = None) -> Items:
        lists = strings.split(self.columns[name], separator, bracketed)
        items = TensorItems.unweighted(lists)
        message = f"Column {weights!r} must hold one finite weight for each value of {name!r}."
        if weights is not None:
            cells = strings.split(self.columns[weights], separator, bracketed)
            with tf.control_dependencies([tf.debugging.assert_equal(cells.row_splits, lists.row_splits, message)]):
                given = tf.identity(cells.values)
            items.weights = TensorArray(strings.to_numbers(tf.strings.strip(given)) if self.is_text(weights) else given)
        items = items.where(TensorArray(tf.not_equal(lists.values, "")))  # which spares the padding the slower test
        items = items.where(~self.matches(items.values, " *"))
        if weights is not None:
            items.weights = TensorArray(tf.debugging.check_numerics(items.weights.tensor, message))
        return items

    def words(self, name: str, most: int, known: pa.Array) -> Words:
        single = tf.strings.split(words.spaced(self._text(name)))
        lengths, longest = single.row_lengths(), words.LONGEST_WHOLE_TEXT
        whole = words.WHOLE_TEXT + tf.strings.reduce_join(single[:, :longest], axis=1, separator=" ")
        whole = tf.where(lengths > longest, words.WHOLE_TEXT, tf.where(lengths > 0, whole, ""))
        single = single[:, :most]
        pairs = tf.strings.ngrams(single, 2)
        return Words(TensorArray(whole), TensorItems.unweighted(single), TensorItems.unweighted(pairs))

    def spell(self, numbers: TensorArray) -> TensorArray:
        digits = tf.strings.as_string(tf.cast(numbers.tensor, tf.int64))
        return TensorArray(tf.where(tf.math.is_nan(numbers.tensor), "", digits))

    def join(self, parts: Sequence[str | TensorArray]) -> TensorArray:
        return TensorArray(tf.strings.join(["", *map(self._text, parts), ""], JOINT))

    def lookup(self, vocabulary: Vocabulary, tokens: str | TensorArray) -> TensorArray:
        if isinstance(tokens, str) and tokens == vocabulary.name and vocabulary in self.tables.together:
            return TensorArray(self._looked_up_together()[vocabulary])
        return TensorArray(self.tables.lookup((vocabulary,))([self._text(tokens, normal=False)])[0])

    @once
    def _looked_up_together(self) -> dict[Vocabulary, tf.Tensor]:
        together = self.tables.together
        ids = self.tables.lookup(together)([self._text(vocabulary.name, normal=False) for vocabulary in together])
        return dict(zip(together, tf.unstack(ids, len(together)), strict=True))

    def hash(self, tokens: str | TensorArray, buckets: int) -> TensorArray:
        text = self._text(tokens)
        return TensorArray(tf.where(tf.equal(text, ""), np.int64(-1), tf.strings.to_hash_bucket_fast(text, buckets)))

    def find(self, keys: np.ndarray, numbers: TensorArray) -> TensorArray:
        table, wanted = tf.constant(keys), numbers.tensor
        places = tf.reshape(tf.searchsorted(table, tf.reshape(wanted, [-1])), tf.shape(wanted))
        return TensorArray(tf.where(tf.equal(tf.gather(table, places), wanted), places, len(keys) - 1))

    def take(self, table: np.ndarray, places: TensorArray) -> TensorArray:
        return places.places_in(table)
