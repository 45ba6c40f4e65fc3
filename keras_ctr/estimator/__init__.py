"""The scikit-learn face: an estimator for each kind of task. Pickles of format version 1 look for their class here."""

from typing import Any

from keras_ctr.estimator.base import Estimator
from keras_ctr.estimator.classifier import CTRClassifier
from keras_ctr.estimator.multi_task import MultiTaskEstimator
from keras_ctr.estimator.regressor import CTRRegressor
from keras_ctr.tasks.multi import Tasks

__all__ = ["CTRClassifier", "CTRRegressor", "MultiTaskEstimator"]


def estimator_class(kind: str) -> type[Estimator]:
    classes: dict[str, type[Estimator]] = {"binary": CTRClassifier, "multi": MultiTaskEstimator}
    return classes.get(kind, CTRRegressor)


def task_arguments(kind: str, tasks: Tasks | None) -> dict[str, Any]:
    """What that estimator must be told. `tasks` are those of several labels."""
    arguments: dict[str, dict[str, Any]] = {"binary": {}, "multi": {"tasks": tasks}}
    return arguments.get(kind, {"task": kind})
