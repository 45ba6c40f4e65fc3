from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf

from keras_ctr.fields.base import MOST_KEYED_VALUES, Field, Key, Quick, Server
from keras_ctr.fields.forms import Ids
from keras_ctr.fields.numeric import Rank
from keras_ctr.fields.onnx import strings
from keras_ctr.fields.onnx.graph import Value
from keras_ctr.fields.onnx.inputs import RawInputs
from keras_ctr.fields.request import Request
from keras_ctr.fields.token_index import TokenIndex
from keras_ctr.fields.vocabulary import Lookup, VocabularyField
from keras_ctr.parsing import tokens as spelling

_COMMON_TOKENS = 5000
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

    @staticmethod
    def of_every_value(field: Field) -> Field:
        """For the statistics, which also know the values that are too rare for a row."""
        return Categorical(min_count=1, max_size=MOST_KEYED_VALUES, size_bins=False).reading_like(field)

    def sources(self) -> list[Field]:
        every_value = self.of_every_value(self)
        is_ordinal = self.whole_numbers and 2 < len(self.tokens) <= _MOST_STEPS
        return [every_value, Rank.of(self)] if is_ordinal and self.form is Ids else [every_value]

    def keys(self) -> list[Key]:
        return [Key(can_be_new=True)]

    def key_values(self, encoded: Any) -> list[Any]:
        return [encoded]

    def cross_tokens(self, frame: pd.DataFrame) -> tuple[np.ndarray, pa.Array]:
        return self.factorize(frame)

    def quick_cross_tokens(self, request: Request) -> list[str]:
        return spelling.spelled(*self.quick_factorize(request))

    def cross_tensor(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return spelling.spell_tensor(inputs[self.name])

    def cross_onnx(self, inputs: RawInputs) -> Value:
        return strings.spelled(inputs[self.name])

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        codes, tokens = self.factorize(frame)
        return self.lookup(tokens)[codes]

    def quick_encoder(self) -> Quick:
        index = TokenIndex(self)

        def encode(request: Request) -> np.ndarray:
            if (integers := request.integers(self.name)) is not None:
                return index.of_integers(integers)
            codes, tokens = self.quick_factorize(request)
            return index(tokens)[codes]

        return encode

    def common_tokens(self) -> dict[str, float]:
        tokens = self.tokens[: _COMMON_TOKENS if self.dtype == "string" else 0]
        return dict(zip(tokens.to_pylist(), spelling.to_numbers(tokens).tolist(), strict=True))

    def encode_onnx(self, inputs: RawInputs) -> Any:
        return self.lookup_onnx(inputs[self.name], inputs.numbers(self.name))

    def server(self, lookups: list[tf.Module]) -> Server:
        together = Categorical.joint_server([self], lookups)
        return lambda inputs: together(inputs)[0]

    @classmethod
    def joint_server(cls, fields: Sequence[Any], lookups: list[tf.Module]) -> Server:
        """One lookup serves all fields: for a small request, the number of operations is the cost."""
        if cls.server is not Categorical.server:  # a subclass that serves itself
            return super().joint_server(fields, lookups)
        lookup = Lookup(fields)
        lookups.append(lookup)

        def serve(inputs: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
            columns = [inputs[field.name] for field in fields]
            tokens = [
                column if column.dtype == tf.string else spelling.spell_float_tensor(column) for column in columns
            ]
            return tf.unstack(lookup(tokens), len(fields))

        return serve
