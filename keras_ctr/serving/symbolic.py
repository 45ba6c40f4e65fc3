"""Arrays in an export's graph, on which NumPy's operators and common functions work as they do on NumPy's own."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeVar, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from scipy.special import logit


class NotExportableError(TypeError):
    """An export has no operation for something that a field's `encode` does."""


class Operation(NamedTuple):
    """The names of an elementwise operation."""

    onnx: str
    tensorflow: str  # among its `raw_ops`


_OPERATIONS: dict[np.ufunc, Operation] = {
    np.add: Operation("Add", "AddV2"),
    np.subtract: Operation("Sub", "Sub"),
    np.multiply: Operation("Mul", "Mul"),
    np.divide: Operation("Div", "RealDiv"),
    np.power: Operation("Pow", "Pow"),
    np.negative: Operation("Neg", "Neg"),
    np.absolute: Operation("Abs", "Abs"),
    np.floor: Operation("Floor", "Floor"),
    np.ceil: Operation("Ceil", "Ceil"),
    np.sqrt: Operation("Sqrt", "Sqrt"),
    np.exp: Operation("Exp", "Exp"),
    np.log: Operation("Log", "Log"),
    np.minimum: Operation("Min", "Minimum"),
    np.maximum: Operation("Max", "Maximum"),
    np.isnan: Operation("IsNaN", "IsNan"),
    np.equal: Operation("Equal", "Equal"),
    np.less: Operation("Less", "Less"),
    np.less_equal: Operation("LessOrEqual", "LessEqual"),
    np.greater: Operation("Greater", "Greater"),
    np.greater_equal: Operation("GreaterOrEqual", "GreaterEqual"),
    np.bitwise_and: Operation("And", "LogicalAnd"),
    np.bitwise_or: Operation("Or", "LogicalOr"),
    np.invert: Operation("Not", "LogicalNot"),
}


class Primitives(Protocol):
    """What each export's graph supplies."""

    dtype: np.dtype

    def constant(self, data: np.ndarray) -> Self: ...
    def astype(self, dtype: DTypeLike, copy: bool = False) -> Self: ...
    def concatenate(self, arrays: Sequence[Self], axis: int) -> Self: ...
    def stack(self, vectors: Sequence[Self], axis: int) -> Self: ...
    def full_like(self, number: np.ndarray) -> Self: ...
    def sum(self, axis: int, keepdims: bool = False) -> Self: ...

    def apply(self, operation: Operation, operands: Sequence[Self], dtype: np.dtype) -> Self:
        """`dtype` is that of the result."""

    def choose(self, chosen: Self, other: Self) -> Self:
        """`np.where`, with this as the condition."""

    def count_up_to(self, edges: np.ndarray) -> Self:
        """For a vector of float64, how many of the rising `edges` are not above each number; all for NaN."""

    def places_in(self, table: np.ndarray) -> Self:
        """`table[self]`, for vectors."""


class Symbolic(NDArrayOperatorsMixin, Primitives):
    """NumPy's interface to those primitives. The types of results are those that NumPy would give."""

    def clip(self, low: float, high: float) -> Self:
        return np.minimum(np.maximum(self, low), high)  # type: ignore[return-value]

    def alike(self, data: Any, dtype: DTypeLike) -> Self:
        """A constant or an array of this graph, in that type."""
        return data.astype(dtype) if isinstance(data, type(self)) else self.constant(np.asarray(data, dtype))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)  # `a += b` makes a new array
        if method != "__call__" or options or ufunc not in {*_OPERATIONS, *_COMPOSED}:
            raise NotExportableError(f"np.{ufunc.__name__}")
        *dtypes, result = ufunc.resolve_dtypes((*map(_type_of, inputs), None))
        if ufunc not in _OPERATIONS:
            return _COMPOSED[ufunc](*inputs).astype(result)
        return self.apply(_OPERATIONS[ufunc], list(map(self.alike, inputs, dtypes)), result)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function not in _FUNCTIONS:
            raise NotExportableError(f"np.{function.__name__}")
        return _FUNCTIONS[function](self, *arguments, **options)

    def __bool__(self) -> bool:
        raise NotExportableError("an `if` on an array's values")

    def __array__(self, *arguments: Any, **options: Any) -> np.ndarray:
        raise NotExportableError("indexing a NumPy array, in place of `read.take`")


