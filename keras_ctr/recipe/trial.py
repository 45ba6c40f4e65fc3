"""One run of `fit`, in rounds. After each, the running average of the weights is validated, and the best is kept."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import random
import time
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from keras_ctr.backend import cluster
from keras_ctr.data.rows import Rows
from keras_ctr.fields.arrays import Arrays
from keras_ctr.models import CTRModel
from keras_ctr.recipe import defaults
from keras_ctr.recipe.checkpoint import Checkpoint
from keras_ctr.recipe.clock import Clock
from keras_ctr.recipe.plan import Pace


@contextlib.contextmanager
def seeded(seed: int | tuple[int, int]) -> Iterator[None]:
    """Keras and `CTRModel.fit` draw their seeds from `random`. The caller's own sequence goes on afterwards."""
    state = random.getstate()
    random.seed(str(seed))
    try:
        yield
    finally:
        random.setstate(state)


def set_pace(model: CTRModel, pace: Pace) -> None:
    """The one place where a plan's L2 reaches a model."""
    model.regularize(pace.l2)
    rate = model.optimizer.learning_rate
    if pace.rate_share is not None and isinstance(rate, keras.Variable):  # and no schedule of the user's
        rate.assign(pace.rate_share * model.default_learning_rate)


@dataclasses.dataclass(frozen=True)
class Trial:
    """What to train on, and how. Without `validation` it runs all its rounds, and the last is the best."""

    name: str
    rows: Rows
    validation: Arrays | None
    pace: Pace
    deadline: float = math.inf
    callbacks: Sequence[keras.callbacks.Callback] = ()


@dataclasses.dataclass
class TrialResult:
    """A trial's validation loss (once calibrated) and score after each round, and its best weights."""

    name: str
    steps: int
    losses: list[float] = dataclasses.field(default_factory=list)
    scores: list[float] = dataclasses.field(default_factory=list)
    rounds: int = 0  # up to the best one
    seconds: float = 0.0
    done: bool = False
    weights: list[np.ndarray] = dataclasses.field(default_factory=list, repr=False)

    @property
    def loss(self) -> float:
        return self.losses[self.rounds - 1]

    @property
    def score(self) -> float:
        return self.scores[self.rounds - 1]

    def add(self, loss: float, score: float, weights: list[np.ndarray]) -> None:
        if not self.losses or not loss >= self.loss:  # NaN, where nothing validates, counts as better
            self.rounds, self.weights = len(self.losses) + 1, weights
        self.losses.append(loss)
        self.scores.append(score)

    def has_stalled(self) -> bool:
        before = min(self.losses[: -defaults.PATIENCE], default=math.inf)
        return before - self.loss < defaults.LEAST_GAIN * self.loss and not self._is_catching_up()

    def _is_catching_up(self) -> bool:
        """Whether the loss is still falling, towards a best that may have been one lucky round."""
        recent = self.losses[-defaults.PATIENCE :]
        return recent[-1] == min(recent) and recent[0] - recent[-1] > defaults.LEAST_GAIN * self.loss

    def is_overfitting(self) -> bool:
        is_rising = len(self.losses) > 2 and self.losses[-3] < self.losses[-2] < self.losses[-1]
        return is_rising and self.losses[-1] > (1 + defaults.CLEAR_RISE) * self.loss


