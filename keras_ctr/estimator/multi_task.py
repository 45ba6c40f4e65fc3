"""The estimator for several labels at once."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.data.rows import LABEL
from keras_ctr.engine.encoding import encode
from keras_ctr.estimator.base import Estimator
from keras_ctr.fields.arrays import Arrays, concatenate, take
from keras_ctr.io.tables import Table
from keras_ctr.models import CTRModel
from keras_ctr.recipe.examples import training_table
from keras_ctr.tasks import MultiTask, Task, inference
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
        task_class = getattr(self._make, "task_class", MultiTask)
        task = inference.of_labels(table, task_class, self.tasks or (), self.task_weights)
        task.check(table)
        return task

    def _task_arguments(self, task: Any) -> Mapping[str, Any]:
        weights = dict(zip(task.tasks, task.weights, strict=True))
        return {"tasks": task.kinds, "task_weights": weights}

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
