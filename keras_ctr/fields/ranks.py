"""Numbers placed by their rank between quantiles, the knots, so that they need no scaling."""

import numpy as np

from keras_ctr.parsing.reader import Array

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


def between_knots(position: Array) -> tuple[Array, Array, Array]:
    """The knots below and above each position, and the share of the way from the one to the other."""
    position = position.astype(np.float32)
    below = np.floor(position)
    return below, np.ceil(position), position - below


def counts_on_grid(counts: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Each knot's count, shared among the values of the grid that are nearest to it."""
    knots = positions.round().astype(int)
    return counts[knots] / np.bincount(knots)[knots]
