"""`kc.compare`."""

import time
import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.comparison import entrants, outsiders
from keras_ctr.comparison.split import split
from keras_ctr.engine.encoding import draws_of
from keras_ctr.estimator.base import Estimator
from keras_ctr.exceptions import BetterModelWarning
from keras_ctr.recipe import observed
from keras_ctr.recipe.examples import training_table
from keras_ctr.reporting import report
from keras_ctr.tasks import Task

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
    named = entrants.by_name((_USUAL_MULTI_TASK_MODELS if is_multi else _USUAL_MODELS) if models is None else models)
    options |= {"split_by_time": split_by_time, "split_by_group": split_by_group, "random_state": random_state}
    template = entrants.template_for(task, is_multi, list(named.values()), options)
    timeline = template._timeline(data, None)
    estimators = {name: entrants.estimator_for(model, template) for name, model in named.items()}
    goal = entrants.goal_of(template, data)

    draws = draws_of(data, [name for name in data.columns if name not in entrants.left_out(template)], goal)
    train, test, groups = split(draws, test_fraction, random_state, timeline, split_by_group)
    targets, weights = entrants.targets_of(test, goal)
    if theirs := [name for name, estimator in estimators.items() if not isinstance(estimator, Estimator)]:
        examples = outsiders.PlainRows.of(X, data, goal, entrants.left_out(template))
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
        predictions[name] = entrants.predict(
            estimators[name], examples.of_side(test).X if name in theirs else test, goal
        )

    kinds = goal.kinds.get(None, goal.kinds)
    scores = report(
        targets, predictions, None, groups, weights, task=kinds, resamples=_RESAMPLES, random_state=random_state
    )
    table = _summary(scores, goal).join(pd.DataFrame.from_dict(costs, orient="index"))
    return (table, estimators) if return_models else table


def _parameters(estimator: Any) -> float:
    if not isinstance(estimator, Estimator):
        return np.nan
    return sum(int(np.prod(weight.shape)) for weight in estimator.model_.trainable_weights)


def _summary(scores: Any, task: Task) -> pd.DataFrame:
    if task.shape:
        tables = [_summary(scores[name], single).add_prefix(f"{name}_") for name, single in task.by_name.items()]
        return pd.concat(tables, axis=1, sort=False)
    card = task.scorecard
    main = scores.intervals.xs(card.main, level="metric")
    main = main.set_axis([card.main, f"{card.main}_low", f"{card.main}_high"], axis=1)
    details = pd.DataFrame({name: scores.metrics[name] for name in card.details})
    return main.join(scores.behind_best()).join(details).sort_values("behind", kind="stable")
