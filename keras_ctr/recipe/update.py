"""Training a model further on new rows, without forgetting the old ones."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from keras_ctr.data.rows import LABEL, WEIGHT, Rows
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.arrays import Arrays, length, take
from keras_ctr.fields.base import UNKNOWN
from keras_ctr.models import CTRModel
from keras_ctr.recipe.stages import Job, finish
from keras_ctr.recipe.trial import Runner
from keras_ctr.regularization import L2

_DRIFT = 0.005  # the share of the loss by which the new rows alone must win, for the past to be dropped


def update(job: Job, model: CTRModel, earlier: FieldEncoder) -> np.ndarray:
    """Trains a model that was grown from one of the `earlier` encoder. Returns what `Trained.validation` holds."""
    runner, schedule, train = Runner(model, job.checkpoint, job.seed), job.schedule(2), job.split.train
    if not job.split.has_holdout:
        once = dataclasses.replace(schedule, steps=math.ceil(len(train) / schedule.batch_size), rounds=1)
        job.run(runner, "update", train, once)
        return finish(job, runner, lambda rows: None, keep_calibration=True)

    def begin(rows: Rows, rehearsing: bool) -> Rows:
        runner.reset()
        return Rows.of(_rehearsed(rows, runner, earlier, job.seed)) if rehearsing else rows

    alone = job.run(runner, "update", begin(train, rehearsing=False), schedule)
    doubled = dataclasses.replace(schedule, steps=2 * schedule.steps)
    rehearsed = job.run(runner, "update, rehearsing", begin(train, rehearsing=True), doubled)
    rehearsing = alone.loss > (1 - _DRIFT) * rehearsed.loss
    best, best_schedule = (rehearsed, doubled) if rehearsing else (alone, schedule)
    runner.restore(best)

    def train_on(rows: Rows) -> None:
        job.repeat(runner, "update, all rows", begin(rows, rehearsing), best_schedule, best.rounds)

    return finish(job, runner, train_on)


def relax(model: CTRModel, earlier: FieldEncoder) -> None:
    """Weakens the L2 as the default rule does for more rows. One with no share by frequency did not come from it."""
    if model.penalty.frequency:
        model.regularize(model.penalty.times(np.divide(L2.default(model.encoder), L2.default(earlier))))


def _rehearsed(rows: Rows, runner: Runner, earlier: FieldEncoder, seed: int) -> Iterator[Arrays]:
    """The new rows, and as many made-up ones of earlier values, labelled with what the model now predicts.

    Their ids are drawn by their earlier frequencies. Their numbers and lists are those of the new rows.
    """
    rng, layout = np.random.default_rng(seed), earlier.layout
    shares = [
        earlier.fields_[field].counts / earlier.fields_[field].counts.sum() for field in layout.keys.get("ids", ())
    ]
    for block in rows.blocks():
        count = min(length(block), math.ceil(length(block) * earlier.rows_ / len(rows)))
        made = take(block, rng.permutation(length(block))[:count])
        if shares:
            made["ids"] = np.stack([rng.choice(len(p), count, p=p) for p in shares], axis=1).astype(np.int32)
        for key, fields in layout.keys.items():
            withheld = np.array([layout.slots[field].training_only for field in fields])
            made[key][withheld | (made[key] >= layout.sizes[fields])] = UNKNOWN
        made[LABEL] = expit(runner.logits(made)).astype(np.float32)
        yield block
        yield made | ({WEIGHT: np.ones(count, np.float32)} if WEIGHT in made else {})
