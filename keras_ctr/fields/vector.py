from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from keras_ctr.fields.base import MISSING, RESERVED, Field, Quick, Server, fitted, floats, refuse
from keras_ctr.fields.forms import Form, Mixture
from keras_ctr.fields.onnx.graph import Value, required, where
from keras_ctr.fields.onnx.inputs import RawInputs
from keras_ctr.fields.request import Request
from keras_ctr.parsing import tokens as spelling
from keras_ctr.parsing.items import flatten, holds_lists
from keras_ctr.parsing.numbers import parse_numbers, read_numbers

_FURTHEST = 10  # standard deviations; a wild value counts as that far out


def read_items(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of all cells in one array, with NaN for what is no number, and how many each cell has."""
    if not holds_lists(column):
        codes, tokens = spelling.factorize(column)
        cells = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pc.replace_substring_regex(tokens, r"[][,;|]", " ")))
        cells = pc.if_else(spelling.matches(tokens, r"^(\[\s*\])?$"), pa.scalar([], cells.type), cells).take(codes)
        return parse_numbers(pc.list_flatten(cells))[0], pc.list_value_length(cells).to_numpy()
    if column.dtype == object and all(
        isinstance(c, np.ndarray) and c.dtype.kind == "f" and c.ndim == 1 for c in column
    ):
        return np.concatenate(column.to_list(), dtype=float), np.fromiter(map(len, column), int)
    items, lengths = flatten(column, None)
    return read_numbers(items.infer_objects())[0], lengths


@dataclasses.dataclass(eq=False)
class Vector(Field):
    """Floats of one length, such as a sentence embedding. A learned linear map makes them the field's vector.

    So they take part in pairs like any field, and an item that training never saw is scored by its content. Each
    component is standardised, so none needs scaling. A cell that is empty, or all NaN, is missing.

    Example:
        >>> from keras_ctr import FieldEncoder
        >>> FieldEncoder().fit({"content": np.random.rand(50, 3)}).summary().loc["content", ["kind", "note"]].tolist()
        ['Vector', '3 numbers']
    """

    form: ClassVar[type[Form]] = Mixture
    takes_lists: ClassVar[bool] = True

    dtype: str = fitted("float64")
    means: np.ndarray = fitted(load=floats)
    deviations: np.ndarray = fitted(load=floats)

    @property
    def inputs(self) -> dict[str, tf.TensorSpec]:
        return {self.name: tf.TensorSpec([None, len(self.means)], tf.float64)}

    def prepare(self, sample: pd.DataFrame) -> None:
        lengths = read_items(sample[self.name].head(1000))[1]
        if not lengths.any():
            lengths = read_items(sample[self.name])[1]
        if not lengths.any():
            raise ValueError(f"Column {self.name!r} holds no vector.")
        vectors = self._read(sample[self.name], np.bincount(lengths[lengths > 0]).argmax())
        vectors = vectors[~np.isnan(vectors[:, 0])] if np.isfinite(vectors).any() else np.nan_to_num(vectors)
        self.means, deviations = vectors.mean(axis=0), vectors.std(axis=0)
        self.deviations = np.where(deviations > 1e-9 * np.abs(self.means), deviations, 1)

    @staticmethod
    def _read(column: pd.Series, length: Any) -> np.ndarray:
        """`(rows, length)`, with NaN in the rows that are missing."""
        numbers, lengths = read_items(column)
        refuse(column, (lengths != length) & (lengths > 0), f"but its vectors have {length} numbers")
        vectors = np.full((len(column), length), np.nan)
        vectors[lengths > 0] = numbers.reshape(-1, length)
        whole = np.isfinite(vectors).all(axis=1) | np.isnan(vectors).all(axis=1)
        refuse(column, ~np.asarray(whole), "in which a number is NaN, infinite or unreadable")
        return vectors

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        missing = np.isnan(self._read(frame[self.name], len(self.means))[:, 0]).sum()
        return np.array([0, missing, *[len(frame) - missing] * len(self.means)])

    @property
    def missing_share(self) -> float:
        return self.counts[MISSING] / (self.counts[MISSING] + self.counts[RESERVED])

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        return self._weights(self._read(frame[self.name], len(self.means)))

    def quick_encoder(self) -> Quick:
        gap = np.full(len(self.means), np.nan)

        def encode(request: Request) -> np.ndarray:
            cells = request.cells(self.name)
            if all(cell is None or (isinstance(cell, list | np.ndarray) and len(cell) == len(gap)) for cell in cells):
                vectors = np.array([gap if cell is None else cell for cell in cells])
                present = len(gap) * sum(cell is not None for cell in cells)
                if vectors.dtype.kind == "f" and vectors.ndim == 2 and np.isfinite(vectors).sum() == present:
                    return self._weights(vectors.astype(np.float64))
            return self.encode(request.frame([self.name]))

        return encode

    def is_one_cell(self, values: Any, candidates: int | None) -> bool:
        """Texts such as "[0.1, 0.2]" are cells themselves, and so is `None`."""
        are_cells = len(values) > 0 and all(isinstance(value, str | None) for value in values)
        return super().is_one_cell(values, candidates) and not are_cells

    def _weights(self, vectors: np.ndarray) -> np.ndarray:
        missing = np.isnan(vectors[:, 0])
        weights = np.zeros((len(vectors), self.size), np.float32)
        weights[:, RESERVED:] = np.clip((vectors - self.means) / self.deviations, -_FURTHEST, _FURTHEST) * self._scale
        weights[missing] = np.arange(self.size) == self.missing_id
        return weights

    @property
    def _scale(self) -> float:
        """It gives the weights a length of about 1, as one id has."""
        return len(self.means) ** -0.5

    def server(self, lookups: list[tf.Module]) -> Server:
        def serve(inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
            vectors = inputs[self.name]
            missing = tf.reduce_all(tf.math.is_nan(vectors), axis=1)
            whole = missing | tf.reduce_all(tf.math.is_finite(vectors), axis=1)
            with spelling.required(whole, vectors, f"Column {self.name!r} has a NaN or an infinity within a vector:"):
                standard = tf.clip_by_value((vectors - self.means) / self.deviations, -_FURTHEST, _FURTHEST)
            weights = tf.pad(tf.cast(standard * self._scale, tf.float32), [[0, 0], [RESERVED, 0]])
            return tf.where(missing[:, None], tf.one_hot(self.missing_id, self.size), weights)

        return serve

    def encode_onnx(self, inputs: RawInputs) -> Value:
        vectors = inputs[self.name]
        missing = vectors.is_nan().astype(np.float32).sum_of_rows().equals(len(self.means))
        message = f"Column {self.name!r} has a NaN or an infinity within a vector"
        vectors = required(vectors, missing | vectors.is_finite(), message)
        standard = ((vectors - self.means) / self.deviations).clip(-_FURTHEST, _FURTHEST)
        weights = (standard * self._scale).astype(np.float32).op("Pad", np.array([0, RESERVED, 0, 0], np.int64))
        return where(missing, np.arange(self.size) == self.missing_id, weights)

    def l2_scales(self) -> float:
        return self._scale

    def meaning(self) -> list[Any]:
        return [self.means, self.deviations]

    def example(self) -> dict[str, Any]:
        return {self.name: self.means.tolist()}

    def describe(self) -> str:
        return f"{len(self.means):,} numbers"