class Runner:
    """Runs trials on one model, which is then compiled only once."""

    def __init__(self, model: CTRModel, checkpoint: Checkpoint, clock: Clock, seed: int) -> None:
        self.model, self.checkpoint, self.clock, self.seed = model, checkpoint, clock, seed
        model.build_optimizer()
        self.learned = [weight for weight in model.weights if weight is not model.parts.lookup.l2]
        self.state = self.learned + model.optimizer.variables
        self._start = model.read_variables(self.state)

    def reset(self) -> None:
        """Back to the weights and the optimizer of the start."""
        self.model.write_variables(self.state, self._start)

    def restore(self, trial: Trial, result: TrialResult) -> None:
        """Back to a trial's L2 and its best weights."""
        set_pace(self.model, trial.pace)
        self.model.write_variables(self.learned, result.weights)

    def validate(self, rows: Arrays) -> tuple[float, float]:
        """The loss and the score."""
        logits, task = self.model.predict_logits(rows), self.model.task
        if not np.isfinite(logits).all():
            raise FloatingPointError("Training diverged. Lower the learning rate, or scale large weights in lists.")
        return task.calibration(logits, rows)[2], task.score(logits, rows)

    def run(self, trial: Trial) -> TrialResult:
        """Trains from the start, and leaves the model with the best weights."""
        self.reset()
        set_pace(self.model, trial.pace)
        rounds = _Rounds(self, trial)
        if not rounds.result.done:
            with seeded((self.seed, len(rounds.result.losses))):
                self.model.fit(
                    trial.rows,
                    batch_size=trial.pace.batch_size,
                    steps_per_epoch=trial.pace.steps,
                    initial_epoch=len(rounds.result.losses),
                    epochs=trial.pace.rounds,
                    callbacks=[rounds, *trial.callbacks],
                    verbose=0,
                )
        self.model.write_variables(self.learned, rounds.result.weights)
        return rounds.result


class _Rounds(keras.callbacks.Callback):
    """Averages, validates, stops and saves. It starts from the trial's checkpoint, if there is one."""

    def __init__(self, runner: Runner, trial: Trial) -> None:
        super().__init__()
        self.runner, self.trial = runner, trial
        self.result, self.average = TrialResult(trial.name, trial.pace.steps), list[np.ndarray]()
        if found := runner.checkpoint.load(trial.name):
            facts, saved = found
            self.result = TrialResult(**facts, weights=saved["best"])
            if not self.result.done:
                self.average = saved["average"]
                runner.model.write_variables(runner.state, saved["state"])
        self.started = time.perf_counter() - self.result.seconds

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        # Workers must stop together, so they look at the time only when a round ends.
        if not self.model.distributed and time.perf_counter() > self.trial.deadline:
            self.model.stop_training = True

    def on_epoch_end(self, index: int, logs: Any = None) -> None:
        runner, trial, result = self.runner, self.trial, self.result
        current = self.model.read_variables(runner.learned)
        share = 1 - min(defaults.AVERAGE_DECAY, index / (index + 2))
        self.average = [old + share * (new - old) for old, new in zip(self.average or current, current, strict=True)]
        loss = score = math.nan
        if trial.validation is not None:
            self.model.write_variables(runner.learned, self.average)
            loss, score = runner.validate(trial.validation)
            self.model.write_variables(runner.learned, current)
            logs |= {"val_loss": loss, f"val_{self.model.task.score_name}": score}  # the user's callbacks come next
        result.add(loss, score, self.average)
        result.seconds = time.perf_counter() - self.started
        is_past_its_best = trial.pace.rate_decay == 1 and result.is_overfitting()  # at a falling rate, it may recover
        result.done = index + 1 >= trial.pace.rounds or result.has_stalled() or is_past_its_best
        late = cluster.gather(self.model.distribute_strategy, [time.perf_counter() > trial.deadline]).any()
        self.model.stop_training = self.model.stop_training or result.done or bool(late)
        if trial.pace.rate_decay != 1:
            self.model.optimizer.learning_rate.assign(trial.pace.rate_decay * self.model.optimizer.learning_rate)
        runner.clock.show(trial.name, self.model.task.score_name, result.score)
        self._save()

    def _save(self) -> None:
        if self.runner.checkpoint.writes:
            facts, weights = vars(self.result).copy(), {"best": self.result.weights}
            del facts["weights"]
            if not self.result.done:
                weights |= {"average": self.average, "state": self.model.read_variables(self.runner.state)}
            self.runner.checkpoint.save(self.result.name, facts, weights)
