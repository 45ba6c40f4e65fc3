"""The reader of an ONNX file."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.arrays import Spec
from keras_ctr.fields.base import Field
from keras_ctr.parsing import times
from keras_ctr.parsing.items import Items
from keras_ctr.parsing.reader import Array, Words, once
from keras_ctr.parsing.tokens import JOINT, TEXT, WHOLE, matches, to_numbers
from keras_ctr.parsing.vocabulary import RESERVED, UNKNOWN, Vocabulary
from keras_ctr.parsing.words import LONGEST_WHOLE_TEXT, WHOLE_TEXT
from keras_ctr.serving.export_reader import ANY_GAP, ExportReader
from keras_ctr.serving.onnx import lists, strings
from keras_ctr.serving.onnx.graph import STRING, Graph, Value, repeated, required
from keras_ctr.serving.onnx.lists import OnnxItems
from keras_ctr.serving.onnx.network import distinct_names, free_prefix
from keras_ctr.serving.symbolic import NotExportableError, concatenate, where

_SMALL_NUMBERS = range(-1000, 10_000)
_COMMON_TOKENS = 5000  # of a column
_NEEDS_TOKENIZER = "needs ONNX Runtime's own operator com.microsoft.Tokenizer."


class OnnxReader(ExportReader):
    """Writes the graph of an encoder. Its tokens are text, or a column of floats as it stands.

    Attributes:
        outputs: The model's inputs, by their names in the layout.
        specs: The type of each column's input. Reading a column may change it.
        names: The name of each column's input.
        terms: By column, what a client must know beside that type.
    """

    format = "an ONNX file"
    advice = "Give it another kind, such as Categorical, or export a SavedModel, or ONNX without `raw`."

    def __init__(self, encoder: FieldEncoder, other_names: Collection[str] = ()) -> None:
        super().__init__(encoder)
        self.graph, self.names = Graph(free_prefix([*self.specs, *other_names])), distinct_names(self.specs)
        self.terms: dict[str, str] = {}
        self._texts: dict[str, tuple[Value, Value]] = {}  # the tokens of each column of text, and their numbers
        self._quantities: dict[str, tuple[Value, Value]] = {}  # of some of those, and whether each is read or missing
        # Tokens whose numbers are looked up, where others take several regular expressions to read.
        self._common = {"": np.nan} | {str(number): float(number) for number in _SMALL_NUMBERS}
        self.outputs = self._finish(encoder.read(self, encoder.layout)[0])

    def input(self, name: str) -> Value:
        dtype = self.specs[name].dtype
        return Value(self.graph, self.names[name], STRING if dtype == "string" else np.dtype(dtype))

    def _read(self, name: str) -> tuple[Value, Value]:
        if self.specs[name] != Spec((None,), "string"):
            return self.input(name), self.input(name)
        return self._texts.setdefault(name, (self.graph.value(STRING), self.graph.value(np.float64)))

    def __getitem__(self, name: str) -> Value:
        return self._read(name)[0]

    def _finish(self, encoded: dict[str, Value]) -> dict[str, Value]:
        """Adds what needs all columns at once, and returns `encoded` with a check of their lengths."""
        later, self.graph.nodes, self.graph.made = self.graph.nodes, [], {}
        if self._texts:
            self._read_texts()
        if self._quantities:
            self._read_quantities()
        self.graph.nodes += later
        lengths, key = concatenate([self.input(name).shape(1) for name in self.specs]), next(iter(encoded))
        return encoded | {key: required(encoded[key], lengths == lengths[:1], "The inputs differ in length")}

    def _read_texts(self) -> None:
        """All columns are read together, since for a few rows the number of nodes is the cost."""
        cells = concatenate([self.input(name) for name in self._texts])
        lengths = concatenate([self.input(name).shape(1) for name in self._texts])
        numbers = cells.look_up(list(self._common), list(self._common.values()), np.inf)
        others = strings.places_of(numbers == np.inf)
        tokens = strings.normalized(cells.op("GatherND", others))
        wholes = cells.op("ScatterND", others, tokens), numbers.op("ScatterND", others, strings.to_numbers(tokens))
        for whole, columns in zip(wholes, zip(*self._texts.values(), strict=True), strict=True):
            self.graph.add("Split", [whole, lengths], columns)

    def _read_quantities(self) -> None:
        """Likewise, and only the cells whose `sizes` are unknown are read again."""
        tokens, sizes = map(concatenate, zip(*(self._texts[name] for name in self._quantities), strict=True))
        lengths = concatenate([self.input(name).shape(1) for name in self._quantities])
        others = strings.places_of(np.isnan(sizes))
        numbers = self.quantities(odd := tokens.op("GatherND", others), money=False)
        are_good = ~np.isnan(numbers) | strings.matches(odd, ANY_GAP)
        all_good = sizes.alike(True, bool).op("Expand", sizes.shape())
        wholes = sizes.op("ScatterND", others, numbers), all_good.op("ScatterND", others, are_good)
        for whole, columns in zip(wholes, zip(*self._quantities.values(), strict=True), strict=True):
            self.graph.add("Split", [whole, lengths], columns)

    def numbers(self, name: str, money: bool = False, strict: bool = True) -> Value:
        if money or not self.is_text(name):
            return super().numbers(name, money, strict)
        self._read(name)
        numbers, are_good = self._quantities.setdefault(name, (self.graph.value(np.float64), self.graph.value(bool)))
        return required(numbers, are_good, f"Column {name!r} has a value that is no number") if strict else numbers

    def require(self, array: Value, is_good: Value, message: str, name: str) -> Value:
        return required(array, is_good, message)

    def repeated(self, row: np.ndarray) -> Value:
        return repeated(row, self.input(next(iter(self.specs))))

    def run_own_code(self, field: Field) -> Any:
        if not hasattr(field, "encode_onnx"):
            raise NotExportableError("code on a DataFrame")
        return field.encode_onnx(self)

    def tokens(self, name: str, floats: bool = False) -> Value:
        return self[name]

    def matches(self, text: Value, pattern: str) -> Value:
        return strings.matches(text, pattern)

    def quantities(self, text: Value, money: bool) -> Value:
        return strings.to_numbers(strings.without_money_marks(text) if money else text, as_quantities=True)

    def sizes(self, name: str) -> Value:
        return self._read(name)[1]

    @once
    def seconds(self, name: str, format: str | None, unit: str | None, zone: str = "UTC") -> tuple[Value, bool]:
        """ONNX cannot take text apart, so a time that is not written as a number comes as Unix seconds."""
        self.terms[name] = f"As in training: {times.described(format, unit)}."
        if digits := times.digits_in(format):
            is_whole = strings.matches(strings.spelled(self[name]), rf"\d{{{digits}}}")
            seconds = _from_digits(where(is_whole, self.sizes(name), np.nan), str(format))
            return self.readable(seconds, ~np.isnan(seconds), name, f"not {times.described(format, None)}"), False
        if unit is None:
            self.specs[name] = Spec((None,), "float64")
            self.terms[name] = f"Unix seconds, or NaN. Training took a time without a zone to be in {zone}."
        return self.unix_seconds(name, unit), True

    def items(self, name: str, separator: str | None, bracketed: bool = False, weights: str | None = None) -> Items:
        is_padded = len(self.specs[name].shape) == 2
        items = self._padded(name, self[name]) if is_padded else self._split(name, str(separator), bracketed)
        items.values = strings.normalized(items.values)
        if weights is not None:
            message = f"Column {weights!r} must hold one finite weight for each value of {name!r}"
            if is_padded:
                cells = required(self[weights], self[weights].shape() == self[name].shape(), message)
                items.weights = self._padded(weights, cells, self[name]).values
            else:
                given = self._split(weights, str(separator), bracketed)
                numbers = strings.to_numbers(strings.normalized(given.values))
                items.weights = required(numbers, given.sums(given.weights) == items.sums(items.weights), message)
        items = items.where(items.values != "")
        if weights is not None:
            items.weights = required(items.weights, np.isfinite(items.weights), message)
        return items

    def _padded(self, name: str, cells: Value, values: Value | None = None) -> OnnxItems:
        self.terms[name] = 'Lists, padded to one length: values with "", weights with 0.'
        return OnnxItems.in_cells(cells, (cells if values is None else values) != "")

    def _split(self, name: str, separator: str, bracketed: bool) -> OnnxItems:
        if bracketed:
            self.terms[name] = f"Lists as text in brackets. Reading them {_NEEDS_TOKENIZER}"
            return lists.in_brackets(self[name], separator)
        self.terms[name] = f"Lists as text, with {separator!r} between the values."
        return OnnxItems.in_texts(self[name], lambda texts: lists.between(texts, separator))

    def words(self, name: str, most: int, known: pa.Array) -> Words:
        self.terms[name] = f"Text as it is. Reading it {_NEEDS_TOKENIZER}"
        found = lists.words_in(self[name], max(most, LONGEST_WHOLE_TEXT + 1), known)
        opening = found.where(found.places() <= LONGEST_WHOLE_TEXT)
        first = strings.widened(opening.padded(opening.values), LONGEST_WHOLE_TEXT)[:, : LONGEST_WHOLE_TEXT + 1]
        is_absent = first == ""
        spaced = where(is_absent, "", np.array([WHOLE_TEXT, *" " * LONGEST_WHOLE_TEXT]) + first)
        whole = where(is_absent[:, -1], strings.joined(spaced, LONGEST_WHOLE_TEXT), WHOLE_TEXT)
        single = found if most > LONGEST_WHOLE_TEXT else found.where(found.places() < most)
        pairs = OnnxItems.of(single.values[:-1] + (" " + single.values[1:]), single.owners[1:], single.count)
        return Words(whole, single, pairs.where(single.places()[1:] > 0))

    def spell(self, numbers: Value) -> Value:
        return strings.spelled(numbers)

    def join(self, parts: Sequence[Value]) -> Value:
        joined = JOINT + (strings.spelled(parts[0]) + JOINT)
        for part in parts[1:]:
            joined += strings.spelled(part) + JOINT
        return joined

    def lookup(self, vocabulary: Vocabulary, tokens: Value) -> Value:
        keys, ids = vocabulary.entries() if tokens.dtype == STRING else _float_entries(vocabulary)
        is_column = vocabulary.name in self.specs and tokens.name == self[vocabulary.name].name
        if is_column and tokens.dtype == STRING:
            common = vocabulary.tokens[:_COMMON_TOKENS]
            self._common |= zip(common.to_pylist(), to_numbers(common).tolist(), strict=True)
        if not len(vocabulary.edges):
            return tokens.look_up(keys, ids, UNKNOWN)
        found = tokens.look_up(keys, ids, -1)
        numbers = self.sizes(vocabulary.name) if is_column else strings.to_numbers(tokens)
        bins = RESERVED + numbers.count_up_to(vocabulary.edges)
        return where(found < 0, np.where(np.isfinite(numbers), bins, UNKNOWN), found)

    def lookup_all(self, vocabulary: Vocabulary, parts: Sequence[Value]) -> list[Array]:
        inputs = [self.lookup(vocabulary, concatenate(parts)), concatenate([part.shape() for part in parts])]
        return list(self.graph.add("Split", inputs, [self.graph.value(np.int64) for _ in parts]))

    def hash(self, tokens: Value, buckets: int) -> Value:
        raise NotExportableError("hashing")

    def find(self, keys: np.ndarray, numbers: Value) -> Value:
        return numbers.look_up(keys, np.arange(len(keys)), len(keys) - 1)

    def take(self, table: np.ndarray, places: Value) -> Value:
        return places.reshape([-1]).places_in(table).reshape(places.shape())


def _float_entries(vocabulary: Vocabulary) -> tuple[np.ndarray, np.ndarray]:
    """The `entries` that a float spells exactly."""
    tokens, ids = vocabulary.entries()
    are_whole = matches(pa.array(tokens, TEXT), WHOLE)
    exact = np.array([is_whole and f"{float(t):.0f}" == t for t, is_whole in zip(tokens, are_whole, strict=True)])
    numbers = [float(token) for token in itertools.compress(tokens, exact)]
    return np.array([np.nan, *numbers]), np.append(vocabulary.missing_id, ids[exact])


def _from_digits(numbers: Value, format: str) -> Value:
    """The seconds of a time in a format of digits alone, from the float64 that they spell."""
    zeros = numbers * 0
    parts = {"Y": zeros + 1900, "m": zeros + 1, "d": zeros + 1, "H": zeros, "M": zeros, "S": zeros}
    for directive in reversed(format[1::2]):
        base = 10_000 if directive == "Y" else 100
        parts[directive], numbers = numbers % base, numbers // base
    year = times.full_year(parts["y"]) if "y" in parts else parts["Y"]
    return times.from_calendar(year, *(parts[directive] for directive in "mdHMS"))
