"""Numbers placed by their rank between quantiles, the knots, so that they need no scaling."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from keras_ctr.fields.onnx import tables
from keras_ctr.fields.onnx.graph import Value, where

_GRID_POINTS = 256
_LARGEST = 1e300  # differences between numbers stay finite


def default_knots(rows: int) -> int:
    return max(int(np.sqrt(rows) / 18), 5)


def fit_grid(numbers: np.ndarray, most_knots: int) -> tuple[np.ndarray, np.ndarray]:
    """Some of the numbers, and their positions: 0 at the first knot, 1 at the second, and so on."""
    numbers = _sorted(numbers)
    distinct = np.unique(numbers)
    knots = distinct if len(distinct) <= most_knots else _quantiles(numbers, most_knots)
    grid = np.union1d(knots, _quantiles(numbers, _GRID_POINTS))
    return grid, np.interp(_shares(numbers, grid), _shares(numbers, knots), np.arange(len(knots)))


def fit_shares(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some of the numbers, and the share of all that lie below each."""
    numbers = _sorted(numbers)
    grid = _quantiles(numbers, _GRID_POINTS)
    return grid, np.clip(_shares(numbers, grid), 1e-3, 1 - 1e-3)


def _sorted(numbers: np.ndarray) -> np.ndarray:
    finite = np.clip(numbers[np.isfinite(numbers)], -_LARGEST, _LARGEST)
    return np.sort(finite) if len(finite) else np.zeros(1)


def _quantiles(numbers: np.ndarray, count: int) -> np.ndarray:
    return np.unique(np.quantile(numbers, np.linspace(0, 1, count), method="nearest"))


def _shares(numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Equal numbers count as half below."""
    return (np.searchsorted(numbers, values, "left") + np.searchsorted(numbers, values, "right")) / (2 * len(numbers))


def interpolate_onnx(numbers: Value, grid: np.ndarray, positions: np.ndarray, default: Any) -> Value:
    """`np.interp` in ONNX, as float32. NaN gives the `default`."""
    segment = tables.count_up_to(grid[1:], numbers)
    start, position, slope = (tables.take(table, segment) for table in (grid, positions, _slopes(grid, positions)))
    found = position + slope * (numbers.clip(grid[0], grid[-1]) - start)
    return where(numbers.is_nan(), default, found.astype(np.float32))


def _slopes(grid: np.ndarray, positions: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # between numbers that are next to nothing
        return np.nan_to_num(np.append(np.diff(positions) / np.diff(grid), 0))


def interpolate_tensor(numbers: tf.Tensor, grid: np.ndarray, positions: np.ndarray) -> tf.Tensor:
    """`np.interp` in TensorFlow, as float32. NaN gives the first position."""
    segments = np.stack([grid, positions, _slopes(grid, positions)], axis=1)
    numbers = tf.clip_by_value(tf.where(tf.math.is_nan(numbers), grid[0], numbers), grid[0], grid[-1])
    segment = tf.gather(segments, tf.searchsorted(grid, numbers, side="right") - 1)
    start, position, slope = tf.unstack(segment, axis=1)
    return tf.cast(position + slope * (numbers - start), tf.float32)
