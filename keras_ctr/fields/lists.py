"""Fields with several values a row."""

from __future__ import annotations

import dataclasses
import itertools
import warnings
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf

from keras_ctr.fields.base import Field, Quick, Server, fitted, refuse, require_count
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.forms import Bag, Bags, Form, Slot
from keras_ctr.fields.onnx import strings
from keras_ctr.fields.onnx.graph import Value, concatenate, required, where
from keras_ctr.fields.onnx.inputs import RawInputs
from keras_ctr.fields.request import Request
from keras_ctr.fields.tally import Tallies
from keras_ctr.fields.token_index import TokenIndex
from keras_ctr.fields.vocabulary import Lookup, VocabularyField
from keras_ctr.parsing import brackets
from keras_ctr.parsing import tokens as spelling
from keras_ctr.parsing.items import MAX_LIST_LENGTH, flatten, holds_lists
from keras_ctr.parsing.numbers import read_numbers

_LARGE_WEIGHT = 1000


@dataclasses.dataclass(eq=False, kw_only=True)
class ListField(Field):
    """Reads lists, drops their missing items, cuts them, and pools what is left. An empty list is a missing value."""

    form: ClassVar[type[Form]] = Bags
    takes_lists: ClassVar[bool] = True
    keeps_last: ClassVar[bool] = False

    separator: str | None = None
    max_length: int = 256
    pooling: str = "mean"
    weights: Hashable | None = None

    from_text: bool = fitted(False)  # whether the export takes text to split, and not padded lists
    bracketed: bool = fitted(False, reading=True)  # whether that text is like `[3, 7]`

    def __post_init__(self) -> None:
        require_count("max_length", self.max_length)
        if self.pooling not in ("mean", "sum"):
            raise ValueError(f"`pooling` must be 'mean' or 'sum'. Received: pooling={self.pooling!r}")
        if self.separator == "":
            raise ValueError("`separator` must not be empty.")
        self.weights = None if self.weights is None else str(self.weights)

    @property
    def vocabulary(self) -> VocabularyField:
        raise NotImplementedError

    @property
    def inputs(self) -> dict[str, tf.TensorSpec]:
        shape = [None] if self.from_text else [None, None]
        inputs = {self.name: tf.TensorSpec(shape, tf.string)}
        if self.weights is not None:
            inputs[str(self.weights)] = tf.TensorSpec(shape, tf.string if self.from_text else tf.float64)
        return inputs

    @property
    def side_columns(self) -> list[str]:
        return [] if self.weights is None else [str(self.weights)]

    def observe(self, frame: pd.DataFrame, tallies: Tallies) -> None:
        tallies.of(self.vocabulary).add(*self.factorize(frame))

    def example(self) -> dict[str, Any]:
        """A list starts with a blank, since TensorFlow Serving may pad it with its tensor's first element."""
        value = self.vocabulary.commonest()
        cells = [value, "1" if value else ""] if self.from_text else [["", value], [0.0, 1.0]]
        return dict(zip(self.inputs, cells, strict=False))

    def prepare(self, sample: pd.DataFrame) -> None:
        column = sample[self.name]
        as_text = not holds_lists(column)
        if as_text and (separator := brackets.separator_in(spelling.factorize(column)[1])):
            self.separator, self.bracketed = separator, True
        self.from_text = as_text and self.separator is not None

    def factorize(self, frame: pd.DataFrame) -> tuple[np.ndarray, pa.Array]:
        codes, tokens, rows, _, _ = self._read(frame)
        empty = len(frame) - np.count_nonzero(np.bincount(rows))
        return np.append(codes, np.full(empty, len(tokens) - 1)), tokens

    def _read(self, frame: pd.DataFrame) -> tuple[np.ndarray, pa.Array, np.ndarray, np.ndarray, np.ndarray]:
        """For the items that count: their codes, the tokens, and their rows, places in the row and weights."""
        items, lengths = flatten(frame[self.name], self.separator, self.bracketed)
        codes, tokens = spelling.factorize(items)
        rows = np.repeat(np.arange(len(frame)), lengths)
        real = ~spelling.matches(tokens, "^$")[codes]
        weights = np.ones(len(codes)) if self.weights is None else self._read_weights(frame, lengths, rows, real)
        kept, places = self._cut(rows, real)
        return codes[kept], tokens, rows[kept], places, weights[kept]

    def _cut(self, rows: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the items that count, and the place of each in its row."""
        rows = rows[real]
        lengths = np.bincount(rows)
        places = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
        if self.keeps_last:
            places -= np.maximum(lengths - self.max_length, 0)[rows]
        kept = (places >= 0) & (places < self.max_length)
        return np.flatnonzero(real)[kept], places[kept]

    def _read_weights(self, frame: pd.DataFrame, lengths: np.ndarray, rows: np.ndarray, real: np.ndarray) -> np.ndarray:
        column = frame[str(self.weights)]
        items, weight_lengths = flatten(column, self.separator, self.bracketed)
        refuse(column, weight_lengths != lengths, f"which has not one weight for each value of {self.name!r}")
        weights = read_numbers(items.infer_objects())[0]
        bad = real & ~(np.abs(weights) <= np.finfo(np.float32).max)
        refuse(column, np.bincount(rows[bad], minlength=len(frame)) > 0, "but weights must be finite numbers")
        if self.pooling == "sum" and np.abs(weights[real]).max(initial=0) > _LARGE_WEIGHT:
            warnings.warn(
                f"Column {column.name!r} has values above {_LARGE_WEIGHT:,}. They multiply the vectors as they are, "
                "which swamps the other fields: scale them to about 1.",
                stacklevel=2,
            )
        return weights

    def encode(self, frame: pd.DataFrame) -> Bag:
        codes, tokens, rows, places, weights = self._read(frame)
        return self._bag(self.vocabulary.lookup(tokens)[codes], weights, rows, places, len(frame))

    def _bag(self, ids: np.ndarray, weights: np.ndarray, rows: np.ndarray, places: np.ndarray, count: int) -> Bag:
        if self.pooling == "mean":
            totals = np.bincount(rows, np.abs(weights), count)
            weights = weights / np.where(totals > 0, totals, 1)[rows]
        shape = (count, places.max(initial=0) + 1)
        bag = Bag(np.zeros(shape, np.int32), np.zeros(shape, np.float32))
        bag.ids[:, 0], bag.weights[:, 0] = self.vocabulary.missing_id, 1
        bag.ids[rows, places], bag.weights[rows, places] = ids, weights
        return bag

    def quick_encoder(self) -> Quick:
        index = TokenIndex(self.vocabulary)

        def encode(request: Request) -> Bag:
            cells = None if self.weights is not None else self._quick_cells(request)
            if cells is None or max(map(len, cells)) > MAX_LIST_LENGTH:
                return self.encode(request.frame(self.inputs))
            items = list(itertools.chain.from_iterable(cells))
            codes, tokens = spelling.factorize_few(items, lambda: pd.Series(items, dtype=object, name=self.name))
            rows = np.repeat(np.arange(len(cells)), list(map(len, cells)))
            kept, places = self._cut(rows, np.fromiter(map(bool, tokens), bool)[codes])
            return self._bag(index(tokens)[codes[kept]], np.ones(len(kept)), rows[kept], places, len(cells))

        return encode

    def _quick_cells(self, request: Request) -> list[Any] | None:
        """The items of each cell, unless lists and text are mixed or it is not known how text is split."""
        cells = request.cells(self.name)
        are_lists = [isinstance(cell, spelling.LIST_TYPES) for cell in cells]
        if all(is_list or cell is None for is_list, cell in zip(are_lists, cells, strict=True)):
            return [() if cell is None else cell for cell in cells]
        if any(are_lists) or self.separator is None:
            return None
        (codes, texts), separator = request.tokens(self.name), self.separator
        if self.bracketed:
            texts = brackets.unwrap(pa.array(texts, spelling.TEXT), separator).to_pylist()
            separator = brackets.SEPARATOR
        return [texts[code].split(separator) for code in codes.tolist()]

    def is_one_cell(self, values: Any, candidates: int | None) -> bool:
        """Where cells are text, such as "war|drama", a list of texts may as well be a cell for each candidate."""
        if not super().is_one_cell(values, candidates):
            return False
        if not self.from_text:
            return True
        mark = "[" if self.bracketed else str(self.separator)
        if any(isinstance(value, str) and mark in value for value in values):
            return False
        return self.bracketed or self.keeps_last or len(values) != candidates

    def server(self, lookups: list[tf.Module]) -> Server:
        lookup = Lookup([self.vocabulary])
        lookups.append(lookup)

        def serve(inputs: Mapping[str, tf.Tensor]) -> Bag:
            # The items stay in one flat list until they are cut, so one long cell costs the others nothing.
            items = self._serve_items(inputs[self.name])
            kept = self._serve_cut(items)
            weights = (
                tf.ones_like(kept, tf.float64) if self.weights is None else self._serve_weights(inputs, items, kept)
            )
            rows, count = tf.gather(items.value_rowids(), kept), items.nrows()
            if self.pooling == "mean":
                totals = tf.math.unsorted_segment_sum(tf.abs(weights), rows, count)
                weights = tf.math.divide_no_nan(weights, tf.gather(totals, rows))
            ids = lookup([tf.gather(items.flat_values, kept)])[0]
            ragged = tf.RaggedTensor.from_value_rowids(ids, rows, count, validate=False)
            empty = tf.cast(tf.equal(ragged.row_lengths(), 0), tf.float64)[:, None]
            ids = tf.pad(ragged.to_tensor(), [[0, 0], [0, 1]], constant_values=self.vocabulary.missing_id)
            weights = tf.concat([ragged.with_values(weights).to_tensor(), empty], axis=1)
            return Bag(ids, tf.cast(weights, tf.float32))

        return serve

    def _serve_items(self, cells: tf.Tensor) -> tf.RaggedTensor:
        if not self.from_text:
            return tf.RaggedTensor.from_tensor(cells)
        if self.bracketed:
            return tf.strings.split(brackets.unwrap_tensor(cells, str(self.separator)), brackets.SEPARATOR)
        return tf.strings.split(cells, self.separator)

    def _serve_cut(self, items: tf.RaggedTensor) -> tf.Tensor:
        """The positions of the items that count."""
        real = tf.where(tf.not_equal(items.flat_values, ""))[:, 0]
        real = tf.boolean_mask(real, ~tf.strings.regex_full_match(tf.gather(items.flat_values, real), " *"))
        rows = tf.gather(items.value_rowids(), real)
        places = tf.range(tf.size(rows, tf.int64))
        if self.keeps_last:
            places = tf.searchsorted(rows, rows, "right", tf.int64) - 1 - places
        else:
            places -= tf.searchsorted(rows, rows, "left", tf.int64)
        return tf.boolean_mask(real, places < self.max_length)

    def _serve_weights(self, inputs: Mapping[str, tf.Tensor], items: tf.RaggedTensor, kept: tf.Tensor) -> tf.Tensor:
        cells = self._serve_items(inputs[str(self.weights)])
        message = f"Column {self.weights!r} must hold one finite weight for each value of {self.name!r}."
        with tf.control_dependencies([tf.debugging.assert_equal(cells.row_splits, items.row_splits, message)]):
            weights = tf.gather(cells.flat_values, kept)
        if self.from_text:
            weights = spelling.to_number_tensor(tf.strings.strip(weights))
        return tf.debugging.check_numerics(weights, message)

    def encode_onnx(self, inputs: RawInputs) -> Bag:
        """A last column of "" holds the missing value of an empty list."""
        cells = self._items_onnx(inputs[self.name])
        items = strings.widened(strings.respelled(cells))
        real = ~items.equals("")
        places = real.astype(np.int64).op("CumSum", np.int64(1), reverse=int(self.keeps_last))
        kept = (real & (places < self.max_length + 1))[:, :-1]
        weights = kept.astype(np.float64) if self.weights is None else self._weights_onnx(inputs, real[:, :-1], kept)
        if self.pooling == "mean":
            totals = abs(weights).sum_of_rows()
            weights = weights / where(totals > 0, totals, 1)
        empty = real.astype(np.float64).sum_of_rows().equals(0).astype(np.float64)
        return Bag(self.vocabulary.lookup_onnx(items), concatenate([weights, empty], axis=1))

    def _items_onnx(self, cells: Value) -> Value:
        if not self.from_text:
            return cells
        separator = str(self.separator)
        return brackets.items_onnx(cells, separator) if self.bracketed else strings.split(cells, separator)[0]

    def _weights_onnx(self, inputs: RawInputs, real: Value, kept: Value) -> Value:
        weights = self._items_onnx(inputs[str(self.weights)])
        if self.from_text:
            weights = strings.to_numbers(strings.respelled(weights))
        message = f"Column {self.weights!r} must hold one finite weight for each value of {self.name!r}"
        weights = required(weights, weights.shape().equals(kept.shape()), message)
        return required(where(kept, weights, 0), ~real | weights.is_finite(), message)

    def onnx_terms(self) -> dict[str, str]:
        if not self.from_text:
            return dict.fromkeys(self.inputs, 'Lists, padded to one length: values with "", weights with 0.')
        if self.bracketed:
            needs = "Reading them needs ONNX Runtime's own operator com.microsoft.Tokenizer."
            return dict.fromkeys(self.inputs, f"Lists as text in brackets. {needs}")
        return dict.fromkeys(self.inputs, f"Lists as text, with {self.separator!r} between the values.")


@dataclasses.dataclass(eq=False, kw_only=True)
class MultiValued(ListField, VocabularyField):
    """A set of values, such as genres or tags: cells that hold lists, text such as `[3, 7]`, or text with a separator.

    Args:
        separator: What stands between the values of a text cell.
        pooling: "mean" or "sum" of the values' vectors. With weights, the mean divides by the sum of their sizes.
        weights: The column that holds one weight for each value, in the same form.
        max_length: Only the first so many values of a cell count.
        interact: Whether the values of one cell also form pairs with each other, as the features of libFM do.
        min_count: As in `Categorical`.
        max_size: As in `Categorical`.

    Example:
        >>> from keras_ctr import FieldEncoder
        >>> encoder = FieldEncoder({"genres": MultiValued(separator="/")}).fit({"genres": ["war/drama", "drama"]})
        >>> encoder.transform({"genres": ["drama/war"]})["bag_0_weights"].tolist()
        [[0.5, 0.5]]
    """

    interact: bool = False

    def __post_init__(self) -> None:
        ListField.__post_init__(self)
        VocabularyField.__post_init__(self)

    @property
    def vocabulary(self) -> VocabularyField:
        return self

    def slot(self, positions: Mapping[str, int]) -> Slot:
        return super().slot(positions)._replace(interact=self.interact)

    def prepare(self, sample: pd.DataFrame) -> None:
        super().prepare(sample)
        self.from_numbers = spelling.holds_numbers(
            flatten(sample[self.name].head(1000), self.separator, self.bracketed)[0]
        )

    def describe(self) -> str:
        split = ", in brackets" if self.bracketed else f", split at {self.separator!r}" if self.separator else ""
        return f"{super().describe()}{split}, {self.pooling} of the first {self.max_length:,} in a cell"


@dataclasses.dataclass(eq=False)
class Sequence(ListField):
    """A history, oldest first, whose values use the rows of another field: the items that a user has seen, say.

    Most models take the mean of its vectors. `DIN` weighs them against the shared field's value.

    Args:
        shares: The `Categorical` column whose rows it uses. The history's values join that vocabulary.
        max_length: Only the last so many values count.
        separator: As in `MultiValued`, like `pooling` and `weights`.

    Example:
        >>> from keras_ctr import FieldEncoder
        >>> encoder = FieldEncoder({"seen": Sequence("item")}).fit({"item": ["a", "b"], "seen": [["b"], ["c", "a"]]})
        >>> encoder.summary()["size"].tolist()
        [5, 0]
    """

    keeps_last: ClassVar[bool] = True

    shares: Hashable  # type: ignore[misc]  # the attributes before it are no positional arguments
    max_length: int = dataclasses.field(default=50, kw_only=True)

    shared: Any = fitted(saved=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.shares = str(self.shares)

    @property
    def vocabulary(self) -> VocabularyField:
        return self.shared

    @property
    def partners(self) -> list[str]:
        return [str(self.shares)]

    def link(self, fields: Mapping[str, Field]) -> None:
        self.shared = fields.get(str(self.shares))
        if not isinstance(self.shared, Categorical):
            raise ValueError(f"The sequence {self.name!r} shares {self.shares!r}, which is no Categorical field.")

    def slot(self, positions: Mapping[str, int]) -> Slot:
        return super().slot(positions)._replace(shares=positions[str(self.shares)])

    def prepare(self, sample: pd.DataFrame) -> None:
        super().prepare(sample)
        self.counts = np.empty(0, np.int64)

    def describe(self) -> str:
        return f"the last {self.max_length:,} values, on the rows of {self.shares!r}"
