"""The task that labels plainly are of, where the user did not say."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.io.labels import show
from keras_ctr.io.tables import Table
from keras_ctr.tasks.base import Task
from keras_ctr.tasks.binary import Binary, are_plain_clicks, two_classes, with_positive
from keras_ctr.tasks.multi import MultiTask, Tasks, kinds_in, named_as
from keras_ctr.tasks.probability import is_share
from keras_ctr.tasks.rate import Rate
from keras_ctr.tasks.regression import Regression


def of_predictions(labels: np.ndarray, table: Table | None, predictions: Iterable[Any], is_weighted: bool) -> Task:
    """For labels, which `table` may have brought, and bare predictions. What could be a mistake is refused."""
    distinct = pd.Series(pd.unique(labels)).dropna().infer_objects().to_numpy()
    if distinct.dtype.kind not in "iuf" or set(distinct) <= {-1, 0, 1}:
        return Binary()
    arrays = [np.asarray(p, float) for p in predictions]
    are_shares = [is_share(p).all() for p in arrays]
    are_in_range = all(distinct.min() <= np.nanmean(p) <= distinct.max() for p in arrays)
    if len(distinct) > 2 and not any(are_shares) and are_in_range:
        return Regression()
    if are_plain_clicks(Binary().read(distinct, table)):
        return Binary()
    are_classes = any(np.isin(p, (0, 1)).all() for p in arrays)  # as when the two arguments are swapped
    if is_weighted and is_share(distinct).all() and all(are_shares) and not are_classes:
        return Rate()
    raise ValueError(
        f"{Binary.rule}, but found {show(distinct)}. Turn them into clicks first, as in `ratings >= 4`, or say what "
        "they are with `task='regression'` or `task='rate'`."
    )


def of_labels(
    table: Table, task_class: type[MultiTask], given: Tasks, weights: Mapping[str, float] | None
) -> MultiTask:
    """For a table of several labels. The tasks that are `given` come first."""
    kinds = kinds_in(given)
    found = named_as(kinds, _distinct_labels(table))
    kinds |= {name: _kind_of(labels) for name, labels in found.items() if name not in kinds}
    return task_class.of(kinds, weights).with_classes([_classes(name, found.get(name)) for name in kinds])


def _distinct_labels(table: Table) -> dict[str, np.ndarray]:
    """Some of the different values of each label: all of them, if there are few."""
    found: dict[str, set[Any]] = {name: set() for name in table.label_names}
    for labels in table.map(table.labels_in, table.targets):
        for name, values in labels.items():
            found[name].update(pd.unique(values[~pd.isna(values)])[:10].tolist())
    return {name: np.array(list(values), object) for name, values in found.items()}


def _kind_of(labels: np.ndarray) -> str:
    are_two_words = len(labels) <= 2 and any(isinstance(label, str) for label in labels)
    return Binary.kind if are_two_words or are_plain_clicks(labels) else Regression.kind


def _classes(name: str, labels: np.ndarray | None) -> list[Any] | None:
    """Of a label that holds two words."""
    if labels is None or len(labels) != 2 or not all(isinstance(label, str) for label in labels):
        return None
    return with_positive(two_classes(labels, None, f"Label {name!r}: "), None).recorded_classes
