"""The estimator for ratings, amounts and rates."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from keras_ctr.estimator.base import Estimator
from keras_ctr.io.tables import Table
from keras_ctr.tasks import Binary, Task
from keras_ctr.tasks.kinds import KINDS


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class CTRRegressor(RegressorMixin, Estimator):
    """A model of a number from a raw table, in one line, by the recipe of `CTRClassifier`.

    It has the classifier's arguments and attributes, except for those about classes and sampled negatives.

    Args:
        task: "regression", for targets of any scale, such as a rating or a spend that is mostly zero; or "rate",
            for clicks divided by impressions, with the impressions as `sample_weight`.

    Example:
        >>> from keras_ctr.datasets import make_clicks
        >>> X, _, probability = make_clicks(500)
        >>> CTRRegressor("lr", max_epochs=1).fit(X, 100 * probability).predict(X).shape
        (500,)
    """

    task: str = "regression"

    def predict(self, X: Any) -> np.ndarray:
        """The expected target of each row, `(rows,)`."""
        return self._predictions(X)[:, 0].astype(float)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R², as for any regressor. It takes labels and weights as `fit` does, also by name."""
        return super().score(*self._to_score(X, y, sample_weight))

    def _task_of(self, table: Table, classes: Any) -> Task:
        kinds = [kind for kind in KINDS if kind != Binary.kind]
        if self.task not in kinds:
            raise ValueError(f"`task` must be {' or '.join(map(repr, kinds))}. Received: task={self.task!r}")
        task = KINDS[self.task]
        task.check(table)
        return task
