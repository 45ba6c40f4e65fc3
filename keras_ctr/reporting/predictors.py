"""Whatever a report takes predictions from: a model of ours, a scikit-learn estimator, or the predictions themselves.

Tasks go by name, and the only task of a plain model has the name `None`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_ctr.io import labels
from keras_ctr.io.frames import as_frame, is_frame
from keras_ctr.models.base import CTRModel, model_of
from keras_ctr.tasks import Binary, Regression, Task


def is_model(source: Any) -> bool:
    return not is_frame(source) and (hasattr(source, "predict") or hasattr(source, "predict_proba"))


def is_ours(source: Any) -> bool:
    return is_model(source) and isinstance(getattr(source, "model_", source), CTRModel)


def usual_task(sources: Sequence[Any], name: Any) -> Task | None:
    """What the estimators of other libraries predict, unless something else says more."""
    models = [source for source in sources if is_model(source)]
    if name is not None or not models:
        return None
    return Binary() if any(_classes(model) or hasattr(model, "predict_proba") for model in models) else Regression()


def classes_of(sources: Sequence[Any]) -> tuple[Any, ...] | None:
    """The two labels that the models were trained on, the click last. Ours know which that is, so they go first."""
    ours = [model_of(source).classes for source in sources if is_ours(source)]
    theirs = [_classes(source) for source in sources if is_model(source)]
    return next((tuple(classes) for classes in ours + theirs if classes), None)


def _classes(estimator: Any) -> list[Any]:
    classes = getattr(estimator, "classes_", None)
    return [] if classes is None else np.asarray(classes).tolist()


def predict(source: Any, X: Any, classes: tuple[Any, ...] | None) -> Any:
    """For a classifier, the probability of the last of `classes`."""
    if not is_model(source):
        return source
    if X is None:
        raise ValueError("A model needs the rows to predict: write `kc.report(y, model, X)`.")
    if is_ours(source):
        model = model_of(source)
        predictions = model.predict(X, verbose=0)
        return 1 - predictions if classes and model.classes and model.classes[0] == classes[1] else predictions
    if hasattr(source, "predict_proba"):
        return _click_probabilities(source, X, classes)
    if _classes(source):
        raise TypeError(f"{type(source).__name__} gives no probabilities. Wrap it in CalibratedClassifierCV.")
    return source.predict(X)


def _click_probabilities(classifier: Any, X: Any, classes: tuple[Any, ...] | None) -> np.ndarray:
    probabilities = classifier.predict_proba(X)
    if isinstance(probabilities, list):  # one array for each of several labels
        return np.stack([part[:, -1] for part in probabilities], axis=1)
    known = _classes(classifier) or [0, 1]
    if len(known) != 2:
        raise ValueError(f"{type(classifier).__name__} must have two classes, but has {labels.show(known)}.")
    return np.asarray(probabilities)[:, 0 if classes and known[0] == classes[1] else -1]


def by_task(values: Any, names: Sequence[Any] = ()) -> dict[Any, Any] | None:
    """The columns of a dict or a table by their names, and those of an array by these `names`, in order."""
    if isinstance(values, Mapping):
        return {str(name): column for name, column in values.items()}
    if is_frame(values):
        return {str(name): column for name, column in as_frame(values).items()}
    if len(names) > 1 and np.shape(values)[1:] == (len(names),):
        return dict(zip(names, np.asarray(values).T, strict=True))
    return None
