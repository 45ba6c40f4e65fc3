"""What the readers of both exports share."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.arrays import Spec
from keras_ctr.fields.base import Field
from keras_ctr.parsing import times
from keras_ctr.parsing.arrow_reader import ArrowReader
from keras_ctr.parsing.numbers import GAP, NO_NUMBER
from keras_ctr.parsing.reader import Array, Reader, once
from keras_ctr.serving.symbolic import NotExportableError

ANY_GAP = rf"\s*{GAP[1:-1]}\s*"


class ExportReader(Reader):
    """Its arrays are `Symbolic`. `read[name]` is a column's input, and `specs` has the type of each."""

    precision = np.float32  # whose logarithm takes a tenth of the time
    format: str  # as a message names it
    advice = "Give it another kind, such as Categorical."

    def __init__(self, encoder: FieldEncoder) -> None:
        self.specs, self.results = served_inputs(encoder), {}

    def __getitem__(self, name: str) -> Array:
        raise NotImplementedError

    def require(self, array: Array, is_good: Array, message: str, name: str) -> Array:
        """The numbers in `array`. The run fails with `message` unless all of `is_good` is true of the column `name`."""
        raise NotImplementedError

    def repeated(self, row: np.ndarray) -> Array:
        """A constant once for each row."""
        raise NotImplementedError

    def matches(self, text: Array, pattern: str) -> Array:
        raise NotImplementedError

    def quantities(self, text: Array, money: bool) -> Array:
        """The number that each text spells, or NaN. "inf" is one and, with `money`, so is $1,200.50."""
        raise NotImplementedError

    def encoded(self, field: Field) -> Any:
        if not field.inputs.keys() <= self.specs.keys():  # only training has its column, so it is missing in every row
            missing = field.encode(ArrowReader(pd.DataFrame({name: [None] for name in field.inputs})))
            return keras.tree.map_structure(lambda array: self.repeated(array[0]), missing)
        try:
            return field.encode(self)
        except NotExportableError as error:
            raise ValueError(
                f"Column {field.name!r} is {type(field).__name__}, which {self.format} cannot read from raw values: "
                f"it has nothing for {error}. {self.advice}"
            ) from None

    def is_text(self, name: str) -> bool:
        return self.specs[name].dtype == "string"

    @once
    def numbers(self, name: str, money: bool = False, strict: bool = True) -> Array:
        if not self.is_text(name):
            return self[name]
        numbers = self.quantities(self[name], money)
        return self.readable(numbers, ~np.isnan(numbers), name, "no number") if strict else numbers

    @once
    def is_gap(self, name: str) -> Array:
        return self.matches(self[name], f" *{NO_NUMBER[1:-1]} *")

    def readable(self, numbers: Array, is_read: Array, name: str, problem: str) -> Array:
        """The `numbers` that were read from a column. The run fails on a value that is neither read nor missing."""
        is_gap = self.matches(self[name], ANY_GAP) if self.is_text(name) else np.isnan(self[name])
        return self.require(numbers, is_read | is_gap, f"Column {name!r} has a value that is {problem}", name)

    def unix_seconds(self, name: str, unit: str | None) -> Array:
        seconds = np.floor(self.sizes(name) / times.UNITS[unit or "s"])
        expected = times.described(None, unit) if unit else "a Unix time in seconds"
        return self.readable(
            seconds, abs(seconds) <= (times.FURTHEST if unit else times.LAST_DATE), name, f"not {expected}"
        )

    def vectors(self, name: str, length: int) -> Array:
        is_missing = np.isnan(self[name]).astype(np.float32).sum(axis=1, keepdims=True) == length
        message = f"Column {name!r} has a NaN or an infinity within a vector"
        return self.require(self[name], is_missing | np.isfinite(self[name]), message, name)

    def stack(self, vectors: Sequence[Array], axis: int = 0, dtype: DTypeLike | None = None) -> Array:
        return np.stack(vectors, axis, dtype=dtype)


def served_inputs(encoder: FieldEncoder) -> dict[str, Spec]:
    return {name: Spec.of(spec) for field in encoder.served_fields for name, spec in field.inputs.items()}
