"""The FM stage and the network stage, which run a plan. docs/classifier.md gives the reasons."""

from __future__ import annotations

import dataclasses
import warnings
from typing import Any

import numpy as np

from keras_ctr.data.rows import LABEL, Rows
from keras_ctr.exceptions import BetterModelWarning
from keras_ctr.fields.arrays import Arrays
from keras_ctr.models import FM, CTRModel
from keras_ctr.recipe import defaults
from keras_ctr.recipe.job import Job
from keras_ctr.recipe.plan import Plan
from keras_ctr.recipe.start import set_start
from keras_ctr.recipe.trial import Trial, TrialResult, seeded, set_pace
from keras_ctr.recipe.update import is_better


def train(job: Job, model: CTRModel, plan: Plan) -> tuple[dict[str, Any], np.ndarray]:
    """Trains an FM, and the model from it; calibrates; and trains again on all rows if some were held out.

    Returns the choices, and the predictions that the validation rows got before anything was trained on them.
    """
    split, start = job.split, plan.start
    set_pace(model, plan.model)
    job.claim(model)
    fm, fm_result = _train_fm(job, model, plan) if start.needs_fm else (None, None)
    set_start(model, start, fm, split.train.moments)

    runner, name = job.runner(model), "FM" if model.family.is_fm else "network"
    time_share = 0.5 if split.marks is not None and job.refit else 1.0
    trial = job.trial(name, _distilled(split.train, fm, start.distillation), plan.model, time_share)
    result = job.run(runner, trial)
    if fm is not None and fm_result and split.has_holdout and not model.task.shape:
        if plan.wider and result.done and _is_behind(result, fm_result):  # the prior may have worn off the FM's pairs
            again = dataclasses.replace(trial, name=f"{name}, wider prior", pace=plan.wider)
            if (wider := job.run(runner, again)).loss < result.loss:
                trial, result = again, wider
            runner.restore(trial, result)
        if is_better(fm, split.validation, model.predict_logits(split.validation)):  # by more than luck
            _warn_if_behind(model, result, fm_result)
    predictions = job.finish(runner, trial, result, lambda: _distilled(split.everything, fm, start.distillation))

    choices = {"l2": plan.fm.l2, "unknown_rate": list(plan.unknown_rates), "steps": result.rounds * result.steps}
    choices |= {"batch_size": plan.model.batch_size, "learning_rate": model.default_learning_rate}
    if not model.family.is_fm:
        form = "normalized" if plan.is_normalized else "plain"
        choices |= {"scale": start.scale, "distillation": start.distillation, "form": form}
    return choices, predictions


def _train_fm(job: Job, model: CTRModel, plan: Plan) -> tuple[FM, TrialResult]:
    """An FM has one output, so of several tasks it learns the first."""
    split, task = job.split, model.task
    with seeded(job.seed):
        fm = FM(split.encoder, model.embedding_dim or 16, unknown_rate=list(plan.unknown_rates), task=task.first.kind)
    rows = split.train if task.first is task else split.train.map(task.for_first)
    trial = Trial("FM", rows, task.for_first(split.validation), plan.fm, job.clock.deadline(defaults.FM_TIME_SHARE))
    return fm, job.run(job.runner(fm), trial)


def _distilled(rows: Rows, fm: FM | None, share: float) -> Rows:
    """The rows with the FM's prediction in place of a share of each label."""
    if fm is None or not share:
        return rows

    def blend(arrays: Arrays) -> Arrays:
        predictions = fm.task.predictions(fm.predict_logits(arrays))
        return arrays | {LABEL: ((1 - share) * arrays[LABEL] + share * predictions).astype(np.float32)}

    return rows.map(blend)


def _is_behind(result: TrialResult, fm: TrialResult) -> bool:
    return result.loss > (1 + defaults.CLEAR_GAIN) * fm.loss


def _warn_if_behind(model: CTRModel, result: TrialResult, fm: TrialResult) -> None:
    if _is_behind(result, fm) and not result.score > fm.score:
        warnings.warn(
            f"The FM validated better than {model.name}: loss {fm.loss:.4f} against {result.loss:.4f}, "
            f"{model.task.score_name.upper()} {fm.score:.4f} against {result.score:.4f}. Consider model='fm'.",
            BetterModelWarning,
            stacklevel=4,
        )
