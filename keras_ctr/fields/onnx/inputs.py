"""The raw inputs of an ONNX file."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping

import numpy as np

from keras_ctr.fields.onnx import strings, tables
from keras_ctr.fields.onnx.graph import STRING, Value, concatenate
from keras_ctr.fields.readings import Readings

_SMALL_NUMBERS = range(-1000, 10_000)


class RawInputs(Readings):
    """A value for each column.

    Args:
        values: The inputs, by column.
        vectors: The columns that have one cell a row, and no second axis.
        common: Tokens, with the number that each spells or NaN. They are looked up, where others take several regular
            expressions to read.
    """

    def __init__(self, values: Mapping[str, Value], vectors: Iterable[str], common: Mapping[str, float]) -> None:
        super().__init__()
        self.values = values
        self._texts = [name for name in vectors if values[name].dtype == STRING]
        self._common = {"": np.nan} | {str(number): float(number) for number in _SMALL_NUMBERS} | dict(common)

    def __getitem__(self, name: str) -> Value:
        """A column, with a vector of text in the spelling of tokens."""
        return self._read[0][name] if name in self._texts else self.values[name]

    def numbers(self, name: str) -> Value:
        """A vector as float64, with NaN for what is no number."""
        return self._read[1][name] if name in self._texts else self.values[name]

    def length(self, name: str) -> Value:
        """The number of rows in a column, as a vector of one."""
        return self.once(("length", name), lambda: self.values[name].shape(1))

    @functools.cached_property
    def _read(self) -> tuple[dict[str, Value], dict[str, Value]]:
        """Tokens and numbers. All columns are read together, since for a few rows the number of nodes is the cost."""
        cells = concatenate([self.values[name] for name in self._texts])
        numbers = tables.look_up(list(self._common), list(self._common.values()), cells, np.inf)
        others = strings.places_of(numbers.equals(np.inf))
        tokens = strings.respelled(cells.op("GatherND", others))
        lengths = concatenate([self.length(name) for name in self._texts])

        def by_column(whole: Value, changes: Value) -> dict[str, Value]:
            whole = whole.op("ScatterND", others, changes)
            columns = whole.graph.add("Split", [whole, lengths], [whole.dtype] * len(self._texts))
            return dict(zip(self._texts, columns, strict=True))

        return by_column(cells, tokens), by_column(numbers, strings.to_numbers(tokens))
