"""What the stages of a fit share."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_ctr import calibration
from keras_ctr.data.rows import LABEL, WEIGHT, Rows, is_sampled, weights_of
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.arrays import Arrays, concatenate, take
from keras_ctr.io.tables import Table
from keras_ctr.models import CTRModel
from keras_ctr.recipe import defaults
from keras_ctr.recipe.checkpoint import Checkpoint, digest_of
from keras_ctr.recipe.clock import Clock
from keras_ctr.recipe.examples import training_rows
from keras_ctr.recipe.plan import plan_finish
from keras_ctr.recipe.split import Split
from keras_ctr.recipe.timeline import Timeline
from keras_ctr.recipe.trial import Runner, Trial
from keras_ctr.reporting.segments import group_numbers
from keras_ctr.tasks import Task

_SLOPE_ROWS = 20_000


@dataclasses.dataclass
class Job:
    """A fit's rows, means and record."""

    table: Table
    validation: Table | None  # the user's own
    marks: np.ndarray | None  # of the rows of `table` that are held out
    timeline: Timeline | None
    task: Task
    seed: int
    checkpoint: Checkpoint
    clock: Clock
    refit: bool
    negative_sample_rate: float
    callbacks: Sequence[keras.callbacks.Callback]
    settings: dict[str, str]  # that a resumed job must share
    group: Hashable = None  # the column by whose values rows are held out together
    trials: list[Trial] = dataclasses.field(default_factory=list)
    split: Split = dataclasses.field(init=False)

    @functools.cached_property
    def times(self) -> np.ndarray | None:
        return None if self.timeline is None else self.timeline.times(self.table)

    @functools.cached_property
    def impressions(self) -> float:
        """That a row stands for, in a summed log."""
        weights = self.table.all_weights() if self.task.weights_are_trials else None
        return 1.0 if weights is None else max(float(weights.mean(dtype=float)), 1.0)

    @functools.cached_property
    def validation_groups(self) -> np.ndarray | None:
        """The group of each validation row, numbered from 0, where that is known."""
        table = self.validation if self.split.marks is None else self.table.select(self.split.marks)
        if table is None or self.group is None or str(self.group) not in table.columns:
            return None
        groups = pd.factorize(group_numbers(table.column(self.group)))[0]
        return groups[is_sampled(len(groups), defaults.MOST_VALIDATION_ROWS)]

    def encode(self, encoder: FieldEncoder, is_new: bool) -> None:
        """Makes the `split`."""
        given = None
        if self.validation is not None:
            given = training_rows(encoder, self.validation, self.task)
            self.task.require_variety(given.moments, "Validation")
        rows = training_rows(encoder, self.table, self.task)
        delay = self.timeline.delay if self.timeline else 0.0
        self.split = Split(encoder, rows, self.marks, given, self.times, delay, is_new)
        self.split.drop_useless_holdout(self.task)

    def claim(self, model: CTRModel | None = None) -> None:
        """Refuses a checkpoint of a job with other settings, other rows or another `model`."""
        if self.checkpoint.folder:
            split, encoder = self.split, self.split.encoder
            data = {"rows": split.rows.digest(), "validation rows": Rows([split.validation]).digest()}
            fields = {"fields": encoder.fingerprint(), "training_only": encoder.get_config()["training_only"]}
            made = {} if model is None else {"model": digest_of(model)}
            self.checkpoint.claim(self.settings | data | fields | made | {"seed": self.seed})

    def runner(self, model: CTRModel) -> Runner:
        return Runner(model, self.checkpoint, self.clock, self.seed)

    def run(self, runner: Runner, trial: Trial, rows: Rows, deadline: float) -> Trial:
        return self.record(runner.run(trial, rows, self.split.validation, deadline, self.callbacks))

    def record(self, trial: Trial) -> Trial:
        self.trials.append(dataclasses.replace(trial, weights=[]))
        return trial

    def finish(self, runner: Runner, trial: Trial, everything: Callable[[], Rows]) -> np.ndarray:
        """Calibrates the model and, if rows were held out, trains it again on `everything()`.

        Returns the predictions that the validation rows got before anything was trained on them.
        """
        split, model = self.split, runner.model
        logits, slope, shift = model.predict_logits(split.validation), 1.0, 0.0
        if split.has_holdout:
            slope, trained_on = model.task.calibration(logits, split.validation)[0], split.train_sample_as_served
            before = model.predict_logits(trained_on)
            shift = _steady_shift(model.task, [slope * before, slope * logits], [trained_on, split.validation])
        calibrated = slope * logits + shift
        is_refitted = split.marks is not None and self.refit and self._refit(runner, trial, everything)
        if split.has_untrained_ids:
            model.set_table(model.get_table()[split.fallback_rows(split.everything if is_refitted else split.train)])
        if is_refitted:
            # No held-out labels are left, so the calibrated predictions stand in for labels.
            some = np.flatnonzero(is_sampled(len(before), _SLOPE_ROWS))
            again = model.predict_logits(take(trained_on, some))
            slope = slope * model.task.slope_to(slope * again, slope * before[some] + shift)
            after = model.predict_logits(split.held_out(len(split.rows) / len(split.train)))
            shift = model.task.shift_to(slope * after, calibrated)
        elif split.marks is not None and split.statistics:  # the model must not know the held-out rows' labels
            model.encoder.set_statistics(split.statistics.without_held_out())
        calibration.set_calibration(model, slope, shift, self.negative_sample_rate)
        return model.task.predictions(calibrated)

    def remember(self, model: CTRModel, memory: float = np.inf) -> None:
        """Gives the model some of the rows, for its updates. A user's validation rows are never trained on."""
        split = self.split
        parts = [split.train_sample] if split.marks is None else [split.train_sample, split.validation]
        model.replay = model.replay.with_rows(concatenate(parts), len(split.rows), self.seed, memory)

    def _refit(self, runner: Runner, trial: Trial, everything: Callable[[], Rows]) -> bool:
        """Takes the trial on to all rows, if there is time."""
        pace = plan_finish(trial.pace, trial.rounds, len(self.split.train), len(self.split.rows), bool(self.timeline))
        again = Trial(f"{trial.name}, all rows", pace)
        if self.clock.left > 0 and runner.run(again, everything(), None, self.clock.deadline(1)).done:
            return True
        runner.restore(trial)
        return False


def _steady_shift(task: Task, logits: list[np.ndarray], parts: list[Arrays]) -> Any:
    """The shift that matches the mean label, given the training rows and then the validation rows.

    A few validation rows give a noisy mean, so their own shift counts only as far as it clearly differs from that
    of all rows.
    """
    both = concatenate([{LABEL: part[LABEL], WEIGHT: weights_of(part)} for part in parts])
    pooled = task.matching_shift(np.concatenate(logits), both)
    return pooled + task.clear_shift(logits[-1] + pooled, parts[-1])
