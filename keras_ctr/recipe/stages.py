"""Making a plan's model, and training it from an FM. docs/development.md gives the reasons."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_ctr.data.rows import LABEL, Rows
from keras_ctr.encoder import FieldEncoder
from keras_ctr.exceptions import BetterModelWarning
from keras_ctr.fields.arrays import Arrays
from keras_ctr.models import FM, CTRModel
from keras_ctr.models.arguments import suggesting
from keras_ctr.optimizers import RowAdam
from keras_ctr.recipe import defaults
from keras_ctr.recipe.gains import is_better, pairs_help
from keras_ctr.recipe.job import Job
from keras_ctr.recipe.leaks import warn_of_leaks
from keras_ctr.recipe.plan import Plan, TableFacts, Wishes, plan
from keras_ctr.recipe.start import add_up_rates, set_start
from keras_ctr.recipe.trial import Trial, seeded, set_pace
from keras_ctr.regularization import crowding_of


def planned_model(make: Callable[[FieldEncoder], CTRModel], job: Job, wishes: Wishes) -> tuple[CTRModel, Plan]:
    """A function shows its model's family and its own arguments only as it makes it, so the model asks for its plan."""
    split, encoder, task = job.split, job.split.encoder, job.task
    task.require_variety(split.rows.moments)
    facts = TableFacts(
        rows=encoder.rows_,
        training_rows=len(split.train),
        fields=len(encoder.table_fields),
        crowding=crowding_of(encoder, job.impressions),
        variance=task.variance(split.train.moments),
        unknown_rates=tuple(split.unknown_rates()),
        has_statistics=encoder.statistics_ is not None,
        has_several_labels=bool(task.shape),
        impressions=job.impressions,
        is_by_time=job.timeline is not None,
    )
    with seeded(job.seed), suggesting(lambda family, given: plan(facts, family, wishes.with_given(given)).arguments):
        model = make(encoder)
    if not isinstance(model, CTRModel):
        raise TypeError(f"`model` must make a kc.models.CTRModel from an encoder, but made {type(model).__name__}.")
    if str(model.task) != str(task):
        raise ValueError(
            f"`model` made {model.name!r} for the task {model.task}, but the estimator's is {task}. "
            "Give the model the same `task=` or `tasks=`."
        )
    chosen = plan(facts, model.family, wishes.with_given(model.given_arguments()))
    if chosen.weight_decay:
        model.compile(RowAdam(model.default_learning_rate, kernel_decay=chosen.weight_decay))
    return model, chosen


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
        # The prior may have worn off the FM's pairs.
        if plan.wider and trial.done and trial.is_behind(fm_trial) and pairs_help(fm, split.validation):
            wider = job.run(runner, Trial(f"{name}, wider prior", plan.wider), rows, deadline)
            trial = wider if wider.loss < trial.loss else trial
            runner.restore(trial)
        if is_better(fm, split.validation, model.predict_logits(split.validation), job.validation_groups):
            _warn_if_behind(model, trial, fm_trial)
    predictions = job.finish(runner, trial, lambda: _distilled(split.everything, fm, start.distillation))
    job.remember(model)

    choices = {"l2": plan.fm.l2, "unknown_rate": list(plan.unknown_rates), "steps": trial.rounds * trial.pace.steps}
    choices |= {"batch_size": plan.model.batch_size, "learning_rate": model.default_learning_rate}
    if not model.family.is_fm:
        choices |= {"scale": start.scale, "distillation": start.distillation, "form": "plain"}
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


def _warn_if_behind(model: CTRModel, trial: Trial, fm: Trial) -> None:
    if trial.is_behind(fm) and not trial.score > fm.score:
        warnings.warn(
            f"The FM validated better than {model.name}: loss {fm.loss:.4f} against {trial.loss:.4f}, "
            f"{model.task.score_name.upper()} {fm.score:.4f} against {trial.score:.4f}. Consider model='fm'.",
            BetterModelWarning,
            stacklevel=5,
        )
