"""Whether the labels differ between groups of rows by more than luck, as a model of random effects tells it.

Each group has an effect that is drawn from a normal distribution. The strength of that prior is found by marginal
likelihood, and the evidence is the logarithm of how much likelier the labels are with such effects than without.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from keras_ctr.parsing.tokens import Array, combined
from keras_ctr.statistics.outcomes import Outcomes
from keras_ctr.statistics.periods import STEPS, Step, horizon, rows_by_period

CLEAR = 4.0  # evidence for odds of about 50 to 1
_STRENGTHS = np.geomspace(1 / 16, 4096, 17)


class Effect(NamedTuple):
    evidence: float
    strength: float  # one over the variance of the effects, in logits


def effect_of(groups: np.ndarray, residuals: np.ndarray, variances: np.ndarray) -> Effect:
    """`residuals` are labels minus predictions, and `variances` those of the labels. Groups are numbered from 0."""
    several = np.bincount(groups) > 1  # one row alone cannot show that its group is special
    return effect_of_sums(np.bincount(groups, residuals)[several], np.bincount(groups, variances)[several])


def effect_of_sums(residuals: np.ndarray, variances: np.ndarray) -> Effect:
    """`effect_of`, from each group's sums."""
    squares = residuals**2
    return _best([np.sum(squares / (variances + s) - np.log1p(variances / s)) / 2 for s in _STRENGTHS])


def _best(evidence: list[float]) -> Effect:
    """From the evidence under each of the strengths."""
    best = len(evidence) - 1 - int(np.argmax(evidence[::-1]))  # with nothing to go by, the strongest
    return Effect(float(evidence[best]), float(_STRENGTHS[best]))


def effect_on(groups: np.ndarray, outcomes: Outcomes, predicted: np.ndarray | float) -> Effect:
    """`effect_of`, beyond the click rates that are `predicted` for the rows. In a log, as much of it as lasts."""
    residuals, variances = outcomes.residuals(predicted), outcomes.variances(predicted)
    if outcomes.periods is None:
        return effect_of(groups, residuals, variances)
    return lasting_effect_of(groups, residuals, variances, outcomes.periods)


def lasting_effect_of(groups: np.ndarray, residuals: np.ndarray, variances: np.ndarray, periods: np.ndarray) -> Effect:
    """`effect_of`, where each row is predicted by the effect that its group had a `horizon` before it.

    The evidence is the gain in log likelihood, `Σ effect · residual - effect² · variance / 2`. A group that no later
    row shares, such as a minute, has none.
    """
    both = np.empty(len(groups), np.complex64)  # the search for crosses spends its time here, so they travel as one
    both.real, both.imag = residuals, variances
    past = sums_before(groups, both, periods)
    past_residuals, past_variances, residuals, variances = (
        np.ascontiguousarray(part) for part in (past.real, past.imag, both.real, both.imag)
    )
    effects = (past_residuals / (past_variances + float(s)) for s in _STRENGTHS)
    return _best([effect @ residuals - effect**2 @ variances / 2 for effect in effects])


def sums_before(groups: np.ndarray, amounts: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """For each row, the sum of its group's amounts up to a `horizon` before it."""
    sums, past = np.zeros(groups.max() + 1, amounts.dtype), np.zeros_like(amounts)
    members = rows_by_period(periods)
    for earlier, later in zip(members, members[max(horizon(periods), 1) :], strict=False):
        np.add.at(sums, groups[earlier], amounts[earlier])
        past[later] = sums.take(groups[later])
    return past


def prior_trials(groups: np.ndarray, outcomes: Outcomes) -> float:
    """As how many trials at the mean rate the prior of a group's rate counts."""
    mean = outcomes.mean
    return effect_on(groups, outcomes, mean).strength / (mean * (1 - mean))


def shrunken_logit(sums: Array, counts: Array, mean: float, prior: np.ndarray | float) -> Array:
    """How far a group's rate lies from the mean, in logits."""
    return np.log((sums + prior * mean) / (counts - sums + prior * (1 - mean))) - float(logit(mean))


def steps_of(outcomes: Outcomes) -> Sequence[Step]:
    """The rows of each step of a pass: a log's periods, or else parts of a random order."""
    if outcomes.periods is not None:
        return rows_by_period(outcomes.periods)
    order = np.random.default_rng(0).permutation(len(outcomes.trials))
    return np.array_split(order, min(STEPS, max(len(order), 1)))


def ordered_rates(groups: np.ndarray, outcomes: Outcomes, steps: Sequence[Step]) -> np.ndarray:
    """The `shrunken_logit` of each row's group, from the rows of earlier steps alone."""
    mean, prior = outcomes.mean, prior_trials(groups, outcomes)
    sums, counts = np.zeros((2, groups.max() + 1))
    rates = np.empty(len(groups))
    for rows in steps:
        rates[rows] = shrunken_logit(sums[groups[rows]], counts[groups[rows]], mean, prior)
        np.add.at(sums, groups[rows], outcomes.clicks[rows])
        np.add.at(counts, groups[rows], outcomes.trials[rows])
    return rates


def telling(known: np.ndarray, bins_by_scale: Mapping[int, np.ndarray], outcomes: Outcomes) -> list[int]:
    """The scales, from coarse to fine, whose bins say more than the `known` ones and than every coarser scale.

    A network learns the smooth part of an effect from a few knots. What is local, such as a week of sales or a price
    that only one product has, shows in the label rates of narrow bins.
    """
    rates = _rates(combined(known), outcomes)
    scales, best = [], 0.0
    for scale, bins in bins_by_scale.items():
        found = effect_on(combined(bins), outcomes, rates).evidence
        if found > best + CLEAR:
            scales.append(scale)
            best = found
    return scales


def _rates(groups: np.ndarray, outcomes: Outcomes) -> np.ndarray:
    """For each row, the shrunken rate of its group."""
    sums, counts = np.bincount(groups, outcomes.clicks), np.bincount(groups, outcomes.trials)
    effects = shrunken_logit(sums, counts, outcomes.mean, prior_trials(groups, outcomes))
    return expit(effects + logit(outcomes.mean))[groups]
