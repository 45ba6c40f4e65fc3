"""Whatever a report takes predictions from: a model of ours, a scikit-learn estimator, or the predictions themselves.

Tasks go by name, and the only task of a plain model has the name `None`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from keras_ctr.io import labels
from keras_ctr.io.frames import as_frame, is_frame
from keras_ctr.models.base import CTRModel


def is_model(source: Any) -> bool:
    return not is_frame(source) and (hasattr(source, "predict") or hasattr(source, "predict_proba"))


def own_model(source: Any) -> CTRModel | None:
    model = getattr(source, "model_", source) if is_model(source) else None
    return model if isinstance(model, CTRModel) else None


def tasks_of(source: Any) -> dict[Any, str]:
    """The kind of each task that `source` is known to predict."""
    if (model := own_model(source)) is not None:
        tasks = getattr(model.task, "tasks", {None: model.task})
        return {name: getattr(task, "kind", "binary") for name, task in tasks.items()}
    return {None: "binary"} if is_model(source) and hasattr(source, "predict_proba") else {}


def classes_of(sources: Mapping[Any, Any]) -> tuple[Any, ...] | None:
    """The two labels that the models were trained on, the click last. Ours know which that is, so they go first."""
    ours = [model.classes for model in map(own_model, sources.values()) if model is not None]
    theirs = [
        source.classes_.tolist() for source in sources.values() if is_model(source) and hasattr(source, "classes_")
    ]
    return next((tuple(classes) for classes in ours + theirs if classes), None)


def predict(source: Any, X: Any, classes: tuple[Any, ...] | None) -> Any:
    """For a classifier, the probability of the last of `classes`."""
    if not is_model(source):
        return source
    if X is None:
        raise ValueError("A model needs the rows to predict: write `kc.report(y, model, X)`.")
    if (model := own_model(source)) is not None:
        predictions = model.predict(X, verbose=0)
        is_opposite = classes and model.classes and model.classes[0] == classes[1]
        return 1 - predictions if is_opposite else predictions
    if not hasattr(source, "predict_proba"):
        if hasattr(source, "classes_"):
            raise TypeError(f"{type(source).__name__} gives no probabilities. Wrap it in CalibratedClassifierCV.")
        return source.predict(X)
    if not hasattr(source, "classes_"):
        raise NotFittedError(f"This {type(source).__name__} is not fitted yet: call its `fit` first.")
    known = source.classes_.tolist()
    if len(known) != 2:
        raise ValueError(f"{type(source).__name__} must have two classes, but has {labels.show(known)}.")
    return np.asarray(source.predict_proba(X))[:, int(not classes or known[0] != classes[1])]


def by_task(values: Any) -> dict[Any, Any] | None:
    """The columns of a dict or a table, by name. Anything else has none."""
    if isinstance(values, Mapping):
        return {str(name): column for name, column in values.items()}
    if isinstance(values, pd.DataFrame) or is_frame(values):
        return {str(name): column for name, column in as_frame(values).items()}
    return None
