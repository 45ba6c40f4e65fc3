"""What the stages of a fit share."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from keras_ctr import calibration
from keras_ctr.data.rows import LABEL, WEIGHT, Rows, weights_of
from keras_ctr.fields.arrays import Arrays, concatenate
from keras_ctr.models import CTRModel
from keras_ctr.recipe import identity
from keras_ctr.recipe.checkpoint import Checkpoint
from keras_ctr.recipe.clock import Clock
from keras_ctr.recipe.plan import Pace
from keras_ctr.recipe.split import Split
from keras_ctr.recipe.trial import Runner, Trial, TrialResult
from keras_ctr.tasks import Task


@dataclasses.dataclass
class Job:
    """A fit's rows, means and record."""

    split: Split
    seed: int
    checkpoint: Checkpoint
    clock: Clock
    refit: bool
    negative_sample_rate: float
    callbacks: Sequence[keras.callbacks.Callback] = ()
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # that a resumed job must share
    impressions: float = 1.0  # that a row stands for, in a summed log
    results: list[TrialResult] = dataclasses.field(default_factory=list)

    def claim(self, model: CTRModel | None = None) -> None:
        """Refuses a checkpoint of a job with other settings, other rows or another `model`."""
        if self.checkpoint.folder:
            split, encoder = self.split, self.split.encoder
            data = {"rows": split.rows.digest(), "validation rows": Rows([split.validation]).digest()}
            fields = {"fields": encoder.fingerprint(), "training_only": encoder.get_config()["training_only"]}
            description = None if model is None else identity.description(model)
            self.checkpoint.claim(self.settings | data | fields | {"seed": self.seed}, description)

    def runner(self, model: CTRModel) -> Runner:
        return Runner(model, self.checkpoint, self.clock, self.seed)

    def trial(self, name: str, rows: Rows, pace: Pace, time_share: float) -> Trial:
        return Trial(name, rows, self.split.validation, pace, self.clock.deadline(time_share), self.callbacks)

    def run(self, runner: Runner, trial: Trial) -> TrialResult:
        result = runner.run(trial)
        self.results.append(dataclasses.replace(result, weights=[]))
        return result

    def finish(self, runner: Runner, trial: Trial, result: TrialResult, everything: Callable[[], Rows]) -> np.ndarray:
        """Calibrates the model and, if rows were held out, trains it again on `everything()`.

        Returns the predictions that the validation rows got before anything was trained on them.
        """
        split, model = self.split, runner.model
        logits, slope, shift = model.predict_logits(split.validation), 1.0, 0.0
        if split.has_holdout:
            slope = model.task.calibration(logits, split.validation)[0]
            parts = [split.train_sample_as_served, split.validation]
            shift = _steady_shift(model.task, [slope * model.predict_logits(parts[0]), slope * logits], parts)
        calibrated = slope * logits + shift
        if split.marks is not None and self.refit and self._refit(runner, trial, result, everything):
            # No held-out rows are left, so the new model keeps the slope, and the mean prediction, of the one before.
            shift = model.task.shift_to(slope * model.predict_logits(split.validation_after_refit), calibrated)
        elif split.marks is not None:
            self._leave_out_held_out(model)
        calibration.set_calibration(model, slope, shift, self.negative_sample_rate)
        return model.task.predictions(calibrated)

    def _refit(self, runner: Runner, trial: Trial, result: TrialResult, everything: Callable[[], Rows]) -> bool:
        """Repeats the trial on all rows, for as many passes as it took to its best round, if there is time."""
        more = len(self.split.rows) / len(self.split.train)
        pace = dataclasses.replace(trial.pace, steps=round(more * trial.pace.steps), rounds=result.rounds)
        again = Trial(f"{trial.name}, all rows", everything(), None, pace, self.clock.deadline(1))
        if self.clock.left > 0 and runner.run(again).done:
            return True
        runner.restore(trial, result)
        return False

    def _leave_out_held_out(self, model: CTRModel) -> None:
        if self.split.statistics:
            model.encoder.set_statistics(self.split.statistics.without_held_out())
        if self.split.is_new:
            model.set_table(model.get_table()[self.split.fallback_rows()])


def _steady_shift(task: Task, logits: list[np.ndarray], parts: list[Arrays]) -> Any:
    """The shift that matches the mean label, given the training rows and then the validation rows.

    A few validation rows give a noisy mean, so their own shift counts only as far as it clearly differs from that
    of all rows.
    """
    both = concatenate([{LABEL: part[LABEL], WEIGHT: weights_of(part)} for part in parts])
    pooled = task.matching_shift(np.concatenate(logits), both)
    return pooled + task.clear_shift(logits[-1] + pooled, parts[-1])
