"""Numbers placed by their rank between quantiles, the knots, so that they need no scaling."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

_GRID_POINTS = 256
_LARGEST = 1e300  # differences between numbers stay finite


def default_knots(rows: int) -> int:
    return max(int(np.sqrt(rows) / 18), 5)


def fit_grid(numbers: np.ndarray, most_knots: int) -> tuple[np.ndarray, np.ndarray]:
    """Some of the numbers, and their positions: 0 at the first knot, 1 at the second, and so on."""
    numbers = np.sort(np.clip(numbers[np.isfinite(numbers)], -_LARGEST, _LARGEST))
    if not len(numbers):
        numbers = np.zeros(1)

    def quantiles(count: int) -> np.ndarray:
        return np.unique(np.quantile(numbers, np.linspace(0, 1, count), method="nearest"))

    def rank(values: np.ndarray) -> np.ndarray:
        return np.searchsorted(numbers, values, "left") + np.searchsorted(numbers, values, "right")

    distinct = np.unique(numbers)
    knots = distinct if len(distinct) <= most_knots else quantiles(most_knots)
    grid = np.union1d(knots, quantiles(_GRID_POINTS))
    return grid, np.interp(rank(grid), rank(knots), np.arange(len(knots)))


def interpolate_tensor(numbers: tf.Tensor, grid: np.ndarray, positions: np.ndarray) -> tf.Tensor:
    """`np.interp` in TensorFlow, as float32. NaN gives the first position."""
    slopes = np.append(np.diff(positions) / np.diff(grid), 0)
    segments = np.stack([grid, positions, slopes], axis=1)
    numbers = tf.clip_by_value(tf.where(tf.math.is_nan(numbers), grid[0], numbers), grid[0], grid[-1])
    segment = tf.gather(segments, tf.searchsorted(grid, numbers, side="right") - 1)
    start, position, slope = tf.unstack(segment, axis=1)
    return tf.cast(position + slope * (numbers - start), tf.float32)
