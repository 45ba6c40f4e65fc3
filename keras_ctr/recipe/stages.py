"""The FM stage and the network stage. docs/classifier.md gives the reasons."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from scipy.special import expit, logit

from keras_ctr import calibration
from keras_ctr.callbacks import transfer
from keras_ctr.data.rows import LABEL, Rows
from keras_ctr.engine.batches import default_batch_size
from keras_ctr.fields.arrays import Arrays, length
from keras_ctr.models import FM, CTRModel
from keras_ctr.recipe.checkpoint import Checkpoint
from keras_ctr.recipe.holdout import MOST_VALIDATION_ROWS, Split
from keras_ctr.recipe.starts import RATE_DECAY, Architecture, Form, Start
from keras_ctr.recipe.trial import SOFT_LABEL, Outcome, Runner, Schedule, seeded
from keras_ctr.regularization import L2
from keras_ctr.tasks.platt import platt, steady_shift

_FEW_VALIDATION_ROWS = 5000


@dataclasses.dataclass
class Job:
    """What the stages share. `None` leaves a choice to them."""

    split: Split
    seed: int
    checkpoint: Checkpoint
    batch_size: int | None
    max_epochs: int
    refit: bool
    negative_sample_rate: float
    log: Callable[[Outcome], None]
    outcomes: list[Outcome] = dataclasses.field(default_factory=list)

    def schedule(self, rounds_an_epoch: float = 1, patience: int = 3) -> Schedule:
        """A round is about an epoch: longer in a small table, and shorter in a large one."""
        batch_size = self.batch_size or default_batch_size(len(self.split.train))
        epoch = math.ceil(len(self.split.train) / batch_size)
        steps = max(min(epoch, max(200, epoch / 8)) / rounds_an_epoch, 20)
        return Schedule(batch_size, round(steps), math.ceil(self.max_epochs * max(epoch, 20) / round(steps)), patience)

    def run(
        self,
        runner: Runner,
        name: str,
        rows: Rows,
        schedule: Schedule,
        leader: Outcome | None = None,
        soft_labels: Any = None,
    ) -> Outcome:
        validation = self.split.validation | ({} if soft_labels is None else {SOFT_LABEL: soft_labels})
        outcome = runner.run(name, rows, schedule, validation, leader.score if leader else math.inf)
        self.outcomes.append(dataclasses.replace(outcome, weights=[]))
        self.log(outcome)
        return outcome

    def repeat(self, runner: Runner, name: str, rows: Rows, schedule: Schedule, rounds: int) -> None:
        """Trains on `rows`, which include the validation rows, for as many passes as `rounds` made without them."""
        assert self.split.everything is not None
        steps = round(schedule.steps * len(self.split.everything) / len(self.split.train))
        self.log(runner.run(name, rows, dataclasses.replace(schedule, steps=steps, rounds=rounds), None))


class Trained(NamedTuple):
    model: CTRModel
    choices: dict[str, Any]
    validation: np.ndarray  # the probabilities that the validation rows got before anything was trained on them


def train(
    job: Job, architecture: Architecture, l2: L2 | None, scale: float | None, distillation: float | None
) -> Trained:
    """Finds the FM's L2, then the network's start; calibrates; and trains again on all rows if some were held out."""
    split, encoder = job.split, architecture.encoder
    unknown_rates = split.unknown_rates(encoder.layout)
    with seeded(job.seed):
        network = architecture(unknown_rates)
        only_fm = type(network) is FM
        fm = network if only_fm else FM(encoder, network.embedding_dim or 16, unknown_rate=unknown_rates)
    teacher = Runner(fm, job.checkpoint, job.seed)
    fm_outcome, penalty = _search_l2(job, teacher, l2, architecture.penalty if only_fm else lambda found: found)
    schedule = job.schedule(patience=4)
    choices = {"batch_size": schedule.batch_size, "l2": penalty, "unknown_rate": unknown_rates}
    if only_fm:
        runner, outcome, start = teacher, fm_outcome, None
    else:
        stage = _NetworkStage(job, architecture, network, teacher, penalty, unknown_rates)
        runner, outcome, start = stage.search(fm_outcome, scale, distillation)
        choices |= start._asdict()
        if split.has_holdout and outcome.loss > fm_outcome.loss and not outcome.auc > fm_outcome.auc:
            warnings.warn(
                f"The FM validated better than {runner.model.name}: log loss {fm_outcome.loss:.4f} against "
                f"{outcome.loss:.4f}, AUC {fm_outcome.auc:.4f} against {outcome.auc:.4f}. Consider model='fm'.",
                stacklevel=3,
            )
    choices |= {"learning_rate": runner.model.default_learning_rate, "steps": outcome.rounds * outcome.steps}

    def train_on(rows: Rows) -> None:
        job.repeat(teacher, "FM, all rows", rows, schedule, max(fm_outcome.rounds // 4, 1))
        if start:
            stage.begin(start)
            job.repeat(runner, "network, all rows", stage.distilled(rows, start), stage.schedule(start), outcome.rounds)

    return Trained(runner.model, choices, finish(job, runner, train_on))


def _search_l2(job: Job, runner: Runner, given: L2 | None, constrain: Callable[[L2], L2]) -> tuple[Outcome, L2]:
    """Climbs from the default L2 towards stronger ones or else weaker ones, and leaves the FM at the best."""

    def attempt(penalty: L2, leader: Outcome | None = None) -> tuple[Outcome, L2]:
        runner.reset()
        runner.model.regularize(penalty)
        name = f"FM, L2 {penalty.linear:.2g} {penalty.vector:.2g} {penalty.frequency:.2g}"
        return job.run(runner, name, job.split.train, job.schedule(patience=4), leader), penalty

    first = best = attempt(
        constrain(given or L2.default(runner.model.encoder, runner.model.task.variance(job.split.train.mean_label)))
    )
    for factors in [(3, 3, 2), (1 / 2, 1 / 2, 1 / 2)] if given is None and job.split.has_holdout else []:
        for _ in range(3):
            penalty = constrain(best[1].times(factors))
            if penalty == best[1] or (trial := attempt(penalty, best[0]))[0].loss >= best[0].loss:
                break
            best = trial
        if best is not first:
            break
    runner.restore(best[0])
    runner.model.regularize(best[1])
    return best


class _NetworkStage:
    def __init__(
        self, job: Job, architecture: Architecture, network: CTRModel, teacher: Runner, penalty: L2, rates: list[float]
    ) -> None:
        self.job, self.architecture, self.teacher, self.penalty, self.rates = job, architecture, teacher, penalty, rates
        self.runners: dict[Form, Runner] = {"plain": Runner(network, job.checkpoint, job.seed)}

    def schedule(self, start: Start) -> Schedule:
        # Where the FM needed a strong L2, a network peaks within its first epochs, so it is validated more often.
        schedule = self.job.schedule(2 if self.penalty.vector * self.architecture.encoder.rows_ > 4 else 1)
        return dataclasses.replace(schedule, decay=RATE_DECAY[start.form])

    def search(self, fm: Outcome, scale: float | None, distillation: float | None) -> tuple[Runner, Outcome, Start]:
        """Tries each start, with the user's values in place of ours, and leaves the network at the best."""
        outcomes: dict[Start, Outcome] = {}
        split = self.job.split
        # A few validation rows would choose a lucky round, so the FM's predictions are blended into their labels.
        few = length(split.validation) < _FEW_VALIDATION_ROWS
        soft_labels = self._blended(split.validation, 0.3) if few and split.has_holdout and scale != 0 else None

        def gain() -> float:
            found = 1 - min(outcome.loss for outcome in outcomes.values()) / fm.loss
            return 0.0 if few and found < 0.01 else found  # on few rows, a small one may be luck

        for ours in self.architecture.starts(gain):
            if (start := ours.overridden(scale, distillation)) not in outcomes:
                runner, rows = self.begin(start), self.distilled(split.train, start)
                leader = min(outcomes.values(), key=lambda outcome: outcome.score, default=None)
                outcomes[start] = self.job.run(runner, start.name, rows, self.schedule(start), leader, soft_labels)
            if not split.has_holdout:
                break
        start = min(outcomes, key=lambda start: outcomes[start].score)
        self.runners[start.form].restore(outcomes[start])
        return self.runners[start.form], outcomes[start], start

    def _blended(self, arrays: Arrays, share: float) -> np.ndarray:
        return ((1 - share) * arrays[LABEL] + share * expit(self.teacher.logits(arrays))).astype(np.float32)

    def begin(self, start: Start) -> Runner:
        """Puts the network at a start."""
        if start.form not in self.runners:
            with seeded(self.job.seed):
                network = self.architecture(self.rates, start.form)
                self.runners[start.form] = Runner(network, self.job.checkpoint, self.job.seed)
        runner = self.runners[start.form]
        runner.reset()
        runner.model.regularize(self.architecture.network_penalty(self.penalty, start.form))
        if start.scale:
            transfer(self.teacher.model, runner.model, start.scale)
            bias = self.teacher.model.parts.head.bias if start.scale == 1 else [logit(self.job.split.train.mean_label)]
            runner.model.parts.head.bias.assign(bias)
        return runner

    def distilled(self, rows: Rows, start: Start) -> Rows:
        if not start.distillation:
            return rows
        return rows.map(lambda arrays: arrays | {LABEL: self._blended(arrays, start.distillation)})


def finish(job: Job, runner: Runner, train_on: Callable[[Rows], None], keep_calibration: bool = False) -> np.ndarray:
    """Calibrates the model, after handing it the held-out rows. Returns what `Trained.validation` holds."""
    split, logits, slope, shift = job.split, runner.logits(job.split.validation), 1.0, 0.0
    if split.has_holdout:
        slope, train = platt(logits, split.validation)[0], split.train.sample(MOST_VALIDATION_ROWS)
        shift = steady_shift(slope, [runner.logits(train), logits], [train, split.validation])
    probabilities = expit(slope * logits + shift)
    if split.everything is not None and job.refit:
        train_on(split.everything)
        # No held-out rows are left, so the new model keeps the slope, and the mean prediction, of the one before.
        logits = slope * runner.logits(split.validation)
        shift = scipy.optimize.brentq(lambda shift: np.mean(expit(logits + shift) - probabilities), -1e3, 1e3)
    elif split.fallback_rows is not None:
        runner.model.set_table(runner.model.get_table()[split.fallback_rows])
    if not keep_calibration:
        calibration.set_calibration(runner.model, slope, shift, job.negative_sample_rate)
    return probabilities
