"""The FM stage and the network stage. docs/classifier.md gives the reasons."""

from __future__ import annotations

import dataclasses
import os
import warnings
from typing import Any, NamedTuple

import numpy as np

from keras_ctr.callbacks import transfer
from keras_ctr.data.rows import LABEL, Rows
from keras_ctr.fields.arrays import Arrays
from keras_ctr.fields.statistics import GROUP
from keras_ctr.models import FM, FNN, CTRModel
from keras_ctr.recipe import defaults, identity
from keras_ctr.recipe.architecture import Architecture
from keras_ctr.recipe.job import Job
from keras_ctr.recipe.trial import Outcome, seeded
from keras_ctr.regularization import L2


class Trained(NamedTuple):
    model: CTRModel
    choices: dict[str, Any]
    validation: np.ndarray  # the probabilities that the validation rows got before anything was trained on them


def train(
    job: Job, architecture: Architecture, l2: L2 | None, scale: float | None, distillation: float | None
) -> Trained:
    """Trains an FM, and the model from it; calibrates; and trains again on all rows if some were held out."""
    split, encoder = job.split, job.split.encoder
    unknown_rates = split.unknown_rates()
    with seeded(job.seed):
        model = architecture(encoder, unknown_rates)
    penalty = l2 or L2.default(encoder, model.task.variance(split.train.mean_label))
    model.regularize(architecture.penalty(penalty, encoder.rows_, given=l2 is not None))
    job.claim({"model": identity.of_model(model)} if job.checkpoint.folder else {})
    choices: dict[str, Any] = {"l2": penalty, "unknown_rate": unknown_rates}

    fm = fm_outcome = None
    if type(model) is not FM:
        # A model with no vectors is a baseline, and takes nothing from an FM unless the user says so.
        wants_fm = bool(scale or distillation or (scale is None and model.embedding_dim))
        if wants_fm:
            with seeded(job.seed):
                fm = FM(encoder, model.embedding_dim or 16, unknown_rate=unknown_rates)
            fm.regularize(penalty)
            trial = job.trial("FM", split.train, defaults.FM_TIME_SHARE, with_callbacks=False)
            fm_outcome = job.run(job.runner(fm), trial)
        used = _start(model, fm, scale, split.train.mean_label)
        choices |= {"scale": used, "distillation": distillation or 0.0, "form": "plain"}

    runner = job.runner(model)
    name, share = "FM" if type(model) is FM else "network", 0.5 if split.marks is not None and job.refit else 1.0
    trial = job.trial(name, _distilled(split.train, fm, distillation), share)
    if architecture.make is FNN:  # other models start at rates that need no decay
        trial = dataclasses.replace(trial, rate_decay=defaults.RATE_DECAY)
    outcome = job.run(runner, trial)
    if fm_outcome and split.has_holdout:
        _warn_if_behind(model, outcome, fm_outcome)
    choices |= {"batch_size": trial.batch_size, "learning_rate": model.default_learning_rate}
    choices |= {"steps": outcome.rounds * outcome.steps}
    validation = job.finish(runner, trial, outcome, lambda: _distilled(split.everything, fm, distillation))
    return Trained(model, choices, validation)


def _start(model: CTRModel, fm: FM | None, scale: float | None, mean_label: float) -> float:
    """Puts the model at its start. Returns the scale of the FM's vectors in it."""
    model.parts.head.bias.assign([model.task.link(mean_label)])
    copies = fm is not None and scale != 0
    if fm is not None and copies:
        transfer(fm, model, scale or float(os.environ.get("VS", 1.0)))
    lookup, table = model.parts.lookup, model.get_table()
    columns = sum(field.size for field in model.encoder.fields_)
    if copies and scale is None and model.encoder.statistics_ and not model.multiplies_vectors:
        # The FM's weights know the labels of the very rows that the network trains on. The statistics do not.
        table[:columns, : lookup.field_bias] *= float(os.environ.get("WS", 0))
    if not model.multiplies_vectors:  # each feature then reaches the first layer at its own size
        vectors = table[columns:, lookup.field_bias :]
        vectors[:] = np.tile(_spread(GROUP, lookup.embedding_dim), (len(vectors) // GROUP, 1))
    model.set_table(table)
    return (1.0 if scale is None else scale) if copies else 0.0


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
    if outcome.loss > (1 + defaults.DRIFT) * fm.loss and not outcome.auc > fm.auc:
        warnings.warn(
            f"The FM validated better than {model.name}: log loss {fm.loss:.4f} against {outcome.loss:.4f}, "
            f"AUC {fm.auc:.4f} against {outcome.auc:.4f}. Consider model='fm'.",
            stacklevel=4,
        )
