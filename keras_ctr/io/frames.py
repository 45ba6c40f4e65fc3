"""Any table in memory as a pandas DataFrame: polars, Arrow and DuckDB come through narwhals."""

import itertools
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as narwhals
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse

from keras_ctr.parsing.plain_reader import as_series

_SPARK_VECTOR = {"type", "size", "indices", "values"}


def is_frame(data: Any) -> bool:
    """Whether `data` is a table whose columns have names."""
    if isinstance(data, pd.DataFrame | pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        return True
    return isinstance(narwhals.from_native(data, pass_through=True), narwhals.DataFrame | narwhals.LazyFrame)


def has_names(data: Any) -> bool:
    """Whether `data` is a frame whose columns are all named by text."""
    if isinstance(data, pd.DataFrame):
        return all(isinstance(name, str) for name in data.columns)
    return is_frame(data)


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if is_frame(data):
        return from_arrow(_to_arrow(data), keep_categories=True)
    if isinstance(data, str):
        raise TypeError(f"Expected a table, but received the text {data!r}. To use a file, pass kc.read(path).")
    if scipy.sparse.issparse(data):
        raise TypeError("A sparse matrix is not supported: pass raw columns, or use kc.from_one_hot or kc.read.")
    if isinstance(data, Mapping):
        return pd.DataFrame({name: _as_column(values) for name, values in data.items()})
    if is_records(data):
        return as_frame(records_as_columns(data))
    array = np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asarray(data)
    if array.ndim != 2:
        raise ValueError(
            f"Expected a table of rows and columns, but received {type(data).__name__} of shape {array.shape}. "
            "Reshape your data, or pass a DataFrame."
        )
    return pd.DataFrame(array).infer_objects()


def is_records(data: Any) -> bool:
    """Whether `data` is a list with a dict for each row."""
    return isinstance(data, list) and bool(data) and isinstance(data[0], Mapping)


def records_as_columns(records: list[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    """A key that only some of the records have is missing in the others."""
    names = dict.fromkeys(itertools.chain.from_iterable(records))
    return {name: [record.get(name) for record in records] for name in names}


def pairs_by_position(columns: Mapping[Any, Any]) -> bool:
    """Whether a dict's values are columns that pandas would not align by their indexes."""
    indexes = [values.index for values in columns.values() if isinstance(values, pd.Series)]
    are_columns = all(isinstance(values, list | tuple | range | np.ndarray | pd.Series) for values in columns.values())
    return are_columns and all(index.equals(indexes[0]) for index in indexes[1:])


def plain_cells(values: Any, name: str) -> list[Any] | pd.Series:
    """One such column, as a `Request` holds it."""
    if isinstance(values, list | tuple | range):
        return list(values)
    if isinstance(values, np.ndarray):
        is_plain = values.ndim == 1 and values.dtype.kind in "bUO"
        return values.tolist() if is_plain else pd.Series(_as_column(values), name=name)
    column = _plain_column(values)
    return column if column.name == name else column.rename(name)


def _to_arrow(data: Any) -> pa.Table:
    if isinstance(data, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        return data if isinstance(data, pa.Table) else pa.table(data)
    frame = narwhals.from_native(data)
    return (frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame).to_arrow()


def _as_column(values: Any) -> Any:
    """A 2-D array has a cell in each row: a vector of floats or truth values, or else a list."""
    if isinstance(values, list):
        column = as_series(values)
        return column.array if isinstance(column.dtype, pd.api.extensions.ExtensionDtype) else column.to_numpy()
    if not (isinstance(values, np.ndarray) and values.ndim == 2):
        return values
    if values.shape[1] == 1:
        return values[:, 0]
    return list(values.astype(float) if values.dtype.kind == "b" else values)


def from_arrow(table: pa.Table, keep_categories: bool = False) -> pd.DataFrame:
    """The table with types that pandas can work with."""
    columns = [plain(column, keep_categories) for column in table.columns]
    return pa.table(columns, table.column_names).to_pandas(
        types_mapper=lambda kind: None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind), ignore_metadata=True
    )


def plain(column: Any, keep_categories: bool = False) -> Any:
    """An Arrow column as one of the few types that the fields read."""
    if getattr(column.type, "extension_name", None) == "arrow.uuid":
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    if getattr(column.type, "extension_name", None) == "arrow.fixed_shape_tensor":
        return column.cast(column.type.storage_type)
    if pa.types.is_struct(column.type) and {part.name for part in column.type} == _SPARK_VECTOR:
        return pa.array([cell and _dense(**cell) for cell in column.to_pylist()], pa.list_(pa.float64()))
    if pa.types.is_dictionary(column.type):
        column = column.cast(pa.dictionary(pa.int32(), _plain_type(column.type.value_type)))
        return column if keep_categories else column.cast(column.type.value_type)
    return column if (kind := _plain_type(column.type)) == column.type else column.cast(kind)


def _dense(type: int, size: int, indices: list[int], values: list[float]) -> Any:
    """One of Spark's vectors, whose `type` is 0 if it is sparse."""
    return values if type else np.bincount(np.array(indices, int), values, size).astype(float)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_null(kind) or pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_float16(kind):
        return pa.float32()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return kind if (item := _plain_type(kind.value_type)) == kind.value_type else pa.large_list(item)
    return kind


def with_plain_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with sparse columns made dense, and Arrow's rarer types made plain."""
    frame = frame.copy(deep=False)
    for place, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.SparseDtype | pd.ArrowDtype):
            column = frame.iloc[:, place]
            if (plainer := _plain_column(column)) is not column:
                frame.isetitem(place, plainer.array)
    return frame


def _plain_column(column: pd.Series) -> pd.Series:
    if isinstance(dtype := column.dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(dtype, pd.ArrowDtype) and (plainer := plain(array := pa.array(column))) is not array:
        return pd.Series(pd.arrays.ArrowExtensionArray(plainer), column.index, name=column.name)
    return column
