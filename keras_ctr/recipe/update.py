"""Training a model further on new rows, without forgetting the old ones, and only if that makes it better."""

import math
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.stats

from keras_ctr.data.rows import LABEL, WEIGHT, Rows, weights_of
from keras_ctr.encoder import FieldEncoder
from keras_ctr.exceptions import LeakWarning
from keras_ctr.fields.arrays import Arrays, length, take
from keras_ctr.fields.base import UNKNOWN
from keras_ctr.models import CTRModel
from keras_ctr.recipe import defaults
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
        runner.reset()  # the made-up rows get their labels from the model as it was
        return Rows.of(_replayed(rows, model, earlier, job.seed))

    def run(name: str, pace: Pace, rows: Rows) -> Trial:
        return job.run(runner, Trial(name, pace), rows, job.clock.deadline(defaults.UPDATE_TIME_SHARE))

    earlier_logits = calibrated_logits(split.validation)
    replayed = with_replay(split.train) if split.has_holdout else split.train
    l2s = model.penalty, L2.default(earlier), L2.default(model.encoder)
    facts = UpdateFacts(len(split.train), len(replayed), *l2s, past.is_normalized, job.impressions)
    replaying, plain = plan_update(facts, model.family, wishes.with_given(model.given_arguments()))

    is_kept, predictions = False, model.task.predictions(earlier_logits)
    if split.has_holdout:  # or else nothing could show that training helps
        is_outdated = split.statistics is not None and _is_outdated(model, split.held_out(0))
        trial, everything = run(_REPLAYING, replaying, replayed), lambda: with_replay(split.everything)
        if trial.is_behind(alone := run("update", plain, split.train)):
            trial, everything = alone, lambda: job.split.everything
        if is_outdated:
            job.split = split.without_past()
            if trial.is_behind(anew := run("update, new statistics", plain, job.split.train)):
                trial, everything = anew, lambda: job.split.everything
            else:
                job.split = split
        if _has_jumped(job, trial, past.score):
            return False, None
        runner.reset()
        runner.restore(trial)
        if is_kept := is_better(model, job.split.validation, earlier_logits, job.validation_groups):
            model.encoder.set_statistics(job.split.encoder.statistics_)
            predictions = job.finish(runner, trial, everything)
        else:
            job.split = split
            runner.reset()
            rows = split.train_sample_as_served  # following a clear change in their mean keeps the predictions' order
            model.task.move(model.parts.head, model.task.clear_shift(calibrated_logits(rows), rows))
    set_pace(model, plain)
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


def is_better(
    model: CTRModel, validation: Arrays, earlier_logits: np.ndarray, groups: np.ndarray | None = None
) -> bool:
    """Whether the model beats the earlier one by more than luck. Both are calibrated on these rows first."""
    if model.task.fewest_examples(Rows([validation])) < defaults.FEWEST_OF_A_CLASS:
        return False  # a standard error from so few says nothing
    losses = []
    for logits in (earlier_logits, model.predict_logits(validation)):
        slope, shift, _ = model.task.calibration(logits, validation)
        losses.append(model.task.losses(slope * logits + shift, validation[LABEL]))
    return is_clearly_positive(weights_of(validation) * (losses[0] - losses[1]), groups)


def is_clearly_positive(gains: np.ndarray, groups: np.ndarray | None) -> bool:
    """By Student's test of their sum. The rows of a group are lucky together, so each group is one draw."""
    draws = gains if groups is None else np.bincount(groups, gains)
    if len(draws) < 2:
        return False
    margin = scipy.stats.t.isf(scipy.stats.norm.sf(defaults.UPDATE_MARGIN), len(draws) - 1)
    return bool(draws.mean() > margin * draws.std(ddof=1) / math.sqrt(len(draws)))


def _replayed(rows: Rows, model: CTRModel, earlier: FieldEncoder, seed: int) -> Iterator[Arrays]:
    """The new rows, and as many made-up ones of earlier values, labelled with what the model now predicts.

    Their ids are drawn by their earlier frequencies. Their numbers, lists and statistics are those of the new rows.
    """
    rng = np.random.default_rng(seed)
    forms = [form for form in earlier.layout.forms if form.holds_ids]
    for block in rows.blocks(rng):
        count = min(length(block), math.ceil(length(block) * earlier.rows_ / len(rows)))
        made = take(block, rng.permutation(length(block))[:count])
        for form in forms:
            ids = made[form.key]
            for column, field in enumerate(form.fields if form.key == "ids" else ()):
                ids[:, column] = rng.choice(form.sizes[column], count, p=earlier.fields_[field].shares_of_use())
            withheld = np.array([slot.training_only for slot in form.slots])
            ids[withheld | (ids >= form.sizes)] = UNKNOWN
        made[LABEL] = model.task.predictions(model.predict_logits(made)).astype(np.float32)
        yield block
        yield made | ({WEIGHT: np.ones(count, np.float32)} if WEIGHT in made else {})
