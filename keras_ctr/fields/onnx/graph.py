"""An ONNX graph that is written like NumPy code."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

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
        self.nodes: list[Node] = []
        self.constants: dict[str, np.ndarray] = {}
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def add(
        self, operator: str, inputs: Sequence[Value], dtypes: Sequence[Any], domain: str = "", **attributes: Any
    ) -> list[Value]:
        """Adds a node, and returns an output for each of `dtypes`. A `note` becomes part of the node's name."""
        outputs = [Value(self, next(self._names), np.dtype(dtype)) for dtype in dtypes]
        name = f"{attributes.pop('note', operator)} ({outputs[0].name})"
        self.nodes.append(Node(operator, [v.name for v in inputs], [v.name for v in outputs], attributes, domain, name))
        return outputs

    def constant(self, data: Any, dtype: Any = None) -> Value:
        """`data` as a value, unless it is one."""
        if isinstance(data, Value):
            return data
        name = next(self._names)
        self.constants[name] = np.asarray(data, STRING if isinstance(data, str) else dtype)
        return Value(self, name, self.constants[name].dtype)

    def nodes_for(self, outputs: Sequence[Value]) -> list[Node]:
        """The nodes that `outputs` depend on, in order."""
        needed, kept = {value.name for value in outputs}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.inputs)
                kept.append(node)
        return kept[::-1]


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. A number or an array beside it takes its type, but a fraction makes integers float64."""

    __array_ufunc__ = None  # so that `array + value` comes here

    graph: Graph
    name: str
    dtype: np.dtype

    def op(self, operator: str, *others: Any, dtype: Any = None, domain: str = "", **attributes: Any) -> Value:
        """The operator on this value and `others`. Its result has this value's type, or else `dtype`."""
        inputs = [self, *map(self.graph.constant, others)]
        return self.graph.add(operator, inputs, [self.dtype if dtype is None else dtype], domain, **attributes)[0]

    def astype(self, dtype: Any) -> Value:
        return self if self.dtype == dtype else self.op("Cast", dtype=dtype, to=np.dtype(dtype))

    def alike(self, data: Any) -> Value:
        return self.graph.constant(data, self.dtype)

    def _binary(self, operator: str, other: Any, reverse: bool = False, dtype: Any = None) -> Value:
        own = self.astype(np.float64) if self.dtype.kind == "i" and isinstance(other, float) else self
        first, second = (own.alike(other), own) if reverse else (own, own.alike(other))
        return first.op(operator, second, dtype=dtype)

    def __add__(self, other: Any) -> Value:
        return self._binary("StringConcat" if self.dtype == STRING else "Add", other)

    def __radd__(self, other: Any) -> Value:
        return self if isinstance(other, int) and other == 0 else self.alike(other) + self  # `sum` starts from 0

    def __sub__(self, other: Any) -> Value:
        return self._binary("Sub", other)

    def __rsub__(self, other: Any) -> Value:
        return self._binary("Sub", other, reverse=True)

    def __mul__(self, other: Any) -> Value:
        return self._binary("Mul", other)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Value:
        return (self.astype(np.float64) if self.dtype.kind == "i" else self)._binary("Div", other)

    def __floordiv__(self, other: int) -> Value:
        return (self if other == 1 else self / other).op("Floor")

    def __mod__(self, other: int) -> Value:
        return self - self // other * other

    def __lt__(self, other: Any) -> Value:
        return self._binary("Less", other, dtype=bool)

    def __gt__(self, other: Any) -> Value:
        return self._binary("Greater", other, dtype=bool)

    def __and__(self, other: Value) -> Value:
        return self.op("And", other)

    def __or__(self, other: Value) -> Value:
        return self.op("Or", other)

    def __invert__(self) -> Value:
        return self.op("Not")

    def __abs__(self) -> Value:
        return self.op("Abs")

    def equals(self, other: Any) -> Value:
        return self._binary("Equal", other, dtype=bool)

    def is_nan(self) -> Value:
        return self.op("IsNaN", dtype=bool)

    def is_finite(self) -> Value:
        return abs(self) < np.inf

    def clip(self, low: float, high: float) -> Value:
        return self.op("Clip", self.alike(low), self.alike(high))

    def sum_of_rows(self) -> Value:
        """From `(B, n)` to `(B, 1)`."""
        return self.op("ReduceSum", _integers([1]))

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


def where(condition: Value, chosen: Any, other: Any) -> Value:
    """One of `chosen` and `other` must be a value, which decides the type."""
    typed = chosen if isinstance(chosen, Value) else other
    return condition.op("Where", typed.alike(chosen), typed.alike(other), dtype=typed.dtype)


def concatenate(values: Sequence[Value], axis: int = 0) -> Value:
    return values[0].op("Concat", *values[1:], axis=axis) if len(values) > 1 else values[0]


def stack(vectors: Sequence[Value], axis: int = 0) -> Value:
    """Equally long vectors as the rows or, with `axis=1`, the columns of a matrix. It takes three nodes at most."""
    if len(vectors) == 1:
        return vectors[0][:, None] if axis else vectors[0][None]
    rows = concatenate(vectors).reshape([len(vectors), -1])
    return rows.op("Transpose") if axis else rows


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
    return value + value.alike([0]).op("Gather", faults, note=message)
