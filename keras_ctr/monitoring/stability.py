"""The population stability index (PSI) of a histogram, beside what chance gives."""

import itertools
from typing import Any

import numpy as np

_LEAST_SHARE = 1e-4  # of a bin, as is usual, which keeps the index of an empty one finite
_CHANCE_SAMPLES = (200, 10_000)  # the few settle most columns


def beyond_chance(before: np.ndarray, now: np.ndarray, usual: float = 0.0) -> float:
    """The PSI of `now`, less the largest among many samples of its size that differ from `before` only by chance.

    Up to the `usual` share of its rows are first moved back to the bins where `before` has them.
    """
    if not (before.any() and now.any()):
        return np.nan
    counts, now = _nearest_blend(before, now)
    if usual:
        excess_rows = now - counts * (now.sum() / counts.sum())
        now = now - excess_rows * usual / max(_moved(counts, now), usual)
    rng, excess = np.random.default_rng(0), np.inf
    for samples in _CHANCE_SAMPLES:
        by_chance = rng.multinomial(max(round(now.sum()), 1), rng.dirichlet(counts, samples))
        excess = min(excess, _stability_index(counts, now) - _stability_index(counts, by_chance).max())
        if excess <= 0:
            break
    return float(excess)


def moved_share(before: np.ndarray, now: np.ndarray) -> float:
    """The share of the rows of `now` that stand in other bins than `before` has them, less what chance moves."""
    if not (before.any() and now.any()):
        return 0.0
    counts, now = _nearest_blend(before, now)
    shares = counts / counts.sum()
    by_chance = np.sqrt(shares * (1 - shares) * (1 / counts.sum() + 1 / now.sum()) / (2 * np.pi)).sum()
    return max(_moved(counts, now) - float(by_chance), 0.0)


def _moved(before: np.ndarray, now: np.ndarray) -> float:
    """The total variation distance."""
    return float(np.abs(now / now.sum() - before / before.sum()).sum() / 2)


def _nearest_blend(before: np.ndarray, now: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows may be training rows, new ones like them, or a mix, so the nearest blend of `before`'s lines counts."""
    used = before.any(axis=0) | (now > 0)
    before, now = before[:, used], now[used]
    blends = np.concatenate([np.linspace(*pair, 5) for pair in itertools.pairwise(before)])
    blends += 0.5  # a bin that the training sample missed is not impossible
    return min(blends, key=lambda blend: _stability_index(blend, now)), now


def _stability_index(before: np.ndarray, now: np.ndarray) -> Any:
    """Σ (q − p) · ln(q / p) over the bins' shares. One row of the old mix joins `now`, for the sake of few rows."""
    p = before / before.sum()
    q = (now + p) / (now.sum(axis=-1, keepdims=True) + 1)
    p, q = np.maximum(p, _LEAST_SHARE), np.maximum(q, _LEAST_SHARE)
    return np.sum((q - p) * np.log(q / p), axis=-1)
