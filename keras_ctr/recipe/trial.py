"""One run of `fit`, in rounds. After each, the running average of the weights is validated, and the best is kept."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import random
import time
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from scipy.special import expit

from keras_ctr.data.rows import LABEL, Rows, weights_of
from keras_ctr.fields.arrays import Arrays
from keras_ctr.models import CTRModel
from keras_ctr.recipe.checkpoint import Checkpoint
from keras_ctr.reporting.scores import Scorer
from keras_ctr.tasks.platt import platt

SOFT_LABEL = "soft_label"  # in validation rows: soft labels that judge a round in place of the true ones

_AVERAGE_DECAY = 0.7  # from one round to the next
_LEAST_GAIN = 3e-4  # as a share of the loss; less counts as no progress
_HORIZON = 8  # rounds within which a trial must be on course to pass the leader


@contextlib.contextmanager
def seeded(seed: Any) -> Iterator[None]:
    """Keras and `CTRModel.fit` draw their seeds from `random`. The caller's own sequence goes on afterwards."""
    state = random.getstate()
    random.seed(str(seed))
    try:
        yield
    finally:
        random.setstate(state)


@dataclasses.dataclass(frozen=True)
class Schedule:
    batch_size: int
    steps: int  # of a round
    rounds: int  # at most
    patience: int = 3
    decay: float = 1.0  # of the learning rate, from one round to the next


@dataclasses.dataclass
class Outcome:
    """A trial's validation log loss (once calibrated) and AUC after each round, and its best weights.

    The best round is the one with the lowest score, which is the loss against the `SOFT_LABEL` if there is one.
    """

    name: str
    steps: int
    losses: list[float] = dataclasses.field(default_factory=list)
    aucs: list[float] = dataclasses.field(default_factory=list)
    scores: list[float] = dataclasses.field(default_factory=list)
    seconds: float = 0.0
    done: bool = False
    weights: list[np.ndarray] = dataclasses.field(default_factory=list, repr=False)

    @property
    def rounds(self) -> int:
        """Up to the best one."""
        return int(np.argmin(self.scores)) + 1

    @property
    def score(self) -> float:
        return min(self.scores)

    @property
    def loss(self) -> float:
        return self.losses[self.rounds - 1]

    @property
    def auc(self) -> float:
        return self.aucs[self.rounds - 1]

    def has_stalled(self, patience: int, leader: float) -> bool:
        if len(self.scores) <= patience:
            return False
        gain = min(self.scores[:-patience]) - self.score
        return gain < _LEAST_GAIN * self.score or self.score - _HORIZON * gain / patience > leader


class Runner:
    """Runs trials on one model, which is then compiled only once."""

    def __init__(self, model: CTRModel, checkpoint: Checkpoint, seed: int) -> None:
        self.model, self.checkpoint, self.seed, self.logits = model, checkpoint, seed, model.predict_logits
        model.build_optimizer()
        self.learned = [weight for weight in model.weights if weight is not model.parts.lookup.l2]
        self._state = self.learned + model.optimizer.variables
        self._start = [variable.numpy() for variable in self._state]

    def reset(self) -> None:
        """Back to the weights and the optimizer that the model came with."""
        self.model.write_variables(self._state, self._start)

    def restore(self, outcome: Outcome) -> None:
        self.model.write_variables(self.learned, outcome.weights)

    def validate(self, rows: Arrays) -> tuple[float, float, float]:
        """The loss, the AUC and the score."""
        logits, weights = self.logits(rows), weights_of(rows)
        if not np.isfinite(logits).all():
            raise FloatingPointError(
                "Training diverged. Lower the learning rate, or scale very large weights in lists."
            )
        auc = Scorer(rows[LABEL], expit(logits), weights, None).auc(weights)
        loss = platt(logits, rows)[2]
        return loss, auc, platt(logits, rows | {LABEL: rows[SOFT_LABEL]})[2] if SOFT_LABEL in rows else loss

    def run(
        self, name: str, rows: Rows, schedule: Schedule, validation: Arrays | None, leader: float = math.inf
    ) -> Outcome:
        """Trains from the model's present weights, and leaves it with the best ones.

        Without `validation` it runs all rounds, and the last is the best. It gives up early if it is not on course
        to pass the score `leader`.
        """
        outcome, average = Outcome(name, schedule.steps), list[np.ndarray]()
        if found := self.checkpoint.load(name):
            facts, saved = found
            outcome = Outcome(**facts, weights=saved["best"])
            if not outcome.done:
                average = saved["average"]
                self.model.write_variables(self._state, saved["state"])
        started = time.perf_counter() - outcome.seconds

        def end_round(index: int, logs: Any) -> None:
            current = self.model.read_variables(self.learned)
            share = 1 - min(_AVERAGE_DECAY, index / (index + 2))
            average[:] = [old + share * (new - old) for old, new in zip(average or current, current, strict=True)]
            loss, auc, score = math.nan, math.nan, float(-index)
            if validation is not None:
                self.model.write_variables(self.learned, average)
                loss, auc, score = self.validate(validation)
                self.model.write_variables(self.learned, current)
            if score < min(outcome.scores, default=math.inf):
                outcome.weights = list(average)
            outcome.losses.append(loss)
            outcome.aucs.append(auc)
            outcome.scores.append(score)
            outcome.seconds = time.perf_counter() - started
            outcome.done = index + 1 >= schedule.rounds or (
                validation is not None and outcome.has_stalled(schedule.patience, leader)
            )
            self.model.stop_training = outcome.done
            if schedule.decay != 1:
                self.model.optimizer.learning_rate.assign(schedule.decay * self.model.optimizer.learning_rate)
            self._save(outcome, average)

        if not outcome.done:
            with seeded((self.seed, len(outcome.losses))):
                self.model.fit(
                    rows,
                    batch_size=schedule.batch_size,
                    steps_per_epoch=schedule.steps,
                    initial_epoch=len(outcome.losses),
                    epochs=schedule.rounds,
                    callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=end_round)],
                    verbose=0,
                )
        self.restore(outcome)
        return outcome

    def _save(self, outcome: Outcome, average: list[np.ndarray]) -> None:
        if self.checkpoint.writes:
            facts, weights = vars(outcome).copy(), {"best": outcome.weights}
            del facts["weights"]
            if not outcome.done:
                weights |= {"average": average, "state": [variable.numpy() for variable in self._state]}
            self.checkpoint.save(outcome.name, facts, weights)
