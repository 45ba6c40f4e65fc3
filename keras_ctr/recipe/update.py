"""Training a model further on new rows, without forgetting the old ones, and only if that makes it better."""

from __future__ import annotations

import math
from collections.abc import Iterator

import keras
import numpy as np

from keras_ctr.data.rows import LABEL, WEIGHT, Rows, weights_of
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.arrays import Arrays, length, take
from keras_ctr.fields.base import UNKNOWN
from keras_ctr.models import CTRModel
from keras_ctr.recipe import defaults
from keras_ctr.recipe.job import Job
from keras_ctr.regularization import L2


def update(job: Job, model: CTRModel, earlier: FieldEncoder, has_narrow_prior: bool) -> tuple[bool, np.ndarray]:
    """Trains a model that was grown from one of the `earlier` encoder.

    Returns whether the trained weights are kept, and the validation rows' predictions.
    """
    split, penalty = job.split, model.penalty
    job.claim({})
    model.task.follow(model.parts.head, split.rows.moments)
    earlier_logits = model.predict_logits(split.validation, calibrated=True) - math.log(job.negative_sample_rate)
    _set_pace(model, penalty)  # whatever the last run ended with
    runner = job.runner(model)
    if not split.has_holdout:  # nothing could show that training helps
        return False, model.task.predictions(earlier_logits)

    def rows_of(rows: Rows, rehearsing: bool) -> Rows:
        return Rows.of(_rehearsed(rows, model, earlier, job.seed)) if rehearsing else rows

    def start_over(rehearsing: bool) -> None:
        runner.reset()
        _set_pace(model, penalty, gentle=rehearsing and has_narrow_prior)
        runner.mark_start()

    trials, outcomes = {}, {}
    for rehearsing, name in ((True, "update, rehearsing"), (False, "update")):
        start_over(rehearsing)
        trials[rehearsing] = job.trial(name, rows_of(split.train, rehearsing), 0.4)
        outcomes[rehearsing] = job.run(runner, trials[rehearsing])
    rehearsing = outcomes[False].loss > (1 - defaults.CLEAR_GAIN) * outcomes[True].loss
    start_over(rehearsing)
    runner.restore(outcomes[rehearsing])

    if is_kept := is_better(model, split.validation, earlier_logits):
        trial, outcome = trials[rehearsing], outcomes[rehearsing]
        predictions = job.finish(runner, trial, outcome, lambda: rows_of(split.everything, rehearsing))
    else:
        runner.reset()
        _follow_mean(model, split.train_sample_as_served, job.negative_sample_rate)
        predictions = model.task.predictions(earlier_logits)
    _set_pace(model, penalty)
    return is_kept, predictions


def _set_pace(model: CTRModel, penalty: L2, gentle: bool = False) -> None:
    """Gives the model this L2 and its own learning rate or, if `gentle`, less of both."""
    rate = model.default_learning_rate
    if gentle:
        vector = min(penalty.vector, L2.default(model.encoder).vector)
        penalty = L2(penalty.linear, vector, defaults.UPDATE_FREQUENCY_SHARE * penalty.frequency)
        rate *= defaults.UPDATE_RATE_SHARE
    model.regularize(penalty, chosen=False)
    if isinstance(model.optimizer.learning_rate, keras.Variable):  # and no schedule of the user's
        model.optimizer.learning_rate.assign(rate)


def is_better(model: CTRModel, validation: Arrays, earlier_logits: np.ndarray) -> bool:
    """Whether the model beats the earlier one by more than luck. Both are calibrated on these rows first."""
    if model.task.fewest_examples(Rows([validation])) < defaults.FEWEST_OF_A_CLASS:
        return False  # a standard error from so few says nothing
    losses = []
    for logits in (earlier_logits, model.predict_logits(validation)):
        slope, shift, _ = model.task.calibration(logits, validation)
        losses.append(model.task.losses(slope * logits + shift, validation[LABEL]))
    gains = weights_of(validation) * (losses[0] - losses[1])
    return bool(gains.mean() > defaults.UPDATE_MARGIN * gains.std() / math.sqrt(len(gains)))


def _follow_mean(model: CTRModel, rows: Arrays, negative_sample_rate: float) -> None:
    """Moves the calibration's shift if the mean label has clearly changed. That keeps the order of the predictions."""
    logits = model.predict_logits(rows, calibrated=True) - math.log(negative_sample_rate)
    model.task.move(model.parts.head, model.task.clear_shift(logits, rows))


def relax(model: CTRModel, earlier: FieldEncoder) -> None:
    """Weakens the L2 as the default rule does for more rows. One with no share by frequency did not come from it."""
    if model.penalty.frequency:
        model.regularize(model.penalty.times(np.divide(L2.default(model.encoder), L2.default(earlier))))


def _rehearsed(rows: Rows, model: CTRModel, earlier: FieldEncoder, seed: int) -> Iterator[Arrays]:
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
