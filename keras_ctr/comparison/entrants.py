"""The models of a comparison or a backtest, ours and those of other libraries, as estimators that are scored alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from keras_ctr import models as zoo
from keras_ctr.data.moments import Moments
from keras_ctr.encoder import column_list
from keras_ctr.estimator import CTRRegressor, estimator_class, task_arguments
from keras_ctr.estimator.base import Estimator
from keras_ctr.io.tables import Table
from keras_ctr.reporting import inputs, predictors
from keras_ctr.tasks import Task, by_kind


def by_name(models: Any) -> dict[Any, Any]:
    if isinstance(models, Mapping) and models:
        return dict(models)
    listed = [models] if isinstance(models, str) or hasattr(models, "fit") else list(models)
    names = [model if isinstance(model, str) else getattr(model, "__name__", type(model).__name__) for model in listed]
    if len(set(names)) != len(listed) or not listed:
        raise ValueError(f"`models` must name each model once; give them names in a dict. Received: {listed}")
    return dict(zip(names, listed, strict=True))


def template_for(task: Any, is_multi: bool, models: list[Any], options: dict[str, Any]) -> Estimator:
    """Our estimator for these labels, with the options that all models share."""
    if task is None and not is_multi:
        ours = [model.task for model in models if isinstance(model, CTRRegressor)]
        task = ours[0] if ours else "regression" if any(map(_is_regressor, models)) else "binary"
    kind = "multi" if is_multi else by_kind(task).kind
    return estimator_class(kind)(**task_arguments(kind, None if task == "multi" else task) | options)


def _is_regressor(model: Any) -> bool:
    is_estimator = hasattr(model, "get_params") and not isinstance(model, type)
    return is_estimator and not any(hasattr(model, name) for name in ("predict_proba", "decision_function"))


def estimator_for(model: Any, template: Estimator) -> Any:
    """One of ours that the user made takes the shared options where it has only defaults."""
    if isinstance(model, Estimator):
        defaults, own = type(model)().get_params(False), model.get_params(False)
        shared = {key: value for key, value in template.get_params(False).items() if key in own}
        return clone(model).set_params(**{key: shared[key] for key in shared if repr(own[key]) == repr(defaults[key])})
    if hasattr(model, "get_params"):
        return model() if isinstance(model, type) else model
    if isinstance(model, str):
        zoo.by_name(model)  # a mistyped name fails before any training
    return clone(template).set_params(model=model)


def left_out(template: Estimator) -> list[str]:
    encoder = template.encoder
    lists = [template.ignore, *([] if encoder is None else [encoder.ignore, encoder.training_only])]
    return [name for names in lists if names is not None for name in column_list(names)]


def goal_of(template: Estimator, data: Table) -> Task:
    try:
        return template._task_of(data, None)
    except ValueError as error:
        error.add_note("Give the kind of label as `task=`: 'binary', 'regression' or 'rate'.")
        raise


def targets_of(test: Table, goal: Task, purpose: str = "Scoring the test rows") -> tuple[Any, np.ndarray | None]:
    """The test rows' labels as numbers, and their weights."""
    targets, weights = goal.targets(test.all_labels()), test.all_weights()
    moments = Moments.of(targets, np.ones(len(test)) if weights is None else weights)
    goal.require_variety(moments, purpose)
    return goal.columns(targets) if goal.shape else targets, weights


def predict(estimator: Any, X: Any, goal: Task) -> Any:
    classes = None if goal.shape else tuple(goal.recorded_classes or ())
    found, predictions = predictors.predict(estimator, X, classes), {}
    for name, single in goal.by_name.items():
        p = np.asarray(inputs.of_task(found, name, list(goal.by_name)), float)
        p = p.clip(*single.bounds)  # a regressor of rates knows none
        # The test rows are sampled as the others are, so they are scored without the correction for that.
        kept = getattr(estimator, "negative_sample_rate", 1)
        predictions[name] = p if kept == 1 else p / (p + (1 - p) * kept)
    return predictions.get(None, predictions)
