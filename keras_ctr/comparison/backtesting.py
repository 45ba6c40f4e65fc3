"""`kc.backtest`."""

import hashlib
import os
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from time import perf_counter
from typing import Any

import pandas as pd
from sklearn.base import clone
from tqdm import tqdm

from keras_ctr.comparison import entrants
from keras_ctr.comparison.outsiders import PlainRows
from keras_ctr.comparison.periods import Period
from keras_ctr.comparison.scores import Backtest
from keras_ctr.comparison.walkers import OutsideWalker, Walker, history_in
from keras_ctr.estimator.base import Estimator
from keras_ctr.history.time_axis import TimeAxis
from keras_ctr.io.tables import Table
from keras_ctr.recipe.checkpoint import Checkpoint
from keras_ctr.recipe.examples import training_table
from keras_ctr.repeats import hashes
from keras_ctr.reporting.report import flat_metrics, report
from keras_ctr.tasks import Task

_REFRESHES = ("fit", "partial_fit", None)


def backtest(
    X: Any,
    y: Any = None,
    models: Iterable[Any] | Mapping[str, Any] | None = None,
    *,
    time: Hashable = None,
    every: Any = "1D",
    periods: int = 7,
    refresh: str | Mapping[str, str | None] | None = "fit",
    label_delay: Any = None,
    task: str | Mapping[str, str] | None = None,
    sample_weight: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    random_state: int = 0,
    verbose: int = 1,
    **options: Any,
) -> Backtest:
    """Walks forward through a log, and scores each of its last periods by models that knew only what came before.

    Returns a DataFrame indexed by model and period, with `kc.report`'s metrics, the `rows` scored, and the `seconds`
    of training for that period. It also has `intervals`, `differences` and `plot()`.

    Args:
        X: A table, or what `kc.read` returns. Its rows may be in any order.
        y: Its labels, or the name of their column.
        models: As in `kc.compare`, like `task`, `sample_weight` and `random_state`. By default, our default model.
        time: The column of dates or numbers. By default it is the one whose order the rows are in.
        every: The length of a period, such as "1D", or a number if the times are numbers.
        periods: How many are scored. Those that have no rows do not count.
        refresh: What is done before each period but the first: "fit" trains anew, "partial_fit" takes in the new
            rows, and `None` keeps the first model. A dict says so for each model by name.
        label_delay: As in `CTRClassifier`. It holds for all models, and by default is the longest that one has.
        checkpoint: A folder in which the results are kept as they come, and from which the same call resumes.
        verbose: Whether to show a progress bar.
        **options: For our estimators. Columns that they ignore are kept from the others too.

    Example:
        >>> from sklearn.dummy import DummyClassifier
        >>> log = pd.DataFrame({"day": [1, 1, 2, 2, 3, 3], "clicked": [0, 1] * 3})
        >>> backtest(log, "clicked", {"base rate": DummyClassifier()}, every=1, periods=2, verbose=0)["auc"].tolist()
        [0.5, 0.5]
    """
    log = training_table(X, y, sample_weight)
    is_multi = len(log.label_names) > 1
    named = entrants.by_name(("mmoe" if is_multi else "fnn") if models is None else models)
    refreshes = _refreshes(refresh, list(named))
    options |= {"split_by_time": time, "random_state": random_state}
    template = entrants.template_for(task, is_multi, list(named.values()), options)
    if (timeline := template._timeline(log, None)) is None:
        raise ValueError("The rows are in the order of no column of times. Name theirs (`time=`, --time).")
    column, goal = log.column(timeline.column), entrants.goal_of(template, log)
    axis, delays = TimeAxis.of(column), [label_delay, *(getattr(m, "label_delay", None) for m in named.values())]
    label_delay = max(filter(None, delays), key=lambda delay: axis.ticks("label_delay", delay), default=0)
    stretches = Period.last(periods, column, every, label_delay)
    entrants.targets_of(log.select(stretches[0].labelled), goal, f"Training on the rows before {stretches[0].name}")
    truths = [entrants.targets_of(log.select(p.scored), goal, f"Scoring the period of {p.name}") for p in stretches]

    template.set_params(split_by_time=timeline.column)
    estimators = {name: _in_time(entrants.estimator_for(m, template), axis, label_delay) for name, m in named.items()}
    kept = Checkpoint(checkpoint)
    if kept.folder:
        settings = {"models": estimators, "refresh": refreshes, "periods": [stretches[0].name, every, periods]}
        kept.claim(_described(settings | {"options": template, "label_delay": label_delay}, log, goal))
    theirs = [name for name, estimator in estimators.items() if not isinstance(estimator, Estimator)]
    rows: Any = PlainRows.of(X, log, goal, entrants.left_out(template)) if theirs else None

    scores: dict[Any, list[dict[str, Any]]] = {}
    with tqdm(total=len(named) * periods, unit="period", disable=not verbose) as bar:
        for name in dict.fromkeys([*theirs, *named]):  # another library's complaint comes before our long training
            arguments, part = (estimators[name], refreshes[name], log, goal), kept.within(f"model {len(scores)}")
            walker = OutsideWalker(*arguments, name, rows, random_state) if name in theirs else Walker(*arguments)
            bar.set_description(str(name))
            scores[name] = []
            for record in _walk(walker, stretches, truths, part):
                scores[name].append(record)
                bar.update()
    index = pd.MultiIndex.from_product([list(named), [p.name for p in stretches]], names=["model", "period"])
    return Backtest([record for name in named for record in scores[name]], index)


