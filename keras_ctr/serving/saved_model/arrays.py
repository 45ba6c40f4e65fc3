"""Tensors as NumPy's arrays, and as lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import DTypeLike

from keras_ctr.parsing.items import Items
from keras_ctr.serving.symbolic import Operation, Symbolic, concatenate, where


class TensorArray(Symbolic):
    def __init__(self, tensor: tf.Tensor) -> None:
        self.tensor, self.dtype = tensor, np.dtype(tensor.dtype.as_numpy_dtype)

    def constant(self, data: np.ndarray) -> TensorArray:
        return TensorArray(tf.constant(data))

    def astype(self, dtype: DTypeLike, copy: bool = False) -> TensorArray:
        return self if self.dtype == dtype else TensorArray(tf.cast(self.tensor, np.dtype(dtype)))

    def apply(self, operation: Operation, operands: Sequence[TensorArray], dtype: np.dtype) -> TensorArray:
        tensors = {name: operand.tensor for name, operand in zip("xy", operands, strict=False)}
        return TensorArray(getattr(tf.raw_ops, operation.tensorflow)(**tensors))

    def choose(self, chosen: TensorArray, other: TensorArray) -> TensorArray:
        return TensorArray(tf.where(self.tensor, chosen.tensor, other.tensor))

    def concatenate(self, arrays: Sequence[TensorArray], axis: int) -> TensorArray:
        return TensorArray(tf.concat([array.tensor for array in arrays], axis))

    def stack(self, vectors: Sequence[TensorArray], axis: int) -> TensorArray:
        return TensorArray(tf.stack([vector.tensor for vector in vectors], axis))

    def full_like(self, number: np.ndarray) -> TensorArray:
        return TensorArray(tf.fill(tf.shape(self.tensor), number))

    def sum(self, axis: int, keepdims: bool = False) -> TensorArray:
        return TensorArray(tf.reduce_sum(self.tensor, axis, keepdims))

    def count_up_to(self, edges: np.ndarray) -> TensorArray:
        if not len(edges):
            return self.full_like(np.array(0, np.int64))
        return TensorArray(tf.searchsorted(edges, self.tensor, "right", tf.int64))

    def places_in(self, table: np.ndarray) -> TensorArray:
        return TensorArray(tf.gather(table, self.tensor))

    def __getitem__(self, index: Any) -> TensorArray:
        return TensorArray(tf.gather(self.tensor, index) if isinstance(index, np.ndarray) else self.tensor[index])

    @property
    def T(self) -> TensorArray:
        return TensorArray(tf.transpose(self.tensor))


class TensorItems(Items):
    """All items stay in one vector until they are padded, so that one long cell costs the others nothing."""

    @classmethod
    def unweighted(cls, lists: tf.RaggedTensor) -> TensorItems:
        weights = TensorArray(tf.ones_like(lists.values, tf.float64))
        return cls(TensorArray(lists.values), weights, lists.value_rowids(), lists.nrows())

    def _at(self, places: tf.Tensor) -> TensorItems:
        values, weights = (TensorArray(tf.gather(array.tensor, places)) for array in (self.values, self.weights))
        return TensorItems(values, weights, tf.gather(self.owners, places), self.count)

    def where(self, marks: TensorArray) -> TensorItems:
        return self._at(tf.where(marks.tensor)[:, 0])

    def places(self, from_end: bool = False) -> TensorArray:
        own = tf.range(tf.size(self.owners, tf.int64))
        end = tf.searchsorted(self.owners, self.owners, "right" if from_end else "left", tf.int64)
        return TensorArray(end - 1 - own if from_end else own - end)

    def sums(self, amounts: TensorArray) -> TensorArray:
        return TensorArray(tf.math.unsorted_segment_sum(amounts.tensor, self.owners, self.count))

    def spread(self, amounts: TensorArray) -> TensorArray:
        return TensorArray(tf.gather(amounts.tensor, self.owners))

    def followed_by(self, other: TensorItems) -> TensorItems:
        values, weights = concatenate([self.values, other.values]), concatenate([self.weights, other.weights])
        owners = tf.concat([self.owners, other.owners], 0)
        return TensorItems(values, weights, owners, self.count)._at(tf.argsort(owners, stable=True))

    def padded(self, amounts: TensorArray, empty: float | None = None) -> TensorArray:
        lists = tf.RaggedTensor.from_value_rowids(amounts.tensor, self.owners, self.count, validate=False)
        if empty is None:
            return TensorArray(lists.to_tensor())
        is_empty = self.sums(np.ones_like(self.weights)) == 0
        last = where(is_empty[:, None], amounts.dtype.type(empty), 0)
        return concatenate([TensorArray(lists.to_tensor()), last], axis=1)
