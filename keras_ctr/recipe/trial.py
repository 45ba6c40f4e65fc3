"""One run of `fit`, in rounds. After each, the running average of the weights is validated, and the best is kept."""

import contextlib
import dataclasses
import math
import random
import time
from collections.abc import Iterator, Sequence
from typing import Any, Self

import keras
import numpy as np

from keras_ctr.backend import cluster
from keras_ctr.data.rows import Rows
from keras_ctr.fields.arrays import Arrays
from keras_ctr.models import CTRModel
from keras_ctr.recipe import defaults
from keras_ctr.recipe.checkpoint import Checkpoint
from keras_ctr.recipe.clock import Clock
from keras_ctr.recipe.gains import pairs_help
from keras_ctr.recipe.plan import Pace

_SAVED = ("losses", "scores", "rounds", "seconds", "done")  # of a trial, in its checkpoint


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


@dataclasses.dataclass
class Trial:
    """Its validation loss (once calibrated) and score after each round, and its best weights."""

    name: str
    pace: Pace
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

    def is_behind(self, other: Self) -> bool:
        return self.loss > (1 + defaults.CLEAR_GAIN) * other.loss

    def has_stalled(self) -> bool:
        before = min(self.losses[: -defaults.PATIENCE], default=math.inf)
        return before - self.loss < defaults.LEAST_GAIN * self.loss and not self._is_catching_up()

    def _is_catching_up(self) -> bool:
        """Whether the loss is still falling, towards a best that may have been one lucky round."""
        recent = self.losses[-defaults.PATIENCE :]
        return recent[-1] == min(recent) and recent[0] - recent[-1] > defaults.LEAST_GAIN * self.loss

    def is_overfitting(self) -> bool:
        is_rising = len(self.losses) > 2 and self.losses[-3] < self.losses[-2] < self.losses[-1]
        rise = defaults.CLEAR_RISE if self.pace.rate_decay == 1 else defaults.CLEAR_GAIN  # a falling rate may recover
        return is_rising and self.losses[-1] > (1 + rise) * self.loss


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

    def restore(self, trial: Trial) -> None:
        """Back to a trial's L2 and its best weights."""
        set_pace(self.model, trial.pace)
        self.model.write_variables(self.learned, trial.weights)

    def run(
        self,
        trial: Trial,
        rows: Rows,
        validation: Arrays | None,
        deadline: float,
        callbacks: Sequence[keras.callbacks.Callback] = (),
    ) -> Trial:
        """Trains from the start, and leaves the model with the best weights: without `validation`, the last."""
        if not trial.pace.goes_on:
            self.reset()
        set_pace(self.model, trial.pace)
        rounds = _Rounds(self, trial, validation, deadline)
        if not trial.done:
            with seeded((self.seed, len(trial.losses))):
                self.model.fit(
                    rows,
                    batch_size=trial.pace.batch_size,
                    steps_per_epoch=trial.pace.steps,
                    initial_epoch=len(trial.losses),
                    epochs=trial.pace.rounds,
                    callbacks=[rounds, *callbacks],
                    verbose=0,
                )
        self.model.write_variables(self.learned, trial.weights)
        return trial


class _Rounds(keras.callbacks.Callback):
    """Averages, validates, stops and saves. It starts from the trial's checkpoint, if there is one."""

    def __init__(self, runner: Runner, trial: Trial, validation: Arrays | None, deadline: float) -> None:
        super().__init__()
        self.runner, self.trial, self.validation, self.deadline = runner, trial, validation, deadline
        self.average = runner.model.read_variables(runner.learned) if trial.pace.goes_on else []
        self.averaged_before = 1 if trial.pace.goes_on else 0  # the best average so far counts as one round
        if found := runner.checkpoint.load(trial.name):
            facts, saved = found
            vars(trial).update({name: facts[name] for name in _SAVED}, weights=saved["best"])
            if "state" in saved:  # version 0.2.0 kept none of a finished trial
                self.average = saved["average"]
                runner.model.write_variables(runner.state, saved["state"])
        self.started = time.perf_counter() - trial.seconds

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        # Workers must stop together, so they look at the time only when a round ends.
        if time.perf_counter() > self.deadline and not self.model.distributed:
            self.model.stop_training = True

    def on_epoch_end(self, index: int, logs: Any = None) -> None:
        runner, trial, task = self.runner, self.trial, self.model.task
        current = self.model.read_variables(runner.learned)
        averaged = self.averaged_before + index
        share = 1 - min(defaults.AVERAGE_DECAY, averaged / (averaged + 2))
        self.average = [old + share * (new - old) for old, new in zip(self.average or current, current, strict=True)]
        loss, score, has_idle_pairs = math.nan, math.nan, False
        if self.validation is not None:
            self.model.write_variables(runner.learned, self.average)
            logits = self.model.predict_logits(self.validation)
            if not np.isfinite(logits).all():
                raise FloatingPointError("Training diverged. Lower the learning rate, or scale large weights in lists.")
            loss, score = task.calibration(logits, self.validation)[2], task.score(logits, self.validation)
            if index + 1 == trial.pace.pair_rounds:  # so early, few validation rows cannot make a gain certain
                has_idle_pairs = not pairs_help(self.model, self.validation, margin=0)
            self.model.write_variables(runner.learned, current)
            logs |= {"val_loss": loss, f"val_{task.score_name}": score}  # the user's callbacks come next
        trial.add(loss, score, self.average)
        trial.seconds = time.perf_counter() - self.started
        trial.done = index + 1 >= trial.pace.rounds or trial.has_stalled() or trial.is_overfitting() or has_idle_pairs
        late = cluster.gather(self.model.distribute_strategy, [time.perf_counter() > self.deadline]).any()
        self.model.stop_training = self.model.stop_training or trial.done or bool(late)
        if trial.pace.rate_decay != 1:
            self.model.optimizer.learning_rate.assign(trial.pace.rate_decay * self.model.optimizer.learning_rate)
        runner.clock.show(trial.name, task.score_name, trial.score)
        if runner.checkpoint.writes:
            weights = {"best": trial.weights, "average": self.average, "state": self.model.read_variables(runner.state)}
            runner.checkpoint.save(trial.name, {name: getattr(trial, name) for name in _SAVED}, weights)
