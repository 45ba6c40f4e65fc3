"""Every setting of a fit or an update, as plain data. Nothing here reads a table or touches a model."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from keras_ctr.engine.batches import EPOCH_STEPS, default_batch_size
from keras_ctr.models.families import STRONG_DROPOUT, Family
from keras_ctr.recipe import defaults
from keras_ctr.regularization import L2, L2_NAMES


@dataclasses.dataclass(frozen=True)
class TableFacts:
    """What a fit's plan needs to know of the table."""

    rows: int
    training_rows: int  # those that are not held out
    fields: int  # with those of the statistics
    crowding: float  # as in `regularization.crowding_of`
    variance: float  # of the labels
    unknown_rates: tuple[float, ...]  # the id dropout that each field needs
    has_statistics: bool
    has_several_labels: bool = False
    impressions: float = 1.0  # that a row stands for, in a summed log
    is_by_time: bool = False


@dataclasses.dataclass(frozen=True)
class UpdateFacts:
    """What an update's plan needs to know of the new rows, and of the model so far."""

    training_rows: int
    rows_with_replay: int
    l2: L2  # the model's
    default_before: L2  # `L2.default` without the new rows
    default_after: L2  # and with them
    is_normalized: bool  # as version 0.1.0 made the network of a large table
    impressions: float = 1.0


@dataclasses.dataclass(frozen=True)
class Wishes:
    """The user's arguments, as `CTRClassifier` describes them. `None` leaves a choice to the plan."""

    model_params: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # however they reached the model
    statistics: bool | None = None
    l2: L2 | None = None
    scale: float | None = None
    distillation: float | None = None
    batch_size: int | None = None
    max_epochs: int = 30

    def with_given(self, arguments: Mapping[str, Any]) -> Self:
        return dataclasses.replace(self, model_params={**self.model_params, **arguments})


@dataclasses.dataclass(frozen=True)
class Pace:
    """How one trial trains."""

    l2: L2
    batch_size: int
    steps: int  # of a round
    rounds: int  # at most
    rate_decay: float = 1.0  # from one round to the next
    rate_share: float | None = None  # of the model's `default_learning_rate`; `None` leaves the optimizer as it is
    pair_rounds: int | None = None  # after which an FM ends, unless its pairs help
    goes_on: bool = False  # whether it starts from the model as that stands, and not from the start of all trials


@dataclasses.dataclass(frozen=True)
class Start:
    """What the model takes from the FM."""

    scale: float = 0.0  # of the copy; 0 is a random start
    distillation: float = 0.0  # the share of each label that the FM's prediction replaces
    with_weights: bool = False  # whether the copy has the FM's weights even if the model multiplies no vectors
    with_sums: bool = False  # whether the first layer starts by adding up the vectors, as the FM does
    with_rates: bool = False  # whether it starts as the sum of the statistics' rates, for want of an FM before it

    @property
    def needs_fm(self) -> bool:
        return bool(self.scale or self.distillation)


@dataclasses.dataclass(frozen=True)
class Plan:
    """The settings of a fit."""

    unknown_rates: tuple[float, ...]  # for the FM too
    arguments: Mapping[str, Any]  # for the model, in place of the defaults of those that it has
    weight_decay: float
    start: Start
    fm: Pace
    model: Pace
    wider: Pace | None  # for a second trial, if the model falls behind its FM


def plan(facts: TableFacts, family: Family, wishes: Wishes) -> Plan:
    """Decides a fit. docs/development.md describes the choices, and `defaults` has their reasons."""
    given = wishes.model_params
    has_our_optimizer = "optimizer" not in given
    has_our_schedule = has_our_optimizer and not callable(given.get("learning_rate"))

    fm_l2 = wishes.l2 or L2.for_crowding(facts.crowding, facts.impressions * facts.rows, facts.variance)
    l2 = _model_l2(facts, family, wishes, fm_l2).overridden(*(given.get(name) for name in L2_NAMES))
    fm = _pace(fm_l2, facts.training_rows, facts, wishes, is_by_time=facts.is_by_time)
    has_falling_rate = has_our_schedule and family.is_mlp  # the others start at a low one
    model = dataclasses.replace(fm, l2=l2, rate_decay=defaults.RATE_DECAY if has_falling_rate else 1.0)

    start, wider = _start(facts, family, wishes), None
    has_narrow_prior = family.is_deep and wishes.l2 is None and "l2" not in given
    if has_narrow_prior and start.needs_fm and not facts.has_several_labels:
        wider = dataclasses.replace(model, l2=l2._replace(vector=defaults.WIDER_PRIOR * l2.vector))
    return Plan(
        unknown_rates=facts.unknown_rates,
        arguments={k: v for k, v in _arguments(facts, family, start).items() if k not in given},
        weight_decay=defaults.WEIGHT_DECAY if has_our_optimizer and family.is_deep else 0.0,
        start=start,
        fm=dataclasses.replace(fm, pair_rounds=defaults.FEW_ROUNDS),
        model=model,
        wider=wider,
    )


