"""The estimator for several labels at once."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.data.encoding import encode
from keras_ctr.data.rows import LABEL
from keras_ctr.estimator.base import Estimator
from keras_ctr.fields.arrays import Arrays, concatenate, take
from keras_ctr.io.tables import Table
from keras_ctr.models import CTRModel
from keras_ctr.recipe.examples import training_table
from keras_ctr.tasks import MultiTask, Task
from keras_ctr.tasks.binary import two_classes, with_positive
from keras_ctr.tasks.multi import Tasks


@dataclasses.dataclass(eq=False, repr=False)
class MultiTaskEstimator(Estimator):
    """One model of several labels from a raw table, in one line, with each output calibrated.

    `fit` takes a table of labels with a column for each task, in which a missing label leaves its row out of that
    task only. The label statistics and the FM are those of the first task. It has the arguments and attributes of
    `CTRClassifier`, except for those about classes and sampled negatives.

    Args:
        model: "mmoe", "ple", "sharedbottom" or "esmm", or a function that makes such a model from a fitted encoder.
        tasks: "binary", "rate" or "regression" for some labels, by name. These come first. Any other is binary if it
            holds 0 and 1, False and True, or two words, and is a regression otherwise.
        task_weights: A factor for the loss of some tasks, by name. The others have 1.

    Example:
        >>> from keras_ctr.datasets import make_clicks
        >>> X, y, probability = make_clicks(500)
        >>> Y = pd.DataFrame({"click": y, "spend": 100 * y * probability})
        >>> list(MultiTaskEstimator("sharedbottom", max_epochs=1, scale=0).fit(X, Y).predict(X))
        ['click', 'spend']
    """

    model: str | Callable[..., CTRModel] = "mmoe"
    _: dataclasses.KW_ONLY
    tasks: Tasks | None = None
    task_weights: Mapping[str, float] | None = None

    _has_several_labels = True

    def predict(self, X: Any) -> pd.DataFrame:
        """A column for each task, with probabilities for the binary ones. ESMM adds its conversion rate."""
        predictions, names = self._predictions(X), self.model_.task.output_names
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame({name: predictions[name][:, 0] for name in names}, index, dtype=float)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean over the tasks of the AUC or, for a regression, of R². ESMM's second is on the clicked rows."""
        table = training_table(self._named(X), y, sample_weight)
        rows = concatenate(list(encode(self.model_.encoder, table, task=self._task)))
        return self._task.score(self.model_.predict_logits(rows, calibrated=True), rows)

    def _task_of(self, table: Table, classes: Any) -> Task:
        if len(table.label_names) < 2:
            raise ValueError("MultiTaskEstimator needs two or more labels. For one, use CTRClassifier or CTRRegressor.")
        given = self.tasks if isinstance(self.tasks, Mapping) else dict.fromkeys(self.tasks or (), "binary")
        kinds, found = {str(name): kind for name, kind in given.items()}, _distinct_labels(table)
        if list(found) == [str(place) for place in range(len(kinds))] and set(found) != set(kinds):
            found = dict(zip(kinds, found.values(), strict=True))  # an array's columns have no names
        kinds |= {name: _kind_of(labels) for name, labels in found.items() if name not in kinds}
        task = getattr(self._make, "task_class", MultiTask).of(kinds, self.task_weights)
        task = task.with_classes([_classes(name, found.get(name)) for name in kinds])
        task.check(table)
        return task

    def _task_arguments(self, task: Any) -> Mapping[str, Any]:
        weights = dict(zip(task.tasks, task.weights, strict=True))
        return {"tasks": {name: single.kind for name, single in task.tasks.items()}, "task_weights": weights}

    def _check_parameters(self) -> None:
        if self.distillation:
            raise ValueError("`distillation` needs an FM of every label, so MultiTaskEstimator does not have it.")
        super()._check_parameters()

    def _scores(self, task: Any, rows: Arrays, predictions: np.ndarray) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for place, (name, single) in enumerate(task.tasks.items()):
            present = np.flatnonzero(~np.isnan(rows[LABEL][:, place]))
            own = take(rows | {LABEL: rows[LABEL][:, place]}, present)
            scores = super()._scores(single, own, predictions[present, place]) if len(present) else {}
            metrics |= {f"{name}_{metric}": value for metric, value in scores.items()}
        return metrics

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags


def _distinct_labels(table: Table) -> dict[str, np.ndarray]:
    """Some of the different values of each label: all of them, if there are few."""
    found: dict[str, set[Any]] = {name: set() for name in table.label_names}
    for labels in table.map(table.labels_in, table.targets):
        for name, values in labels.items():
            found[name].update(pd.unique(values[~pd.isna(values)])[:10].tolist())
    return {name: np.array(list(values), object) for name, values in found.items()}


def _kind_of(labels: np.ndarray) -> str:
    is_text = any(isinstance(label, str) for label in labels)
    return (
        "binary" if set(labels) <= {0, 1} or set(labels) == {-1, 1} or (is_text and len(labels) <= 2) else "regression"
    )


def _classes(name: str, labels: np.ndarray | None) -> list[Any] | None:
    """Of a label that holds two words."""
    if labels is None or len(labels) != 2 or not all(isinstance(label, str) for label in labels):
        return None
    return with_positive(two_classes(labels, None, f"Label {name!r}: "), None).recorded_classes
