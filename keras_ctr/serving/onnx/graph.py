"""An ONNX graph that is written like NumPy code."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from keras_ctr.serving.onnx.search_tree import search_tree
from keras_ctr.serving.symbolic import Operation, Symbolic, concatenate

STRING = np.dtype(object)
ML, RUNTIME = "ai.onnx.ml", "com.microsoft"  # the domains of operators beside the default one
_END = np.iinfo(np.int64).max


class Node(NamedTuple):
    """An attribute that is an array stands for a tensor, and one that is a dtype for that type's number."""

    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    domain: str
    name: str


class Graph:
    """Collects nodes and constants. The names that it makes up start with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.nodes: list[Node] = []
        self.constants: dict[str, np.ndarray] = {}
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def value(self, dtype: DTypeLike) -> Value:
        """A new tensor, which a node has yet to make."""
        return Value(self, next(self._names), np.dtype(dtype))

    def add(
        self, operator: str, inputs: Sequence[Value], outputs: Sequence[Value], domain: str = "", **attributes: Any
    ) -> Sequence[Value]:
        """Adds a node, and returns its `outputs`. A `note` becomes part of the node's name."""
        name = f"{attributes.pop('note', operator)} ({outputs[0].name})"
        self.nodes.append(Node(operator, [v.name for v in inputs], [v.name for v in outputs], attributes, domain, name))
        return outputs

    def constant(self, data: Any, dtype: DTypeLike | None = None) -> Value:
        """`data` as a value, unless it is one."""
        if isinstance(data, Value):
            return data
        data = np.asarray(data, dtype)
        value = self.value(STRING if data.dtype.kind == "U" else data.dtype)
        self.constants[value.name] = data.astype(value.dtype, copy=False)
        return value

    def nodes_for(self, outputs: Sequence[Value]) -> list[Node]:
        """The nodes that `outputs` depend on, in order."""
        needed, kept = {value.name for value in outputs}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.inputs)
                kept.append(node)
        return kept[::-1]


class Value(Symbolic):
    """A tensor in a graph. `+` joins text."""

    def __init__(self, graph: Graph, name: str, dtype: np.dtype) -> None:
        self.graph, self.name, self.dtype = graph, name, dtype

    def op(self, operator: str, *others: Any, dtype: Any = None, domain: str = "", **attributes: Any) -> Value:
        """The operator on this value and `others`. Its result has this value's type, or else `dtype`."""
        inputs = [self, *map(self.graph.constant, others)]
        output = self.graph.value(self.dtype if dtype is None else dtype)
        return self.graph.add(operator, inputs, [output], domain, **attributes)[0]

    def constant(self, data: np.ndarray) -> Value:
        return self.graph.constant(data)

    def astype(self, dtype: DTypeLike, copy: bool = False) -> Value:
        return self if self.dtype == dtype else self.op("Cast", dtype=dtype, to=np.dtype(dtype))

    def apply(self, operation: Operation, operands: Sequence[Value], dtype: np.dtype) -> Value:
        return operands[0].op("StringConcat" if dtype == STRING else operation.onnx, *operands[1:], dtype=dtype)

    def choose(self, chosen: Value, other: Value) -> Value:
        if chosen.dtype == bool:  # ONNX Runtime has no `Where` for these
            return (self & chosen) | (~self & other)
        return self.op("Where", chosen, other, dtype=chosen.dtype)

    def concatenate(self, arrays: Sequence[Value], axis: int) -> Value:
        return arrays[0].op("Concat", *arrays[1:], axis=axis) if len(arrays) > 1 else arrays[0]

    def stack(self, vectors: Sequence[Value], axis: int) -> Value:
        """It takes three nodes at most."""
        if len(vectors) == 1:
            return vectors[0][:, None] if axis else vectors[0][None]
        rows = self.concatenate(vectors, 0).reshape([len(vectors), -1])
        return rows.T if axis else rows

    def full_like(self, number: np.ndarray) -> Value:
        return self.constant(number).op("Expand", self.shape())

    def sum(self, axis: int, keepdims: bool = False) -> Value:
        return self.op("ReduceSum", _integers([axis]), keepdims=int(keepdims))

    def clip(self, low: float, high: float) -> Value:
        return self.op("Clip", self.alike(low, self.dtype), self.alike(high, self.dtype))

    def count_up_to(self, edges: np.ndarray) -> Value:
        """ONNX has no binary search, but it has decision trees."""
        counts = self[:, None].op("TreeEnsembleRegressor", dtype=np.float32, domain=ML, **search_tree(edges))
        return counts.op("Squeeze", _integers([1])).astype(np.int64)

    def places_in(self, table: np.ndarray) -> Value:
        """`Gather` copies each number by itself, which takes several times as long."""
        return self.constant(table).op("GatherElements", self)

    def look_up(self, keys: Any, values: Any, default: Any) -> Value:
        """The value at each of these keys, or else `default`. The `keys` differ, and `default` gives the type."""
        dtype = STRING if isinstance(default, str) else np.float64 if isinstance(default, float) else np.int64
        tables = {"keys_tensor": np.asarray(keys, self.dtype), "values_tensor": np.asarray(values, dtype)}
        return self.op("LabelEncoder", dtype=dtype, domain=ML, default_tensor=np.array([default], dtype), **tables)

    @property
    def T(self) -> Value:
        return self.op("Transpose")

    def reshape(self, shape: Any) -> Value:
        return self.op("Reshape", self.graph.constant(shape, np.int64), allowzero=int(isinstance(shape, Value)))

    def shape(self, axes: int | None = None) -> Value:
        """The lengths of all axes, or of the first `axes`."""
        return self.op("Shape", dtype=np.int64) if axes is None else self.op("Shape", dtype=np.int64, end=axes)

    def __getitem__(self, index: Any) -> Value:
        """As in NumPy, along one axis, which is the first or, after `:`, the second."""
        axis, index = (1, index[1]) if isinstance(index, tuple) else (0, index)
        if index is None:
            return self.op("Unsqueeze", _integers([axis]))
        if isinstance(index, slice):
            bounds = (index.start or 0, _END if index.stop is None else index.stop, axis, index.step or 1)
            return self.op("Slice", *(_integers([bound]) for bound in bounds))
        return self.op("Gather", self.graph.constant(index, np.int64), axis=axis)


def _integers(values: Sequence[int]) -> np.ndarray:
    return np.array(values, np.int64)


def repeated(row: Any, like: Value) -> Value:
    """A constant once for each row of `like`."""
    graph, row = like.graph, np.asarray(row)
    shape = concatenate([like.shape(1), graph.constant(row.shape, np.int64)]) if row.ndim else like.shape(1)
    return graph.constant(row).op("Expand", shape)


def required(value: Value, good: Value, message: str) -> Value:
    """The numbers in `value`, if all of `good` is true. Otherwise the run fails.

    ONNX has no assertion. So this reads past the end of a constant, in a node whose name is the message.
    """
    faults = (~good).astype(np.int64).op("ReduceSum", keepdims=0)
    return value + value.alike([0], value.dtype).op("Gather", faults, note=message)
