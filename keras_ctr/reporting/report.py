"""`kc.report`, and what it returns."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.fields.timestamp import Timestamp
from keras_ctr.io.tables import Table, as_table
from keras_ctr.models.base import CTRModel, model_of
from keras_ctr.reporting import inputs, page, predictors, shuffling, slices, verdict
from keras_ctr.reporting.evaluation import Evaluation
from keras_ctr.reporting.segments import MOST_SEGMENTS, ScoredColumns, group_numbers
from keras_ctr.reporting.verdict import Paragraph
from keras_ctr.tasks import inference


def report(
    y: Any,
    probabilities: Any,
    X: Any = None,
    group: Any = None,
    sample_weight: Any = None,
    *,
    by: Hashable | Sequence[Hashable] = (),
    time: Any = None,
    task: str | Mapping[str, str] | None = None,
    resamples: int = 200,
    random_state: int = 0,
) -> Report | MultiTaskReport:
    """Judges a model on labelled rows. The result shows itself in a notebook, and `save` writes it as one HTML file.

    Args:
        y: The labels, the name of their column in `X`, or labelled files from `kc.read`, which are then `X` too.
            For several tasks, a table or a dict with a column for each, in which NaN is a missing label.
        probabilities: A fitted model or estimator, ours or scikit-learn's, or what its `predict_proba` or `predict`
            returned. For several models, a dict of those by name.
        X: The rows' table. A model needs it, and the report searches its columns for weak slices and for a time.
        group: For GAUC, NDCG and MRR, each row's user or request: a column of `X`, or the values themselves.
            Intervals then resample whole groups.
        sample_weight: The rows' weights, or the name of their column. For rates, they are the impressions.
        by: Columns of `X` whose segments the page shows.
        time: The column, or the values, by which the page shows the metrics over time. By default it is the first
            column of `X` that holds times.
        task: "binary", "rate" or "regression", or a dict of those by task. A model says it by itself, and so do
            predictions that can only be of one kind.
        resamples: Of the bootstrap that gives the 95% intervals.
        random_state: Its seed.

    Example:
        >>> round(report([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]).metrics["auc"], 2)
        0.75
        >>> report([1, 2, 4, 5], [2, 2, 4, 4], task="regression").metrics["mae"]
        0.5
    """
    if predictors.is_model(y):
        raise TypeError("The labels come first, then the model and the rows: write `kc.report(y, model, X)`.")
    if resamples < 2:
        raise ValueError(f"A report needs at least 2 resamples. Received: resamples={resamples!r}")
    if isinstance(y, Table) and (X is None or X is y):
        y, X = None, y
    given = list(probabilities.values()) if isinstance(probabilities, Mapping) else [probabilities]
    ours = [model_of(source) for source in given if predictors.is_ours(source)]
    lead = ours[0] if ours else None
    table = None if X is None else as_table(X) if lead is None else lead.encoder.raw_table(X)
    tasks = inputs.known_tasks(ours, task)
    labels = inputs.labels_by_task(y, table, tasks, lead)
    origin = table if y is None else None  # of the labels
    weights = inputs.weights_of(sample_weight, table, len(next(iter(labels.values()))), is_labelled=y is None)
    sources = inputs.sources_by_model(probabilities, is_multi=None not in labels)
    classes = predictors.classes_of(given) if None in labels else None
    models = {name: model_of(source) for name, source in sources.items() if predictors.is_ours(source)}
    predictions = {
        name: predictors.predict(source, table if name in models else X, classes) for name, source in sources.items()
    }
    fields = [field for model in models.values() for field in model.encoder.served_fields]
    clocks = {field.name: field for field in fields if isinstance(field, Timestamp)}
    by = list(by) if isinstance(by, list | tuple) else [by]

    def report_on(name: Any) -> Report:
        own = {model: inputs.of_task(values, name, list(labels)) for model, values in predictions.items()}
        single = tasks.get(name) or predictors.usual_task(given, name)
        single = single or inference.of_predictions(labels[name], origin, own.values(), weights is not None)
        scored, kept = inputs.scored(single.with_classes(classes), single.read(labels[name], origin), own, weights)
        columns = ScoredColumns(table, kept, clocks)
        for column in [*by, *([] if time is None else [time])]:
            columns.values(column)  # a mistyped name fails now
        if group is not None:
            scored = dataclasses.replace(scored, groups=group_numbers(columns.values(group)))
        return Report(Evaluation(scored, resamples, random_state), columns, models, name, classes, by, time)

    return report_on(None) if None in labels else MultiTaskReport({name: report_on(name) for name in labels})


@dataclasses.dataclass(eq=False, repr=False)
class Report:
    """What `kc.report` returns. Only `metrics` is computed at once, and all else when it is asked for."""

    _evaluation: Evaluation
    _columns: ScoredColumns
    _models: dict[Any, CTRModel]
    _label: str | None
    _classes: tuple[Any, ...] | None
    _by: list[Any]
    _time: Any

    @property
    def metrics(self) -> dict[str, Any]:
        """The metrics by name. For several models, each is a dict by model.

        Clicks and rates have `auc`, `gauc` (NaN without groups), `log_loss`, `normalized_entropy`,
        `calibration_ratio` and `calibration_error`, and with groups also `ndcg` and `mrr`. Regression has `rmse`,
        `mae`, `r2`, `bias` and `calibration_error`.
        """
        return self._evaluation.metrics

    @property
    def verdict(self) -> str:
        """What the figures say, in plain sentences, with a line for each question."""
        return "\n".join(map(str, self._paragraphs))

    @property
    def origins(self) -> dict[Any, dict[str, Any]]:
        """Where each model of ours came from, by its name. An only model has the name `None`."""
        return {name: model.get_origin() for name, model in self._models.items()}

    @property
    def intervals(self) -> pd.DataFrame:
        """Each metric's `value`, and the `low` and `high` end of its 95% interval. For several models, by model."""
        frames = {name: self._evaluation.intervals_of(name) for name in self._evaluation.scorecards}
        return frames[None] if None in frames else pd.concat(frames, names=["model"])

    @property
    def differences(self) -> pd.DataFrame:
        """Like `intervals`, for each `model` minus each `other` one, from paired resamples."""
        if not (pairs := list(itertools.permutations(self._evaluation.scorecards, 2))):
            raise ValueError("Differences need several models: pass `probabilities` as a dict.")
        return pd.concat({pair: self._evaluation.difference(*pair) for pair in pairs}, names=["model", "other"])

    def behind_best(self) -> pd.DataFrame:
        """How far each model's AUC or RMSE is from the best, with 95% intervals that allow for picking the best."""
        return self._evaluation.behind_best()

    def by(self, column: Any, most: int = MOST_SEGMENTS) -> pd.DataFrame:
        """The metrics and their intervals for each value of a column, largest segment first, or times in order.

        Past `most` segments, the smallest are joined as "(other)". A column of floats with more values is cut
        into five ranges, and one of times into periods.
        """
        return self._evaluation.of_segments(self._columns.segments(column, most), None if np.ndim(column) else column)

    def over_time(self, most: int = 31) -> pd.DataFrame:
        """Like `by`, in time order, for the shortest periods (hours, days, …) of which there are at most `most`."""
        if (column := self._time_column) is None:
            raise ValueError("The report has no column of times: name one with `time=`.")
        return self._evaluation.of_segments(self._columns.periods(column, most), None if np.ndim(column) else column)

    def worst_slices(self) -> pd.DataFrame:
        """The values and ranges of the columns of `X` where the best model does worse than on all rows, worst first.

        `gain` is the share of loss that it saves there, against always predicting the mean label of all rows.
        `clear` says whether that is below the gain on all rows by more than luck.
        """
        if self._slices is None:
            raise ValueError("Slices need the rows' table as `X`, and labels that differ.")
        return self._slices.copy()

    def importance(self, repeats: int = 3, max_rows: int = 50_000, random_state: int = 0) -> pd.Series:
        """As `kc.explain.importance`, for the best of the keras_ctr models that the report was given."""
        if not self._models or self._columns.table is None:
            raise ValueError("Importance needs a model of keras_ctr itself, as in `kc.report(y, model, X)`.")
        model, scored, kept = self._models[self._best_own], self._evaluation.scored, self._columns.kept
        table, rng = model.encoder.table(self._columns.table), np.random.default_rng(random_state)
        sample = table.sample(model.encoder.columns_in(table))
        sample = shuffling.at_most(sample[kept[sample.index]], max_rows, rng)
        rows = (np.cumsum(kept) - 1)[sample.index]

        def loss(frame: pd.DataFrame) -> float:
            predictions = inputs.of_task(predictors.predict(model, frame, self._classes), self._label, [])
            losses = scored.task.scorecard.row_losses(scored.y[rows], np.asarray(predictions, float).ravel())
            return float(np.average(losses, weights=scored.weights[rows]))

        return shuffling.importance(model, sample, loss, repeats, rng)

    def plot(self) -> Any:
        """A matplotlib figure of the curves, such as ROC and calibration. It needs the extra `plot`."""
        from keras_ctr.reporting import plots

        return plots.curves(self._evaluation)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one HTML file, which needs no network."""
        page.save(path, self._evaluation.task.words.title, self._repr_html_)

    @property
    def _best_own(self) -> Any:
        return next(name for name in self._evaluation.ranking if name in self._models)

    @functools.cached_property
    def _time_column(self) -> Any:
        return self._columns.first_time_column() if self._time is None else self._time

    @functools.cached_property
    def _slices(self) -> pd.DataFrame | None:
        table, scored = self._columns.table, self._evaluation.scored
        if table is None or len(np.unique(scored.y[scored.weights > 0])) < 2:
            return None
        names = self._columns.names
        if self._models:  # the table's other columns may be outcomes, by which any model looks bad
            read = {name for model in self._models.values() for name in model.encoder.columns_in(table)}
            names = [name for name in names if name in read or name in map(str, self._by)] or names
        segments = ((name, found) for name in names for found in self._columns.slices(name))
        return slices.worst(self._evaluation.scorecards[self._evaluation.ranking[0]], scored, segments)

    @functools.cached_property
    def _paragraphs(self) -> list[Paragraph]:
        return verdict.paragraphs(self._evaluation, self._slices)

    @property
    def _headline(self) -> str:
        scored = self._evaluation.scored
        return scored.task.headline(scored.y, scored.weights)

    def _sections(self) -> str:
        """The page's parts after the verdict."""
        evaluation, parts = self._evaluation, []
        if self._models:
            parts.append(page.importance(self.importance(repeats=1, max_rows=10_000), evaluation.task, self._best_own))
        parts.append(page.curves(evaluation))
        if self._time_column is not None:
            parts.append(page.over_time(self.over_time(), evaluation.task))
        parts.append(page.metrics(evaluation))
        if self._slices is not None and self._slices["clear"].any():
            parts.append(page.slices(self._slices[self._slices["clear"]], evaluation.task))
        parts += [page.segments(self.by(column), evaluation.task) for column in self._by]
        return "".join([*parts, page.origins(self._origins)])

    @property
    def _origins(self) -> list[str]:
        names = {name: "The model" if name is None else f"“{name}”" for name in self._models}
        return [f"{names[n]} has the id {own['id']}. {self._models[n].origin}" for n, own in self.origins.items()]

    def _repr_html_(self) -> str:
        return page.body(page.verdict("Verdict", self._headline, self._paragraphs) + self._sections())

    def __repr__(self) -> str:
        scores = pd.DataFrame(self.metrics, [""] if None in self._evaluation.scorecards else None)
        table = scores.dropna(axis=1, how="all").round(4).to_string()
        return "\n".join([f"Report on {self._headline}", self.verdict, *self._origins, "", table])


