"""Keys that give the label away."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from keras_ctr.exceptions import LeakWarning
from keras_ctr.history.columns import name_of
from keras_ctr.history.events import LoggedRows, Parts
from keras_ctr.history.track import LABELS, TOTAL
from keras_ctr.history.values import hashes_of
from keras_ctr.parsing.tokens import combined

_LEAKING_AUC, _FEWEST_OF_A_CLASS = 0.99, 30
_LOOKED_AT = 50_000  # the last rows


def warn_of_leaks(events: LoggedRows, key: Parts, columns: pd.DataFrame, time: str) -> None:
    """Looks at labels of two classes. The `events` are the rows as they were given, and `columns` the key's."""
    rows = np.flatnonzero(events.amounts[:, LABELS])[-_LOOKED_AT:]
    events, columns = events.take(rows), columns.iloc[rows]
    labels = events.amounts[:, TOTAL]
    if len(np.unique(labels)) != 2:
        return
    is_click, values = labels == labels.max(), pd.factorize(hashes_of(events.values.select(key), len(rows)))[0]
    moments = pd.Series(combined(values, pd.factorize(events.times)[0]))
    if _gives_away(moments.duplicated(keep="last").to_numpy(), is_click):
        _warn(
            key,
            f"whether a row is followed by another with its value and its time. Column {time!r} seems to hold when a "
            "session began. The history never counts rows of one time, but any other count of them would leak",
        )
    is_known = columns.filter(like="_log_count_").to_numpy().any(axis=1)
    for name, column in columns.items():
        if _gives_away(column.to_numpy()[is_known], is_click[is_known]):
            _warn(key, f"its column {name!r}. If labels are not known so soon in service, give a longer `delay`")
            return


def _gives_away(scores: np.ndarray, is_click: np.ndarray) -> bool:
    has_enough = np.bincount(is_click, minlength=2).min() >= _FEWEST_OF_A_CLASS
    return has_enough and abs(roc_auc_score(is_click, scores) - 0.5) > _LEAKING_AUC - 0.5


def _warn(key: Sequence[str], how: str) -> None:
    warnings.warn(f"The key {name_of(tuple(key))!r} gives the label away, by {how}.", LeakWarning, stacklevel=5)
