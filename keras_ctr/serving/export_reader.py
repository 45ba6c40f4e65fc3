"""What the readers of both exports share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.base import Field
from keras_ctr.parsing.arrow_reader import ArrowReader
from keras_ctr.parsing.reader import Array, Reader
from keras_ctr.serving.symbolic import NotExportableError


class ExportReader(Reader):
    """Its arrays are `Symbolic`. `read[name]` is a column's input."""

    format: str  # as a message names it
    advice = "Give it another kind, such as Categorical."

    def __getitem__(self, name: str) -> Array:
        raise NotImplementedError

    def require(self, array: Array, is_good: Array, message: str, name: str) -> Array:
        """The numbers in `array`. The run fails with `message` unless all of `is_good` is true of the column `name`."""
        raise NotImplementedError

    def repeated(self, row: np.ndarray) -> Array:
        """A constant once for each row."""
        raise NotImplementedError

    def encode(self, encoder: FieldEncoder) -> dict[str, Array]:
        """A model's inputs."""
        served, layout = encoder.served_fields, encoder.layout
        values = [self._encoded(field) if field in served else self._missing(field) for field in encoder.fields_]
        if encoder.statistics_:
            values.append(encoder.statistics_.encode(self)[0])
        packed = layout.pack(values, self.stack)
        return {key: packed[key].astype(spec.dtype) for key, spec in layout.specs().items()}

    def _encoded(self, field: Field) -> Any:
        try:
            return field.encode(self)
        except NotExportableError as error:
            raise ValueError(
                f"Column {field.name!r} is {type(field).__name__}, which {self.format} cannot read from raw values: "
                f"it has nothing for {error}. {self.advice}"
            ) from None

    def _missing(self, field: Field) -> Any:
        """Stands in for a field that only training has."""
        encoded = field.encode(ArrowReader(pd.DataFrame({name: [None] for name in field.inputs})))
        return keras.tree.map_structure(lambda array: self.repeated(array[0]), encoded)

    def vectors(self, name: str, length: int) -> Array:
        is_missing = np.isnan(self[name]).astype(np.float32).sum(axis=1, keepdims=True) == length
        message = f"Column {name!r} has a NaN or an infinity within a vector"
        return self.require(self[name], is_missing | np.isfinite(self[name]), message, name)

    def stack(self, vectors: Sequence[Array], axis: int = 0, dtype: DTypeLike | None = None) -> Array:
        return np.stack(vectors, axis, dtype=dtype)
