"""`kc.compare`."""

import time
import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from keras_ctr import models as zoo
from keras_ctr.comparison import outsiders
from keras_ctr.comparison.split import split
from keras_ctr.data.moments import Moments
from keras_ctr.encoder import column_list
from keras_ctr.engine.encoding import draws_of
from keras_ctr.estimator import CTRRegressor, estimator_class, task_arguments
from keras_ctr.estimator.base import Estimator
from keras_ctr.exceptions import BetterModelWarning
from keras_ctr.io.tables import Table
from keras_ctr.recipe import observed
from keras_ctr.recipe.examples import training_table
from keras_ctr.reporting import inputs, predictors, report
from keras_ctr.tasks import Task, by_kind

_USUAL_MODELS = ("lr", "fm", "fnn", "deepfm")
_USUAL_MULTI_TASK_MODELS = ("sharedbottom", "mmoe", "ple")
_RESAMPLES = 500


def compare(
    X: Any,
    y: Any = None,
    models: Iterable[Any] | Mapping[str, Any] | None = None,
    *,
    task: str | Mapping[str, str] | None = None,
    sample_weight: Any = None,
    test_fraction: float = 0.2,
    split_by_time: Hashable = None,
    split_by_group: Hashable = None,
    random_state: int = 0,
    return_models: bool = False,
    **options: Any,
) -> Any:
    """Trains each model on the same rows, and scores it on the same other rows.

    Returns a table with a row for each model, best first: `auc` with its 95% interval (`auc_low`, `auc_high`);
    `behind`, the best AUC minus the model's, with a paired interval that allows for picking the best of several
    (`behind_low`, `behind_high`); `log_loss`; `parameters`; and the `seconds` of `fit`. A model whose `behind_low` is
    0 or less cannot be told from the best on these rows. A regression has `rmse` in place of `auc`, and `mae` and `r2`
    in place of `log_loss`. Several tasks each have these columns, as in `click_auc`, and the first sets the order.

    Args:
        X: A table, or what `kc.read` returns.
        y: Its labels, or the name of their column.
        models: As a list, or as a dict by name: what our estimators take as `model`, or any scikit-learn estimator,
            of which a copy is trained. By default "lr", "fm", "fnn" and "deepfm" or, for several labels,
            "sharedbottom", "mmoe" and "ple".
        task: "binary", "regression" or "rate" or, for several labels, a dict of those. By default one label is
            binary, unless a regressor is among the models.
        sample_weight: The rows' weights, or the name of their column.
        test_fraction: The share of the rows to score on.
        split_by_time: As in `CTRClassifier`, for the test rows and the validation rows alike.
        split_by_group: Likewise. The intervals then resample whole groups.
        random_state: The seed of the split and of all models.
        return_models: Whether to return a pair: the table, and a dict of the fitted estimators by name.
        **options: For our estimators. Columns that they ignore are kept from the others too.

    Example:
        >>> from sklearn.dummy import DummyClassifier
        >>> from keras_ctr.datasets import make_clicks
        >>> X, y, _ = make_clicks(500)
        >>> compare(X, y, {"base rate": DummyClassifier()})["auc"].tolist()
        [0.5]
    """
    data = training_table(X, y, sample_weight)
    is_multi = len(data.label_names) > 1
    named = _named((_USUAL_MULTI_TASK_MODELS if is_multi else _USUAL_MODELS) if models is None else models)
    options |= {"split_by_time": split_by_time, "split_by_group": split_by_group, "random_state": random_state}
    template = _template(task, is_multi, list(named.values()), options)
    timeline = template._timeline(data, None)
    estimators = {name: _estimator(model, template) for name, model in named.items()}
    try:
        goal = template._task_of(data, None)
    except ValueError as error:
        error.add_note("`compare` takes the kind of label as `task=`: 'binary', 'regression' or 'rate'.")
        raise

    draws = draws_of(data, [name for name in data.columns if name not in _left_out(template)], goal)
    train, test, groups = split(draws, test_fraction, random_state, timeline, split_by_group)
    targets, weights = _targets(test, goal)
    if theirs := [name for name, estimator in estimators.items() if not isinstance(estimator, Estimator)]:
        examples = outsiders.PlainRows.of(X, data, goal, _left_out(template))
        known = train if timeline is None else train.select(timeline.is_complete(train))  # as ours do themselves

    predictions, costs = {}, {}
    for name in dict.fromkeys([*theirs, *estimators]):  # another library's complaint comes before our long training
        start = time.perf_counter()
        if name in theirs:
            estimators[name] = outsiders.fitted(name, estimators[name], examples.of_side(known), random_state)
        else:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", BetterModelWarning)  # the table says so
                estimators[name].fit(train)
            if estimators[name].history is not None:  # as in service, each test row then knows those before it
                estimators[name].fitted_history_.update_table(data, observed.numbers_of(data, goal))
        costs[name] = {"parameters": _parameters(estimators[name]), "seconds": time.perf_counter() - start}
        predictions[name] = _predict(estimators[name], examples.of_side(test).X if name in theirs else test, goal)

    kinds = goal.kinds.get(None, goal.kinds)
    scores = report(
        targets, predictions, None, groups, weights, task=kinds, resamples=_RESAMPLES, random_state=random_state
    )
    table = _summary(scores, goal).join(pd.DataFrame.from_dict(costs, orient="index"))
    return (table, estimators) if return_models else table


