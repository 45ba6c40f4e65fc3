"""The FM stage and the network stage, which run a plan. docs/classifier.md gives the reasons."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from keras_ctr.data.rows import LABEL, Rows
from keras_ctr.exceptions import BetterModelWarning
from keras_ctr.fields.arrays import Arrays
from keras_ctr.models import FM, CTRModel
from keras_ctr.recipe import defaults
from keras_ctr.recipe.job import Job
from keras_ctr.recipe.leaks import warn_of_leaks
from keras_ctr.recipe.plan import Plan
from keras_ctr.recipe.start import add_up_rates, set_start
from keras_ctr.recipe.trial import Trial, seeded, set_pace
from keras_ctr.recipe.update import is_better


def train(job: Job, model: CTRModel, plan: Plan) -> tuple[dict[str, Any], np.ndarray]:
    """Trains an FM, and the model from it; calibrates; and trains again on all rows if some were held out.

    Returns the choices, and the predictions that the validation rows got before anything was trained on them.
    """
    split, start = job.split, plan.start
    if split.has_holdout:
        warn_of_leaks(job.task, split.train_sample, split.validation, split.encoder.layout)
    set_pace(model, plan.model)
    job.claim(model)
    fm, fm_trial = _train_fm(job, model, plan) if start.needs_fm else (None, None)
    set_start(model, start, fm, split.train.moments)
    if start.with_rates:
        add_up_rates(model, split.train_sample)

    runner, name = job.runner(model), "FM" if model.family.is_fm else "network"
    rows = _distilled(split.train, fm, start.distillation)
    deadline = job.clock.deadline(0.5 if split.marks is not None and job.refit else 1.0)
    trial = job.run(runner, Trial(name, plan.model), rows, deadline)
    if fm is not None and fm_trial and split.has_holdout and not model.task.shape:
        if plan.wider and trial.done and _is_behind(trial, fm_trial):  # the prior may have worn off the FM's pairs
            wider = job.run(runner, Trial(f"{name}, wider prior", plan.wider), rows, deadline)
            trial = wider if wider.loss < trial.loss else trial
            runner.restore(trial)
        if is_better(fm, split.validation, model.predict_logits(split.validation)):  # by more than luck
            _warn_if_behind(model, trial, fm_trial)
    predictions = job.finish(runner, trial, lambda: _distilled(split.everything, fm, start.distillation))

    choices = {"l2": plan.fm.l2, "unknown_rate": list(plan.unknown_rates), "steps": trial.rounds * trial.pace.steps}
    choices |= {"batch_size": plan.model.batch_size, "learning_rate": model.default_learning_rate}
    if not model.family.is_fm:
        form = "normalized" if plan.is_normalized else "plain"
        choices |= {"scale": start.scale, "distillation": start.distillation, "form": form}
    return choices, predictions


def _train_fm(job: Job, model: CTRModel, plan: Plan) -> tuple[FM, Trial]:
    """An FM has one output, so of several tasks it learns the first."""
    split, task = job.split, model.task
    with seeded(job.seed):
        fm = FM(split.encoder, model.embedding_dim or 16, unknown_rate=list(plan.unknown_rates), task=task.first.kind)
    rows = split.train if task.first is task else split.train.map(task.for_first)
    validation, deadline = task.for_first(split.validation), job.clock.deadline(defaults.FM_TIME_SHARE)
    return fm, job.record(job.runner(fm).run(Trial("FM", plan.fm), rows, validation, deadline))


def _distilled(rows: Rows, fm: FM | None, share: float) -> Rows:
    """The rows with the FM's prediction in place of a share of each label."""
    if fm is None or not share:
        return rows

    def blend(arrays: Arrays) -> Arrays:
        predictions = fm.task.predictions(fm.predict_logits(arrays))
        return arrays | {LABEL: ((1 - share) * arrays[LABEL] + share * predictions).astype(np.float32)}

    return rows.map(blend)


def _is_behind(trial: Trial, fm: Trial) -> bool:
    return trial.loss > (1 + defaults.CLEAR_GAIN) * fm.loss


def _warn_if_behind(model: CTRModel, trial: Trial, fm: Trial) -> None:
    if _is_behind(trial, fm) and not trial.score > fm.score:
        warnings.warn(
            f"The FM validated better than {model.name}: loss {fm.loss:.4f} against {trial.loss:.4f}, "
            f"{model.task.score_name.upper()} {fm.score:.4f} against {trial.score:.4f}. Consider model='fm'.",
            BetterModelWarning,
            stacklevel=5,
        )
