"""All drawing. Names from users' data are drawn as they are, never as TeX."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.reporting.evaluation import Evaluation
from keras_ctr.tasks.base import Task
from keras_ctr.tasks.scorecards import Scorecard

try:
    import matplotlib
    import matplotlib.figure
except ImportError as error:
    raise ImportError("Plots need matplotlib, which comes with the extra `plot` of keras_ctr.") from error

_POINTS, _MOST_DOTS = 400, 2000
_LONGEST_NAME = 40
_AS_IS: dict[str, Any] = {"parse_math": False, "usetex": False}
_GUIDE: dict[str, Any] = {"color": "0.7", "linewidth": 1, "zorder": 0}

Scorecards = Sequence[Scorecard]


class Figure(matplotlib.figure.Figure):
    """A figure that shows itself in a notebook without pyplot, which would keep it alive."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", bbox_inches="tight")
        return image.getvalue()


def curves(evaluation: Evaluation, narrow: bool = False) -> Figure:
    """The panels of the evaluation's task, with a line for each model."""
    task, weights = evaluation.task, evaluation.scored.weights
    count = len(task.scorecard.panels)
    rows, columns = (count // 2, 2) if narrow else (1, count)
    size = (4.8, 2.5 * rows + 0.3) if narrow else (max(2.9 * columns, 8), 3.2)
    figure = Figure(size, layout="constrained")
    for axes, panel in zip(figure.subplots(rows, columns).flat, task.scorecard.panels, strict=True):
        with np.errstate(divide="ignore", invalid="ignore"):
            _PANELS[panel](axes, list(evaluation.scorecards.values()), weights, task)
    _name_lines(figure, list(evaluation.scorecards), narrow)
    return figure


def _best_first(scorecard: Scorecard, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clicks and the rows so far, at some points on the way from the highest prediction to the lowest."""
    clicks, rows = (np.cumsum(np.bincount(scorecard.ranks, mass)[::-1]) for mass in (weights * scorecard.y, weights))
    drawn = np.unique(np.linspace(0, len(rows) - 1, _POINTS).round().astype(int))
    drawn = drawn[1:] if len(rows) > _POINTS else drawn  # the first row alone has a click rate of 0 or 1
    return clicks[drawn], rows[drawn]


def _roc(axes: Any, scorecards: Scorecards, weights: np.ndarray, task: Task) -> None:
    for clicks, rows in (_best_first(scorecard, weights) for scorecard in scorecards):
        axes.plot([0, *(rows - clicks) / (rows - clicks)[-1]], [0, *clicks / clicks[-1]])
    axes.axline((0, 0), slope=1, **_GUIDE)
    axes.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate")


def _precision(axes: Any, scorecards: Scorecards, weights: np.ndarray, task: Task) -> None:
    for clicks, rows in (_best_first(scorecard, weights) for scorecard in scorecards):
        axes.plot(clicks / clicks[-1], clicks / rows)
    axes.axhline(clicks[-1] / rows[-1], **_GUIDE)
    axes.set(title="Precision and recall", xlabel="recall", ylabel="precision")


def _lift(axes: Any, scorecards: Scorecards, weights: np.ndarray, task: Task) -> None:
    for clicks, rows in (_best_first(scorecard, weights) for scorecard in scorecards):
        axes.plot(rows / rows[-1], clicks / rows * rows[-1] / clicks[-1])
    axes.axhline(1, **_GUIDE)
    axes.set(title="Lift", xlabel="share of rows, best first", ylabel="click rate over the average")


def _calibration(axes: Any, scorecards: Scorecards, weights: np.ndarray, task: Task) -> None:
    means = [scorecard.bin_means(weights) for scorecard in scorecards]
    for predicted, real in means:
        axes.plot(predicted, real, marker="o", markersize=4)
    everything = np.concatenate([values for pair in means for values in pair])
    ends = [everything.min(), everything.max()] if len(everything) else []
    axes.plot(ends, ends, **_GUIDE)
    axes.set(title="Calibration", xlabel="mean prediction", ylabel=task.words.mean)


def _errors(axes: Any, scorecards: Scorecards, weights: np.ndarray, task: Task) -> None:
    errors = [scorecard.p - scorecard.y for scorecard in scorecards]
    edges = np.histogram_bin_edges([], 40, tuple(np.quantile(errors, [0.005, 0.995])))
    for error in errors:
        axes.plot((edges[1:] + edges[:-1]) / 2, np.histogram(error, edges, weights=weights)[0] / weights.sum())
    axes.set(title="Errors", xlabel="prediction minus label", ylabel="share of rows")


_PANELS = {"roc": _roc, "precision": _precision, "lift": _lift, "calibration": _calibration, "errors": _errors}


def over_time(periods: pd.DataFrame, task: Task, narrow: bool = False) -> Figure:
    """The main metric and the calibration for each of the `periods`, which `Report.over_time` gave."""
    models = dict(iter(periods.groupby(level=1, sort=False))) if periods.index.nlevels > 1 else {None: periods}
    names = [str(name) for name in periods.index.unique(0)]
    figure = Figure((4.8, 5.6) if narrow else (11.6, 3.4), layout="constrained")
    panels = figure.subplots(*((2, 1) if narrow else (1, 2)), sharex=True)
    main, (level, ideal) = task.scorecard.main, task.scorecard.level
    for axes, metric, title in zip(panels, (main, level), (main.upper(), level), strict=True):
        for frame in models.values():
            axes.plot(frame[metric].to_numpy(), marker="o", markersize=4)
            axes.fill_between(range(len(frame)), frame[f"{metric}_low"], frame[f"{metric}_high"], alpha=0.15)
        _name_periods(axes, names)
        axes.set_title(title[0].upper() + title[1:].replace("_", " "))
    panels[1].axhline(ideal, **_GUIDE)
    _name_lines(figure, list(models), narrow)
    return figure


def by_period(scores: pd.DataFrame) -> Figure:
    """A panel for each column of a table that is indexed by model and period, with a line for each model."""
    models, names = list(scores.index.unique(0)), list(scores.index.unique(1).astype(str))
    figure = Figure((3.9 * scores.shape[1], 3.4), layout="constrained")
    for axes, metric in zip(figure.subplots(1, scores.shape[1], squeeze=False)[0], scores, strict=True):
        for model in models:
            axes.plot(scores[metric].xs(model).to_numpy(), marker="o", markersize=4)
        _name_periods(axes, names)
        axes.set_title(metric.replace("_", " "), **_AS_IS)
    _name_lines(figure, models, narrow=False)
    return figure


def _name_periods(axes: Any, names: list[str]) -> None:
    ticks = range(0, len(names), -(len(names) // -6))
    axes.set_xticks(ticks, [names[tick] for tick in ticks], rotation=25, ha="right", **_AS_IS)


def _name_lines(figure: Figure, names: list[Any], narrow: bool) -> None:
    """A legend for the first lines of the first panel, unless they are those of a single model."""
    if names == [None]:
        return
    lines, columns = figure.axes[0].lines[: len(names)], min(len(names), 2 if narrow else 6)
    legend = figure.legend(lines, [" "] * len(names), loc="outside upper center", ncols=columns, frameon=False)
    for text, name in zip(legend.texts, names, strict=True):
        text.set(text=_short(name), **_AS_IS)


def _short(name: Any) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"


def steps(base: float, contributions: pd.Series) -> Figure:
    """One row's way from the base to its logit, read from the top."""
    names = ["base", *map(_short, contributions.index), "this row"]
    ends, places = base + np.cumsum([0, *contributions]), np.arange(1, len(contributions) + 1)
    figure = Figure((7.5, 1 + 0.32 * len(names)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(places, contributions, 0.7, left=ends[:-1], color=np.where(contributions < 0, "C0", "C3"))
    axes.bar_label(bars, [f"{value:+.3g}" for value in contributions], padding=3)
    axes.vlines(ends, np.arange(len(ends)), np.arange(len(ends)) + 1, **_GUIDE)
    for value, place in ((base, 0), (ends[-1], len(ends))):
        axes.plot(value, place, "ko")
        axes.annotate(f"{value:.4g}", (value, place), (6, 0), textcoords="offset points", va="center")
    axes.use_sticky_edges = False
    axes.margins(x=0.18)
    axes.set_yticks(range(len(names)), names, **_AS_IS)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel="logit, or in regression the prediction")
    return figure


def dots(contributions: pd.DataFrame) -> Figure:
    """A line for each column, with a dot for each row."""
    values, count = contributions.to_numpy()[:_MOST_DOTS], contributions.shape[1]
    places = np.arange(count) + np.random.default_rng(0).uniform(-0.3, 0.3, values.shape)
    figure = Figure((7.5, 1 + 0.4 * count), layout="constrained")
    axes = figure.subplots()
    axes.scatter(values.ravel(), places.ravel(), 8, np.where(values.ravel() < 0, "C0", "C3"), alpha=0.5, linewidths=0)
    axes.axvline(0, **_GUIDE)
    axes.set_yticks(range(count), list(map(_short, contributions)), **_AS_IS)
    axes.set(ylim=(count - 0.5, -0.5), xlabel="contribution")
    return figure


def heat_map(matrix: pd.DataFrame, label: str) -> Figure:
    side = min(3 + 0.25 * len(matrix), 20)
    figure = Figure((side + 1.2, side), layout="compressed")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(matrix.to_numpy(float), cmap="Blues", vmin=0), label=label)
    axes.set_xticks(range(len(matrix)), list(map(str, matrix.columns)), rotation=90, **_AS_IS)
    axes.set_yticks(range(len(matrix)), list(map(str, matrix.index)), **_AS_IS)
    return figure


def to_svg(figure: Figure) -> bytes:
    """Text stays text, so the browser's fonts draw the letters that matplotlib's lack."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "keras_ctr"}), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of those letters
        figure.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return image.getvalue()