def _refreshes(refresh: Any, names: list[Any]) -> dict[Any, str | None]:
    by_name = dict(refresh) if isinstance(refresh, Mapping) else dict.fromkeys(names, refresh)
    if set(by_name) != set(names) or any(way not in _REFRESHES for way in by_name.values()):
        raise ValueError(
            f"`refresh` must be 'fit', 'partial_fit' or None, or a dict of those for the models {names}. "
            f"Received: refresh={refresh!r}"
        )
    return by_name


def _in_time(estimator: Any, axis: TimeAxis, label_delay: Any) -> Any:
    """The estimator, or a copy of it, which sees no label before the delay is over."""
    if isinstance(estimator, Estimator):
        by_group = {} if estimator.split_by_group is None else {"split_by_time": None}
        return estimator.set_params(label_delay=label_delay or None, **by_group)
    if history_in(estimator) and (history := history_in(estimator := clone(estimator))):
        history.delay = max(history.delay, label_delay, key=lambda delay: axis.ticks("delay", delay))
    return estimator


def _described(settings: Mapping[str, Any], log: Table, goal: Task) -> dict[str, str]:
    """What a resumed backtest must share with the one that it goes on from."""

    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            return repr({name: text(entry) for name, entry in value.items()})
        arguments = text(value.get_params(deep=False)) if hasattr(value, "get_params") else repr(value)
        return type(value).__name__ + re.sub(r" at 0x\w+", "", arguments)

    digest = hashlib.sha256(hashes.of_rows(log, log.columns).tobytes() + goal.targets(log.all_labels()).tobytes())
    if (weights := log.all_weights()) is not None:
        digest.update(weights.tobytes())
    return {name: text(value) for name, value in settings.items()} | {"rows": digest.hexdigest()}


def _walk(walker: Walker, periods: list[Period], truths: list[Any], kept: Checkpoint) -> Iterator[dict[str, Any]]:
    """Each period's scores. To resume, a model that is carried on goes its whole way again, so ours keep trials."""
    records = [(kept.load(f"period {number}") or [None])[0] for number in range(len(periods))]
    is_carried_on = walker.refresh != "fit" and not all(records)
    if is_carried_on and kept.folder and isinstance(walker.estimator, Estimator):
        walker.estimator.set_params(checkpoint=kept.folder)
    for number, (period, record, truth) in enumerate(zip(periods, records, truths, strict=True)):
        if is_carried_on or not record:
            start = perf_counter()
            walker.learn(period)
            costs = {"rows": int(period.scored.sum()), "seconds": perf_counter() - start}
            predictions = walker.predict(period)
            record = record or _scores(predictions, walker.goal, *truth) | costs
            kept.save(f"period {number}", record, {})
        yield record


def _scores(predictions: Any, goal: Task, targets: Any, weights: Any) -> dict[str, float]:
    scores = report(targets, predictions, sample_weight=weights, task=goal.kinds.get(None, goal.kinds))
    return {name: value for name, value in flat_metrics(scores).items() if name.split("_")[-1] != "gauc"}
