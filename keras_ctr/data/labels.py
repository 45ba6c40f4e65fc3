"""Labels and sample weights, checked."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd


def as_column(values: Any, rows: int | None, what: str) -> np.ndarray:
    """One value a row, paired with the rows by position."""
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"Expected one column of {what}, but found the shape {array.shape}.")
    if rows is not None and len(array) != rows:
        raise ValueError(f"There are {len(array):,} {what} for {rows:,} rows.")
    return array


def show(values: Any) -> str:
    distinct = sorted(pd.unique(np.asarray(values)).tolist(), key=str)
    return ", ".join(map(repr, distinct[:10])) + (f" and {len(distinct) - 10:,} more" if len(distinct) > 10 else "")


def require_present(labels: np.ndarray) -> None:
    if (missing := pd.isna(labels)).any():
        raise ValueError(f"{missing.sum():,} labels are missing (NaN or None), the first in row {missing.argmax()}.")


def as_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = as_column(sample_weight, rows, "sample weights").astype(np.float32)
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise ValueError(
            f"Sample weights must be finite and not negative, but row {bad.argmax()} has {weights[bad][0]}."
        )
    return weights