def plan_update(facts: UpdateFacts, family: Family, wishes: Wishes) -> tuple[Pace, Pace]:
    """Decides an update's trials, with replay and without. An L2 of the user's stays as it is."""
    l2 = facts.l2
    has_our_l2 = wishes.l2 is None and not any(name in wishes.model_params for name in L2_NAMES)
    if has_our_l2 and l2.frequency:  # one with no share by frequency did not come from the default rule
        l2 = l2.times(np.divide(facts.default_after, facts.default_before))
    plain = _pace(l2, facts.training_rows, facts, wishes, rate_share=1.0)
    replaying = _pace(l2, facts.rows_with_replay, facts, wishes, rate_share=1.0)
    if has_our_l2 and family.is_deep and not facts.is_normalized:
        wide = l2._replace(vector=min(l2.vector, facts.default_after.vector))
        replaying = dataclasses.replace(replaying, l2=wide, rate_share=defaults.UPDATE_RATE_SHARE)
    return replaying, plain


def memory_of(fitted_rows: int, new_rows: int, memory: float | None) -> float:
    """After so many rows, an update forgets what was not seen again. That is like retraining on a sliding window."""
    return max(fitted_rows, defaults.REMEMBERED_UPDATES * new_rows) if memory is None else max(memory, new_rows)


def plan_finish(pace: Pace, best_round: int, training_rows: int, rows: int, is_by_time: bool) -> Pace:
    """How a trial goes on to all `rows`: for a few rounds, and a pass at least. If it took no more, it starts anew.

    A log's rounds are cut into parts, so that the average has more weights to steady it. Another table's must end with
    a pass, as only then are its statistics whole.
    """
    few = max(defaults.FEW_ROUNDS, math.ceil(training_rows / (pace.steps * pace.batch_size)))
    parts = 4 if is_by_time else 1
    steps, rounds = math.ceil(pace.steps * rows / training_rows / parts), parts * min(few, best_round)
    pace = dataclasses.replace(pace, steps=steps, rounds=rounds, rate_decay=pace.rate_decay ** (1 / parts))
    return dataclasses.replace(pace, rate_share=None, goes_on=True) if best_round > few else pace


def wants_statistics(family: Family, wishes: Wishes) -> bool:
    """The one choice that is needed before the encoder is fitted, and so before the facts are known."""
    return not family.is_baseline if wishes.statistics is None else wishes.statistics


def _arguments(facts: TableFacts, family: Family, start: Start) -> dict[str, Any]:
    arguments: dict[str, Any] = {"unknown_rate": list(facts.unknown_rates)}
    noise = float(np.clip(math.sqrt(defaults.AMPLE_ROWS / facts.rows), defaults.LEAST_NOISE, 1))
    if family.is_deep:
        of_vectors = STRONG_DROPOUT if family.magnifies else defaults.EMBEDDING_DROPOUT
        arguments |= {"dropout": defaults.DROPOUT, "embedding_dropout": noise * of_vectors}
    elif start.scale >= 1:
        arguments["learning_rate"] = defaults.TUNING_RATE
    if family.magnifies and facts.has_statistics:  # the length of their vectors is what tells a rate
        arguments["normalize_vectors"] = False
    if family.is_fnn:
        arguments |= defaults.FNN
    if family.is_mlp:
        arguments["learning_rate"] = noise * min(defaults.RATE_TIMES_FIELDS / facts.fields, defaults.HIGHEST_RATE)
    return arguments


def _model_l2(facts: TableFacts, family: Family, wishes: Wishes, fm: L2) -> L2:
    examples, frequency = facts.impressions * facts.rows, defaults.NETWORK_FREQUENCY_SHARE * fm.frequency
    if not family.is_deep:
        return fm
    if wishes.l2 is not None:
        return fm._replace(frequency=frequency)
    return L2(defaults.NETWORK_PRIOR / examples, defaults.NETWORK_PRIOR / examples, frequency)


def _start(facts: TableFacts, family: Family, wishes: Wishes) -> Start:
    if family.is_fm:
        return Start(with_rates=facts.has_statistics)
    has_no_vectors = family.is_baseline or wishes.model_params.get("embedding_dim") == 0
    scale = float(not has_no_vectors) if wishes.scale is None else wishes.scale
    # The FM's weights know the labels of the very rows that the network trains on. The statistics do not.
    with_weights = wishes.scale is not None or not facts.has_statistics
    # Sums make a network trust the FM's pairs from its first step. In a log, few of those last.
    with_sums = family.is_fnn and scale > 0 and not facts.is_by_time
    return Start(scale, wishes.distillation or 0.0, with_weights, with_sums)


def _pace(
    l2: L2,
    rows: int,
    facts: TableFacts | UpdateFacts,
    wishes: Wishes,
    rate_share: float | None = None,
    is_by_time: bool = False,
) -> Pace:
    """A round is about an epoch of `rows`: longer in a small table, and shorter in a large one or a log."""
    least = rows / defaults.MOST_ROUNDS_AN_EPOCH
    round_rows = min(rows, max(defaults.LOG_ROUND_ROWS, least)) if is_by_time else rows
    batch_size = wishes.batch_size or default_batch_size(round_rows)
    expanded = min(facts.impressions * rows / batch_size, EPOCH_STEPS)  # a summed log needs the steps of the whole
    epoch = math.ceil(max(rows / batch_size, expanded, defaults.FEWEST_STEPS))
    longest = EPOCH_STEPS if is_by_time else defaults.LONG_ROUND
    steps = round(min(epoch, max(longest, epoch / defaults.MOST_ROUNDS_AN_EPOCH)))
    return Pace(l2, batch_size, steps, math.ceil(wishes.max_epochs * epoch / steps), rate_share=rate_share)