def _named(models: Any) -> dict[Any, Any]:
    if isinstance(models, Mapping) and models:
        return dict(models)
    listed = [models] if isinstance(models, str) or hasattr(models, "fit") else list(models)
    names = [model if isinstance(model, str) else getattr(model, "__name__", type(model).__name__) for model in listed]
    if len(set(names)) != len(listed) or not listed:
        raise ValueError(f"`models` must name each model once; give them names in a dict. Received: {listed}")
    return dict(zip(names, listed, strict=True))


def _template(task: Any, is_multi: bool, models: list[Any], options: dict[str, Any]) -> Estimator:
    """Our estimator for these labels, with the options that all models share."""
    if task is None and not is_multi:
        ours = [model.task for model in models if isinstance(model, CTRRegressor)]
        task = ours[0] if ours else "regression" if any(map(_is_regressor, models)) else "binary"
    kind = "multi" if is_multi else by_kind(task).kind
    return estimator_class(kind)(**task_arguments(kind, None if task == "multi" else task) | options)


def _is_regressor(model: Any) -> bool:
    is_estimator = hasattr(model, "get_params") and not isinstance(model, type)
    return is_estimator and not any(hasattr(model, name) for name in ("predict_proba", "decision_function"))


def _estimator(model: Any, template: Estimator) -> Any:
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


def _left_out(template: Estimator) -> list[str]:
    encoder = template.encoder
    lists = [template.ignore, *([] if encoder is None else [encoder.ignore, encoder.training_only])]
    return [name for names in lists if names is not None for name in column_list(names)]


def _targets(test: Table, goal: Task) -> tuple[Any, np.ndarray | None]:
    """The test rows' labels as numbers, and their weights."""
    targets, weights = goal.targets(test.all_labels()), test.all_weights()
    moments = Moments.of(targets, np.ones(len(test)) if weights is None else weights)
    goal.require_variety(moments, "Scoring the test rows")
    return goal.columns(targets) if goal.shape else targets, weights


def _parameters(estimator: Any) -> float:
    if not isinstance(estimator, Estimator):
        return np.nan
    return sum(int(np.prod(weight.shape)) for weight in estimator.model_.trainable_weights)


def _predict(estimator: Any, X: Any, goal: Task) -> Any:
    classes = None if goal.shape else tuple(goal.recorded_classes or ())
    found, predictions = predictors.predict(estimator, X, classes), {}
    for name, single in goal.by_name.items():
        p = np.asarray(inputs.of_task(found, name, list(goal.by_name)), float)
        p = p.clip(*single.bounds)  # a regressor of rates knows none
        # The test rows are sampled as the others are, so they are scored without the correction for that.
        kept = getattr(estimator, "negative_sample_rate", 1)
        predictions[name] = p if kept == 1 else p / (p + (1 - p) * kept)
    return predictions.get(None, predictions)


def _summary(scores: Any, task: Task) -> pd.DataFrame:
    if task.shape:
        tables = [_summary(scores[name], single).add_prefix(f"{name}_") for name, single in task.by_name.items()]
        return pd.concat(tables, axis=1, sort=False)
    card = task.scorecard
    main = scores.intervals.xs(card.main, level="metric")
    main = main.set_axis([card.main, f"{card.main}_low", f"{card.main}_high"], axis=1)
    details = pd.DataFrame({name: scores.metrics[name] for name in card.details})
    return main.join(scores.behind_best()).join(details).sort_values("behind", kind="stable")
