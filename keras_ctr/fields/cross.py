from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from keras_ctr.fields.base import MOST_KEYED_VALUES, Field, Key, Quick, Server, fitted
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.onnx.graph import Value
from keras_ctr.fields.onnx.inputs import RawInputs
from keras_ctr.fields.request import Request
from keras_ctr.fields.token_index import TokenIndex
from keras_ctr.fields.vocabulary import Lookup, VocabularyField
from keras_ctr.parsing import tokens as spelling
from keras_ctr.statistics import evidence

_JOINT = "\x1f"


@dataclasses.dataclass(eq=False)
class Cross(VocabularyField):
    """The combination of several columns' values, as one id. Its name in `fields=` is yours to choose.

    A frequent combination gets a row, and with label statistics every one gets a rate and a count. A number takes
    part by its range between two quantiles, and a time by its hour.

    Args:
        columns: Two or more columns. They stay fields of their own too, unless they are ignored.
        min_count: As in `Categorical`, like `max_size`.

    Example:
        >>> from keras_ctr import FieldEncoder
        >>> encoder = FieldEncoder({"route": Cross(["from", "to"])}).fit({"from": ["A", "A"], "to": ["B", "C"]})
        >>> encoder.summary().loc["route", "note"]
        '2 values of from × to'
    """

    has_column: ClassVar[bool] = False

    min_count: int | None = dataclasses.field(default=None, kw_only=True)
    max_size: int | None = dataclasses.field(default=None, kw_only=True)
    columns: Sequence[Hashable] = ()

    parts: Any = fitted(saved=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.columns, str) or len(set(self.columns)) < 2:
            raise ValueError(f"A Cross needs a list of two or more columns. Received: {self.columns!r}")
        self.columns = [str(name) for name in self.columns]

    @property
    def inputs(self) -> dict[str, tf.TensorSpec]:
        parts = self.parts or [self._plain_part(name) for name in self.columns]
        return {name: spec for part in parts for name, spec in part.inputs.items()}

    @property
    def onnx_inputs(self) -> dict[str, tf.TensorSpec]:
        return {name: spec for part in self.parts for name, spec in part.onnx_inputs.items()}

    @property
    def columns_read(self) -> list[str]:
        return [str(name) for name in self.columns]

    @staticmethod
    def _plain_part(name: Hashable) -> Field:
        part = Categorical()
        part.name = str(name)
        return part

    def prepare(self, sample: pd.DataFrame) -> None:
        """It has no column of its own to look at."""

    def link(self, fields: Mapping[str, Field]) -> None:
        self.parts = [fields.get(str(name)) or self._plain_part(name) for name in self.columns]

    def factorize(self, frame: pd.DataFrame) -> tuple[np.ndarray, pa.Array]:
        parts = [part.cross_tokens(frame) for part in self.parts]
        codes = evidence.combined(*(codes for codes, _ in parts))
        firsts = np.unique(codes, return_index=True)[1]
        joint = pa.scalar(_JOINT, spelling.TEXT)
        # The joints at both ends keep a combination from being respelled as if it were one value.
        ends = pa.scalar("", spelling.TEXT)
        return codes, pc.binary_join_element_wise(ends, *(tokens.take(of[firsts]) for of, tokens in parts), ends, joint)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        codes, tokens = self.factorize(frame)
        return self.lookup(tokens)[codes]

    def quick_encoder(self) -> Quick:
        index = TokenIndex(self)

        def encode(request: Request) -> np.ndarray:
            rows = zip(*(part.quick_cross_tokens(request) for part in self.parts), strict=True)
            return index([_JOINT + _JOINT.join(row) + _JOINT for row in rows])

        return encode

    def server(self, lookups: list[tf.Module]) -> Server:
        lookup = Lookup([self])
        lookups.append(lookup)

        def serve(inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
            return lookup([tf.strings.join(["", *(part.cross_tensor(inputs) for part in self.parts), ""], _JOINT)])[0]

        return serve

    def encode_onnx(self, inputs: RawInputs) -> Value:
        return self.lookup_onnx(inputs.once(("cross", *self.columns), lambda: self._token_onnx(inputs)))

    def _token_onnx(self, inputs: RawInputs) -> Value:
        parts = [part.cross_onnx(inputs) + _JOINT for part in self.parts]
        return functools.reduce(operator.add, parts[1:], _JOINT + parts[0])

    def sources(self) -> list[Field]:
        return [Cross(columns=self.columns, min_count=1, max_size=MOST_KEYED_VALUES).reading_like(self)]

    def keys(self) -> list[Key]:
        return [Key(can_be_new=True)]

    def key_values(self, encoded: Any) -> list[Any]:
        return [encoded]

    def example(self) -> dict[str, Any]:
        return {part.name: "" for part in self.parts if part.counts is None}

    def describe(self) -> str:
        return f"{super().describe()} of {' × '.join(map(str, self.columns))}"
