"""Operations on sparse matrices that never need a dense one of their shape."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import randomized_svd

Matrix: TypeAlias = scipy.sparse.csr_array

_BLOCK = 4_000_000  # cells of a temporary array


def ranges(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row of each entry and its place in that row, for rows of these lengths."""
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]


def from_entries(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Matrix:
    """Entries at the same place are summed."""
    return Matrix((values.astype(np.float32), (rows.astype(np.int32), columns.astype(np.int32))), shape)


def scaled(matrix: Matrix, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Matrix:
    """The matrix with each row and each column times its factor."""
    matrix = Matrix(matrix, copy=True)
    if rows is not None:
        matrix.data *= np.repeat(rows, np.diff(matrix.indptr))
    if columns is not None:
        matrix.data *= columns[matrix.indices]
    matrix.eliminate_zeros()
    return matrix


def largest(matrix: Matrix, count: int) -> Matrix:
    """The `count` largest entries of each row of a positive matrix, stored in falling order.

    Of equal entries the first column wins, so a row's result does not depend on the other rows.
    """
    lengths = np.diff(matrix.indptr)
    kept = np.minimum(lengths, count)
    starts = np.append(0, np.cumsum(kept))
    # Positive floats sort as their bits do, so one integer holds the value and, to settle ties, the column.
    keys = matrix.data.astype(np.float32).view(np.int32).astype(np.int64) << 32 | ~matrix.indices.astype(np.uint32)
    best = np.empty(starts[-1], np.int64)
    for rows in _of_like_length(lengths):
        places = np.arange(lengths[rows].max())
        block = keys.take(matrix.indptr[rows, None] + places, mode="clip") * (places < lengths[rows, None])
        if len(places) > count:
            block = np.partition(block, -count)[:, -count:]
        places = places[:count]
        is_real = places < kept[rows, None]
        best[(starts[rows, None] + places)[is_real]] = np.sort(block)[:, ::-1][is_real]
    values, columns = (best >> 32).astype(np.int32).view(np.float32), ~best.astype(np.int32)
    return Matrix((values, columns, starts.astype(matrix.indptr.dtype)), matrix.shape)


def _of_like_length(lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Groups of rows that fill at least half of a dense block."""
    sizes = np.frexp(lengths)[1]
    for size in np.unique(sizes[lengths > 0]):
        rows = np.flatnonzero(sizes == size)
        step = max(_BLOCK >> int(size), 1)
        yield from (rows[start : start + step] for start in range(0, len(rows), step))


def largest_of_product(left: Matrix, right: Matrix, count: int) -> Matrix:
    """`largest(left @ right, count)`, made in blocks of rows so that the product never exists whole."""
    sizes = np.minimum((left != 0) @ np.diff(right.indptr).astype(np.int64), right.shape[1])
    edges = np.flatnonzero(np.diff(np.cumsum(sizes) // _BLOCK)) + 1
    blocks = zip([0, *edges], [*edges, left.shape[0]], strict=True)
    return scipy.sparse.vstack([largest(left[start:end] @ right, count) for start, end in blocks], "csr")


def values_at(matrix: Matrix, places: Matrix) -> np.ndarray:
    """The matrix's values where `places` has entries, in their order."""
    if not places.nnz:
        return np.empty(0, np.float32)
    ones = Matrix((np.ones(places.nnz, np.float32), places.indices, places.indptr), places.shape)
    # Indexing searches a row from its start, so the rows are first cut down to what is asked for.
    return (matrix * ones)[ranges(np.diff(places.indptr))[0], places.indices]


def unit_vectors(matrix: Matrix, length: int) -> np.ndarray:
    """The rows in the space of the matrix's leading singular vectors, scaled to length 1. Empty rows give zeros."""
    if not matrix.nnz:
        return np.zeros((matrix.shape[0], 1), np.float32)
    _, _, axes = randomized_svd(matrix, min(length, *matrix.shape), n_iter=3, random_state=0)
    return of_unit_length(matrix @ axes.T).astype(np.float32)


def of_unit_length(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
