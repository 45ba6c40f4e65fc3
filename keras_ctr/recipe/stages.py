"""The FM stage and the network stage. docs/classifier.md gives the reasons."""

from __future__ import annotations

import dataclasses
import warnings
from typing import Any, NamedTuple

import numpy as np

from keras_ctr.data.rows import LABEL, Rows
from keras_ctr.fields.arrays import Arrays
from keras_ctr.models import FM, CTRModel
from keras_ctr.recipe import defaults, identity
from keras_ctr.recipe.architecture import Architecture
from keras_ctr.recipe.job import Job
from keras_ctr.recipe.start import Start
from keras_ctr.recipe.trial import Outcome, Runner, Trial, seeded
from keras_ctr.recipe.update import is_better
from keras_ctr.regularization import L2
from keras_ctr.tasks import Task


class Trained(NamedTuple):
    model: CTRModel
    choices: dict[str, Any]
    validation: np.ndarray  # the predictions that the validation rows got before anything was trained on them


def train(
    job: Job, architecture: Architecture, l2: L2 | None, scale: float | None, distillation: float | None
) -> Trained:
    """Trains an FM, and the model from it; calibrates; and trains again on all rows if some were held out."""
    split, encoder = job.split, job.split.encoder
    unknown_rates = split.unknown_rates()
    with seeded(job.seed):
        model = architecture(unknown_rates)
    penalty = l2 or L2.default(encoder, model.task.variance(split.train.moments), architecture.trials)
    model.regularize(architecture.penalty(penalty, given=l2 is not None))
    job.claim({"model": identity.of_model(model)} if job.checkpoint.folder else {})

    start = Start.of(model, architecture.is_normalized, scale, distillation)
    fm = fm_outcome = None
    if start.scale or start.distillation:
        with seeded(job.seed):
            fm = FM(encoder, model.embedding_dim or 16, unknown_rate=unknown_rates, task=model.task.first.kind)
        fm.regularize(penalty)
        fm_outcome = job.run(job.runner(fm), _fm_trial(job, model.task))
    start.apply(model, fm, split.train.moments)

    runner, name = job.runner(model), "FM" if type(model) is FM else "network"
    time_share = 0.5 if split.marks is not None and job.refit else 1.0
    trial = job.trial(name, _distilled(split.train, fm, start.distillation), time_share)
    trial = dataclasses.replace(trial, rate_decay=architecture.rate_decay)
    outcome = job.run(runner, trial)
    if fm is not None and fm_outcome and split.has_holdout and not model.task.shape:
        if l2 is None and architecture.has_narrow_prior and outcome.done and _is_behind(outcome, fm_outcome):
            trial, outcome = _with_wider_prior(job, runner, trial, outcome)
        if is_better(fm, split.validation, model.predict_logits(split.validation)):  # by more than luck
            _warn_if_behind(model, outcome, fm_outcome)
    validation = job.finish(runner, trial, outcome, lambda: _distilled(split.everything, fm, start.distillation))

    choices = {"l2": penalty, "unknown_rate": unknown_rates, "steps": outcome.rounds * outcome.steps}
    choices |= {"batch_size": trial.batch_size, "learning_rate": model.default_learning_rate}
    if type(model) is not FM:
        form = "normalized" if architecture.is_normalized else "plain"
        choices |= {"scale": start.scale, "distillation": start.distillation, "form": form}
    return Trained(model, choices, validation)


def _fm_trial(job: Job, task: Task) -> Trial:
    """An FM has one output, so of several tasks it learns the first."""
    trial = job.trial("FM", job.split.train, defaults.FM_TIME_SHARE, with_callbacks=False)
    if task.first is task:
        return trial
    return dataclasses.replace(
        trial, rows=trial.rows.map(task.for_first), validation=task.for_first(job.split.validation)
    )


def _distilled(rows: Rows, fm: FM | None, share: float | None) -> Rows:
    """The rows with the FM's prediction in place of a share of each label."""
    if fm is None or not share:
        return rows

    def blend(arrays: Arrays) -> Arrays:
        predictions = fm.task.predictions(fm.predict_logits(arrays))
        return arrays | {LABEL: ((1 - share) * arrays[LABEL] + share * predictions).astype(np.float32)}

    return rows.map(blend)


def _is_behind(outcome: Outcome, fm: Outcome) -> bool:
    return outcome.loss > (1 + defaults.CLEAR_GAIN) * fm.loss


def _with_wider_prior(job: Job, runner: Runner, trial: Trial, outcome: Outcome) -> tuple[Trial, Outcome]:
    """Trains again from the same start, since the prior may have worn off the FM's pairs. The better model stays."""
    model, narrow = runner.model, runner.model.penalty
    model.regularize(narrow._replace(vector=defaults.WIDER_PRIOR * narrow.vector))
    runner.reset()
    again = dataclasses.replace(trial, name=f"{trial.name}, wider prior")
    wider = job.run(runner, again)
    if wider.loss < outcome.loss:
        return again, wider
    model.regularize(narrow)
    runner.restore(outcome)
    return trial, outcome


def _warn_if_behind(model: CTRModel, outcome: Outcome, fm: Outcome) -> None:
    if _is_behind(outcome, fm) and not outcome.score > fm.score:
        warnings.warn(
            f"The FM validated better than {model.name}: loss {fm.loss:.4f} against {outcome.loss:.4f}, "
            f"{model.task.score_name.upper()} {fm.score:.4f} against {outcome.score:.4f}. Consider model='fm'.",
            stacklevel=4,
        )
