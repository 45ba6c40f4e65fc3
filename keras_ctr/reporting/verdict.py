"""What a report's figures say, in plain sentences."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_ctr.reporting.evaluation import FEWEST_UNITS, Evaluation
from keras_ctr.tasks.base import Task
from keras_ctr.tasks.scorecards import figure

_SLIGHT = 0.05  # of the labels' scale: many rows can prove a gap that is too small to matter
_SURE = 1.5  # times the margin of a 95% interval, which luck hardly ever reaches
_MOST_SLICES = 3


class Paragraph(NamedTuple):
    claim: str  # which the page sets in bold
    evidence: str = ""

    def __str__(self) -> str:
        return f"{self.claim} {self.evidence}".rstrip()


def paragraphs(evaluation: Evaluation, slices: pd.DataFrame | None) -> list[Paragraph]:
    """Which model wins, and for that one: its gain, its calibration, and its worst `slices` if any were searched."""
    best, task = evaluation.ranking[0], evaluation.task
    if np.isnan(task.scorecard.gain(evaluation.intervals_of(best))[0]):
        return [Paragraph(f"All labels are the same, so these rows cannot tell a model from {task.words.baseline}.")]
    if not evaluation.has_enough_units:
        return [_too_few(evaluation)]
    return [
        *([_winner(evaluation)] if len(evaluation.scorecards) > 1 else []),
        _gain(evaluation, best),
        _calibration(evaluation, best),
        *([] if slices is None else [_slices(slices, task)]),
    ]


def _too_few(evaluation: Evaluation) -> Paragraph:
    scored = evaluation.scored
    units = "rows" if scored.groups is None else "groups"
    count = f"By their weights they count as {scored.effective_units:.0f}"
    return Paragraph(f"There are too few {units} for a verdict.", f"{count}, and it takes {FEWEST_UNITS} to tell luck.")


def _winner(evaluation: Evaluation) -> Paragraph:
    best, *others = evaluation.ranking
    behind, metric = evaluation.behind_best(), evaluation.task.scorecard.main.upper()
    close = [name for name in others if not behind.loc[name, "behind_low"] > 0]
    lead, low, high = map(_short, behind.loc[others[0]])
    distance = f"Its lead over {_listed(others[:1])} is {lead} ({low} to {high})."
    if rival := _better_in_log_loss(evaluation, best):
        aucs, losses = ([evaluation.metrics[name][model] for model in (best, *rival)] for name in ("auc", "log_loss"))
        claim = (
            f"{_listed([best])} has the best AUC, {aucs[0]:.3f} against {aucs[1]:.3f}, but {_listed(rival)} has the "
            f"lower log loss, {losses[1]:.3f} against {losses[0]:.3f}."
        )
        luck = "could be luck" if close else "is more than luck"
        return Paragraph(claim, f"{distance[:-1]} in AUC, which {luck}. Calibrating it may mend its log loss.")
    if close:
        claim = f"{_listed([best])} has the best {metric}, but its lead over {_listed(close)} could be luck."
        return Paragraph(claim, distance)
    return Paragraph(f"{_listed([best])} wins on {metric}, by more than luck.", distance)


def _better_in_log_loss(evaluation: Evaluation, best: Any) -> list[Any]:
    """The model with the lowest log loss, if that is clearly below the log loss of the `best` one."""
    losses = evaluation.metrics.get("log_loss", {best: 0})
    rival = min(losses, key=losses.get)
    return [rival] if rival != best and evaluation.difference(best, rival).loc["log_loss", "low"] > 0 else []


def _gain(evaluation: Evaluation, model: Any) -> Paragraph:
    task, intervals = evaluation.task, evaluation.intervals_of(model)
    gain, low, high = task.scorecard.gain(intervals)
    subject = "The model" if model is None else _listed([model])
    is_worse = high < 0 and round(gain, 3) < 0  # any other constant loses a hair to these rows' own mean
    judgement = "is better than" if low > 0 else "is worse than" if is_worse else "is not clearly better than"
    ends = (low, high) if gain >= 0 else (-high, -low)
    size = f"{abs(gain):.1%} {'lower' if gain >= 0 else 'higher'} ({ends[0]:.1%} to {ends[1]:.1%})"
    return Paragraph(
        f"{subject} {judgement} {task.words.baseline}.",
        f"Its {task.words.loss} is {size} than that of always predicting {task.show(evaluation.scored.mean_label)}. "
        f"{task.scorecard.meaning(intervals['value'])}",
    )


def _calibration(evaluation: Evaluation, model: Any) -> Paragraph:
    task, scored, intervals = evaluation.task, evaluation.scored, evaluation.intervals_of(model)
    predicted = float(np.average(scored.predictions[model], weights=scored.weights))
    means, gap = _means(predicted, scored.mean_label, task), predicted - scored.mean_label
    slight = _SLIGHT * evaluation.scorecards[model].scale(scored.weights)
    error, least_error, _ = intervals.loc["calibration_error"]
    if least_error > 0 and error > max(slight, 2 * abs(gap)):  # too high on some rows, and too low on others
        tenths = np.stack(evaluation.scorecards[model].bin_means(scored.weights), axis=1)
        said, real = map(task.show, max(tenths, key=np.ptp))
        claim = "It is not calibrated:" if error > _SURE * (error - least_error) else "It may not be calibrated:"
        return Paragraph(claim, f"where it predicts about {said}, the {task.words.mean} is {real}. Overall {means}.")
    metric, ideal = task.scorecard.level
    value, low, high = intervals.loc[metric]
    if low <= ideal <= high and not least_error > 0:
        return Paragraph("It is calibrated, as far as these rows can show:", f"{means}.")
    if abs(gap) <= slight:
        return Paragraph("It is nearly calibrated:", f"{means}.")
    direction = "high" if gap > 0 else "low"
    if abs(value - ideal) < _SURE * (high - low) / 2:
        return Paragraph(f"Its predictions may be too {direction}:", f"{means}.")
    return Paragraph(f"It is not calibrated, as its predictions are too {direction}:", f"{means}.")


def _slices(slices: pd.DataFrame, task: Task) -> Paragraph:
    none = "No slice of the rows is clearly worse than the rest."
    if slices.empty:
        return Paragraph(none)
    worst, *others = slices.drop_duplicates("column").head(_MOST_SLICES).itertuples()
    size = f"{abs(worst.gain):.1%} {'lower' if worst.gain >= 0 else 'higher'}"
    loss = f"On those {worst.rows:,} rows its {task.words.loss} is {size} than that of {task.words.baseline}"
    if not worst.clear:
        return Paragraph(none, f"It is weakest where {_where(worst)}, which could be luck. {loss}.")
    means = _means(worst.mean_prediction, worst.mean_label, task)
    further = ", and where ".join(_where(other) for other in others if other.clear)
    further = further and f" It is also weak where {further}."
    return Paragraph(f"It does worst where {_where(worst)}.", f"{loss}; {means}.{further}")


def _means(predicted: float, real: float, task: Task) -> str:
    return f"it predicts {task.show(predicted)} on average, and the {task.words.mean} is {task.show(real)}"


def _where(row: Any) -> str:
    if isinstance(row.value, pd.Interval):
        return f"{row.column} is from {figure(row.value.left)} to {figure(row.value.right)}"
    return f"{row.column} is {_listed([row.value])}"


def _short(value: float) -> str:
    return figure(float(f"{value:.2g}"))


def _listed(names: Iterable[Any]) -> str:
    *first, last = (f"“{str(name)[:80]}”" for name in names)
    return f"{', '.join(first)} and {last}" if first else last
