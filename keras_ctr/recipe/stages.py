"""The FM stage and the network stage. docs/classifier.md gives the reasons."""

from __future__ import annotations

import dataclasses
import warnings
from typing import Any, NamedTuple

import numpy as np

from keras_ctr.callbacks import transfer
from keras_ctr.data.moments import Moments
from keras_ctr.data.rows import LABEL, Rows
from keras_ctr.fields.arrays import Arrays
from keras_ctr.fields.statistics import GROUP
from keras_ctr.models import FM, CTRModel
from keras_ctr.recipe import defaults, identity
from keras_ctr.recipe.architecture import Architecture
from keras_ctr.recipe.job import Job
from keras_ctr.recipe.trial import Outcome, Trial, seeded
from keras_ctr.recipe.update import is_better
from keras_ctr.regularization import L2
from keras_ctr.tasks import Task


class Trained(NamedTuple):
    model: CTRModel
    choices: dict[str, Any]
    validation: np.ndarray  # the predictions that the validation rows got before anything was trained on them


class Start(NamedTuple):
    """What the model takes from the FM."""

    scale: float  # of the copy; 0 is a random start
    distillation: float  # the share of each label that the FM's prediction replaces
    with_weights: bool  # whether the copy has the FM's weights, or only its vectors

    @classmethod
    def of(cls, model: CTRModel, is_normalized: bool, scale: float | None, distillation: float | None) -> Start:
        """With the user's values in place of ours."""
        if type(model) is FM:
            return cls(0.0, 0.0, False)
        # The FM's weights know the labels of the very rows that the network trains on. The statistics do not.
        with_weights = scale is not None or model.encoder.statistics_ is None or model.multiplies_vectors
        if scale is None:  # a model with no vectors is a baseline
            scale = 0.0 if not model.embedding_dim else defaults.NORMALIZED_SCALE if is_normalized else 1.0
        if distillation is None:
            distillation = defaults.NORMALIZED_DISTILLATION if is_normalized and scale and not model.task.shape else 0.0
        return cls(scale, distillation, with_weights)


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
    _begin(model, fm, start, split.train.moments)

    runner, name = job.runner(model), "FM" if type(model) is FM else "network"
    time_share = 0.5 if split.marks is not None and job.refit else 1.0
    trial = job.trial(name, _distilled(split.train, fm, start.distillation), time_share)
    trial = dataclasses.replace(trial, rate_decay=architecture.rate_decay)
    outcome = job.run(runner, trial)
    if fm is not None and fm_outcome and split.has_holdout and not model.task.shape:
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


def _begin(model: CTRModel, fm: FM | None, start: Start, moments: Moments) -> None:
    """Puts the model at its start."""
    model.task.require_variety(moments)
    model.task.start(model.parts.head, moments)
    if fm is not None and start.scale:
        transfer(fm, model, start.scale)
    lookup, table = model.parts.lookup, model.get_table()
    columns = sum(field.size for field in model.encoder.fields_)
    if not start.with_weights:
        table[:columns, : lookup.field_bias] = 0
    if not model.multiplies_vectors:  # each feature of the statistics then reaches the first layer at its own size
        vectors = table[columns:, lookup.field_bias :]
        vectors[:] = np.tile(_spread(GROUP, lookup.embedding_dim), (len(vectors) // GROUP, 1))
    model.set_table(table)


def _spread(features: int, width: int) -> np.ndarray:
    """Gives each feature a place of its own in a vector, as far as there is room."""
    return np.eye(width, dtype=np.float32)[np.arange(features) % width]


def _distilled(rows: Rows, fm: FM | None, share: float | None) -> Rows:
    """The rows with the FM's prediction in place of a share of each label."""
    if fm is None or not share:
        return rows

    def blend(arrays: Arrays) -> Arrays:
        predictions = fm.task.predictions(fm.predict_logits(arrays))
        return arrays | {LABEL: ((1 - share) * arrays[LABEL] + share * predictions).astype(np.float32)}

    return rows.map(blend)


def _warn_if_behind(model: CTRModel, outcome: Outcome, fm: Outcome) -> None:
    if outcome.loss > (1 + defaults.CLEAR_GAIN) * fm.loss and not outcome.score > fm.score:
        warnings.warn(
            f"The FM validated better than {model.name}: loss {fm.loss:.4f} against {outcome.loss:.4f}, "
            f"{model.task.score_name.upper()} {fm.score:.4f} against {outcome.score:.4f}. Consider model='fm'.",
            stacklevel=4,
        )
