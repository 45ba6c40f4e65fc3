"""Training a model further on new rows, without forgetting the old ones, and only if that makes it better."""

import itertools
import math
import warnings
from typing import NamedTuple

import numpy as np

from keras_ctr.data.replay import Replay
from keras_ctr.data.rows import Rows
from keras_ctr.encoder import FieldEncoder
from keras_ctr.exceptions import LeakWarning
from keras_ctr.fields.arrays import Arrays
from keras_ctr.models import CTRModel
from keras_ctr.recipe import defaults
from keras_ctr.recipe.gains import is_better
from keras_ctr.recipe.job import Job
from keras_ctr.recipe.plan import Pace, UpdateFacts, Wishes, plan_update
from keras_ctr.recipe.trial import Trial, set_pace
from keras_ctr.regularization import L2

_REPLAYING = "update, rehearsing"  # the trial's key in `trials_`, in saved folders and in checkpoints


class Past(NamedTuple):
    """What an update knows of the model before it."""

    encoder: FieldEncoder
    is_normalized: bool
    score: float  # on its validation rows
    memory: float  # the rows, with the new ones, after which what was not seen again is forgotten


def update(job: Job, model: CTRModel, past: Past, wishes: Wishes) -> tuple[bool, np.ndarray | None]:
    """Trains a model that was grown from one of the past's encoder.

    Returns whether the trained weights are kept, and the validation rows' predictions. If the rows seem to leak
    their labels there are none, and the model must be dropped, as its statistics hold those labels.
    """
    split, earlier = job.split, past.encoder
    job.claim()
    model.task.follow(model.parts.head, split.rows.moments)
    runner = job.runner(model)

    def calibrated_logits(rows: Arrays) -> np.ndarray:  # for rows that have kept only a share of their negatives
        return model.predict_logits(rows, calibrated=True) - math.log(job.negative_sample_rate)

    def with_replay(rows: Rows) -> Rows:
        most, since = defaults.MOST_REPLAYED * len(rows), past.memory - len(split.rows)
        kept = model.replay.sample(most, split.train_sample, since)
        return Rows.of(itertools.chain(rows.blocks(np.random.default_rng(job.seed)), [kept]))

    def run(name: str, pace: Pace, rows: Rows) -> Trial:
        return job.run(runner, Trial(name, pace), rows, job.clock.deadline(defaults.UPDATE_TIME_SHARE))

    earlier_logits = calibrated_logits(split.validation)
    replayed = with_replay(split.train)
    l2s = model.penalty, L2.default(earlier), L2.default(model.encoder)
    facts = UpdateFacts(len(split.train), len(replayed), *l2s, past.is_normalized, job.impressions)
    replaying, plain = plan_update(facts, model.family, wishes.with_given(model.given_arguments()))

    is_kept, predictions = False, model.task.predictions(earlier_logits)
    if split.has_holdout:  # or else nothing could show that training helps
        is_outdated = _is_outdated(model, split.held_out(0))
        trial = with_past = run(_REPLAYING, replaying, replayed)
        if is_outdated and trial.is_behind(alone := run("update", plain, split.train)):
            trial = alone
        if is_outdated and split.statistics:
            job.split = split.without_past()
            if trial.is_behind(anew := run("update, new statistics", plain, job.split.train)):
                trial = anew
            else:
                job.split = split
        if _has_jumped(job, trial, past.score):
            return False, None
        runner.reset()
        runner.restore(trial)
        if is_kept := is_better(model, job.split.validation, earlier_logits, job.validation_groups):
            model.encoder.set_statistics(job.split.encoder.statistics_)
            model.replay = model.replay if trial is with_past else Replay()
            predictions = job.finish(runner, trial, lambda: with_replay(job.split.everything))
        else:
            job.split = split
            runner.reset()
            rows = split.train_sample_as_served  # following a clear change in their mean keeps the predictions' order
            model.task.move(model.parts.head, model.task.clear_shift(calibrated_logits(rows), rows))
    set_pace(model, plain)
    job.remember(model, past.memory)
    return is_kept, predictions


def _is_outdated(model: CTRModel, rows: Arrays) -> bool:
    """On `rows` with the earlier statistics, and for the first label, of which those are kept."""
    slopes = model.task.calibration(model.predict_logits(rows, calibrated=True), rows)[0]
    return bool(np.ravel(slopes)[0] < defaults.OUTDATED_SLOPE)


def _has_jumped(job: Job, trial: Trial, before: float) -> bool:
    """Whether the validation score is too good to be true, and by more than luck. It warns if so."""
    fewest = max(job.task.fewest_examples(Rows([job.split.validation])), 1)
    luck = defaults.UPDATE_MARGIN * math.sqrt(abs(before * (1 - before)) / fewest)
    has_jumped = 1 - trial.score < defaults.IMPLAUSIBLE_SHARE * (1 - before) and trial.score > before + luck
    if has_jumped:
        warnings.warn(
            f"The validation {job.task.score_name.upper()} jumped from {before:.3f} to {trial.score:.3f}, as when rows "
            "repeat or a column leaks the label, so the model stays as it is. If the gain is real, `fit` anew.",
            LeakWarning,
            stacklevel=4,
        )
    return has_jumped