class MultiTaskReport:
    """What `kc.report` returns for several tasks. It has what a `Report` has, with the task as the first key.

    Attributes:
        tasks: The `Report` of each task, on the rows that have its label. `report["click"]` gives one too.
    """

    def __init__(self, tasks: dict[str, Report]) -> None:
        self.tasks = tasks

    def __getitem__(self, task: str) -> Report:
        return self.tasks[task]

    def _joined(self, part: Callable[[Report], Any]) -> Any:
        return pd.concat({name: part(report) for name, report in self.tasks.items()}, names=["task"])

    @property
    def metrics(self) -> dict[str, Any]:
        return {name: report.metrics for name, report in self.tasks.items()}

    @property
    def verdict(self) -> str:
        return "\n\n".join(f"{name}\n{report.verdict}" for name, report in self.tasks.items())

    @property
    def origins(self) -> dict[Any, dict[str, Any]]:
        return next(iter(self.tasks.values())).origins

    @property
    def intervals(self) -> pd.DataFrame:
        return self._joined(lambda report: report.intervals)

    @property
    def differences(self) -> pd.DataFrame:
        return self._joined(lambda report: report.differences)

    def behind_best(self) -> pd.DataFrame:
        return self._joined(Report.behind_best)

    def by(self, column: Any, most: int = MOST_SEGMENTS) -> pd.DataFrame:
        return self._joined(lambda report: report.by(column, most))

    def over_time(self, most: int = 31) -> pd.DataFrame:
        return self._joined(lambda report: report.over_time(most))

    def worst_slices(self) -> pd.DataFrame:
        return self._joined(Report.worst_slices)

    def importance(self, repeats: int = 3, max_rows: int = 50_000, random_state: int = 0) -> pd.DataFrame:
        """A column for each task, in the order of the first."""
        columns = {name: report.importance(repeats, max_rows, random_state) for name, report in self.tasks.items()}
        return pd.concat(columns, axis=1, sort=False)

    def plot(self) -> dict[str, Any]:
        return {name: report.plot() for name, report in self.tasks.items()}

    def save(self, path: str | os.PathLike[str]) -> None:
        page.save(path, "Model report", self._repr_html_)

    def _repr_html_(self) -> str:
        tasks = self.tasks.items()
        verdicts = [page.verdict(f"Verdict on {name}", report._headline, report._paragraphs) for name, report in tasks]
        return page.body("".join([*verdicts, *(page.chapter(name, report._sections()) for name, report in tasks)]))

    def __repr__(self) -> str:
        return "\n\n".join(f"{name}: {report!r}" for name, report in self.tasks.items())


def flat_metrics(scores: Report | MultiTaskReport) -> dict[str, Any]:
    """Those of several tasks are named like `click_auc`, as in training."""
    if isinstance(scores, Report):
        return scores.metrics
    return {f"{task}_{name}": value for task, own in scores.metrics.items() for name, value in own.items()}