S = TypeVar("S", bound=Symbolic)


def where(condition: S, chosen: Any, other: Any) -> S:
    """`np.where`, for code that keeps the type of its arrays. The next is `np.concatenate`."""
    return cast(S, np.where(condition, chosen, other))


def concatenate(arrays: Sequence[S], axis: int = 0) -> S:
    return cast(S, np.concatenate(arrays, axis))


def _type_of(operand: Any) -> Any:
    """A plain number takes the type of the array beside it."""
    if type(operand) in (int, float):
        return type(operand)
    return operand.dtype if isinstance(operand, Symbolic) else np.asarray(operand).dtype


def _in_one_type(like: Symbolic, operands: Sequence[Any], dtype: DTypeLike | None = None) -> list[Any]:
    types = (operand if type(operand) in (int, float) else _type_of(operand) for operand in operands)
    dtype = np.result_type(*types) if dtype is None else dtype
    return [like.alike(operand, dtype) for operand in operands]


def _where(like: Symbolic, condition: Any, chosen: Any, other: Any) -> Symbolic:
    return like.alike(condition, bool).choose(*_in_one_type(like, [chosen, other]))


def _concatenate(like: Symbolic, arrays: Sequence[Any], axis: int = 0) -> Symbolic:
    return like.concatenate(_in_one_type(like, arrays), axis)


def _stack(like: Symbolic, vectors: Sequence[Any], axis: int = 0, dtype: Any = None) -> Symbolic:
    return like.stack(_in_one_type(like, vectors, dtype), axis)


def _full_of(number: int) -> Callable[..., Symbolic]:
    return lambda like, array, dtype=None: array.full_like(np.array(number, dtype or array.dtype))


def _searchsorted(like: Symbolic, edges: Any, numbers: Symbolic, side: str = "left") -> Any:
    edges, numbers = np.asarray(edges, float), numbers.astype(float)
    if side == "right":
        return numbers.count_up_to(edges)
    return np.where(np.isnan(numbers), len(edges), len(edges) - (-numbers).count_up_to(-edges[::-1]))


def _interp(like: Symbolic, numbers: Symbolic, grid: np.ndarray, values: np.ndarray) -> Any:
    with np.errstate(over="ignore"):  # between numbers that are next to nothing
        slopes = np.nan_to_num(np.append(np.diff(values) / np.diff(grid), 0))
    segment = numbers.astype(float).count_up_to(np.asarray(grid, float)[1:])
    start, value, slope = (segment.places_in(np.asarray(table, float)) for table in (grid, values, slopes))
    return value + slope * (numbers.astype(float).clip(grid[0], grid[-1]) - start)


# ONNX has no operation of its own for these.
_COMPOSED: dict[np.ufunc, Callable[..., Any]] = {
    np.floor_divide: lambda a, b: np.floor(a / b),
    np.remainder: lambda a, b: a - a // b * b,
    np.not_equal: lambda a, b: ~np.equal(a, b),
    np.isfinite: lambda a: abs(a) < np.inf,
    np.log1p: lambda a: np.log(1 + a),
    logit: lambda p: np.log(p / (1 - p)),
}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.zeros_like: _full_of(0),
    np.ones_like: _full_of(1),
    np.searchsorted: _searchsorted,
    np.interp: _interp,
    np.clip: lambda like, array, low, high: array.clip(low, high),
    np.sum: lambda like, array, axis, keepdims=False: array.sum(axis, keepdims),
}
