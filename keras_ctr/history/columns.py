"""From a history's state to a row's columns. docs/logs.md gives the same arithmetic for other languages."""

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_ctr.history.events import Parts
from keras_ctr.history.state import State
from keras_ctr.history.time_axis import TimeAxis
from keras_ctr.history.track import LABELS, ROWS, TOTAL
from keras_ctr.history.values import as_index, hashes_of, values_in

PRIOR_ROWS = 5  # a value's rate starts as that of so many rows with the mean label
_BLOCK = 1 << 16  # rows at a time, which bounds the memory beside the result


def name_of(key: Parts) -> str:
    """Plain enough for SQL, LightGBM and XGBoost, which refuse most punctuation."""
    return "_x_".join(key)


def names_of(key: Parts, half_lives: list[str], has_labels: bool) -> list[str]:
    kinds = ["log_count", "lift"] if has_labels else ["log_count"]
    endings = ["log_gap", *(f"{kind}_{half_life}" for kind in kinds for half_life in half_lives)]
    return [f"{name_of(key)}_{ending}" for ending in endings]


def columns_of(state: State, axis: TimeAxis, values: pa.Table, times: np.ndarray, has_labels: bool) -> np.ndarray:
    """`(rows, columns)`: key by key, in the order of `names_of`."""
    keys, width = state.rules.keys, 1 + len(state.rules.half_lives) * (2 if has_labels else 1)
    columns, means = np.empty((len(times), len(keys), width)), state.mean(times)
    for place, key in enumerate(keys):
        hashes = hashes_of(values.select(key), len(times))
        for rows in np.array_split(np.argsort(hashes), len(times) // _BLOCK + 1):
            last, sums = state.sums(key, hashes[rows], times[rows])
            gap = axis.in_units(np.minimum(times[rows] - last, state.rules.lag + state.rules.memory))
            lift = (sums[..., TOTAL] - sums[..., LABELS] * means[rows, None]) / (sums[..., LABELS] + PRIOR_ROWS)
            columns[rows, place] = np.column_stack([np.log1p(gap), np.log1p(sums[..., ROWS]), lift])[:, :width]
    return columns.reshape(len(times), len(keys) * width)


def table_of_key(state: State, axis: TimeAxis, key: Parts, now: float) -> pd.DataFrame:
    """The sums that a row of the time `now` would get, for each value that has any."""
    none = values_in(pd.DataFrame(columns=list(key)), key)
    values = pa.concat_tables([none, *(track.values for track in state.tracks(key))])
    hashes, first = np.unique(hashes_of(values, len(values)), return_index=True)
    last, sums = state.sums(key, hashes, np.full(len(hashes), now))
    table = {"as_of": axis.in_units(now), "mean": state.mean(np.array([now]))[0], "last": axis.in_units(last)}
    for line, half_life in enumerate(map(axis.named, state.rules.half_lives)):
        table |= {f"{name}_{half_life}": sums[:, line, n] for n, name in enumerate(["rows", "labels", "total"])}
    is_known = (now - last < state.rules.lag + state.rules.memory) | sums.any(axis=(1, 2))
    return pd.DataFrame(table, as_index(values.take(first)))[is_known].sort_index()
