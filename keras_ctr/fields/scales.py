"""Finds how finely the labels follow a number or a time.

A network learns the smooth part of an effect from a few knots. What is local, such as a week of sales or a price that
only one product has, shows in the label rates of narrow bins.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit, logit

from keras_ctr.parsing.times import DAY
from keras_ctr.statistics import evidence
from keras_ctr.statistics.outcomes import Outcomes

# By their length, in seconds and in days.
SPANS = {91 * DAY: "quarter", 28 * DAY: "four weeks", 7 * DAY: "week", 2 * DAY: "two days"}
SPANS |= {6 * 3600: "six hours", 3600: "single hour", 600: "ten minutes", 60: "minute"}
SEASONS = {31: "month of the year", 7: "week of the year", 1: "day of the year"}
_AFTER_A_LEAP_DAY, _FOUR_YEARS = 790, 1461  # in days; the first is 1 March 1972
_MOST_SPANS = 2**22  # as many values as a key may have; minutes repeat after eight years


def telling(known: np.ndarray, bins_by_scale: Mapping[int, np.ndarray], outcomes: Outcomes) -> list[int]:
    """The scales, from coarse to fine, whose bins say more than the `known` ones and than every coarser scale."""
    rates = _rates(evidence.combined(known), outcomes)
    scales, best = [], 0.0
    for scale, bins in bins_by_scale.items():
        found = evidence.effect_on(evidence.combined(bins), outcomes, rates).evidence
        if found > best + evidence.CLEAR:
            scales.append(scale)
            best = found
    return scales


def _rates(groups: np.ndarray, outcomes: Outcomes) -> np.ndarray:
    """For each row, the shrunken rate of its group."""
    sums, counts = np.bincount(groups, outcomes.clicks), np.bincount(groups, outcomes.trials)
    effects = evidence.shrunken_logit(sums, counts, outcomes.mean, evidence.prior_trials(groups, outcomes))
    return expit(effects + logit(outcomes.mean))[groups]


def span(clock: Any, seconds: int) -> Any:
    """Numbers the spans of that length. `clock` is in seconds since 1970."""
    return clock // seconds % _MOST_SPANS


def season(clock: Any, days: int) -> Any:
    """Numbers the parts of the year, from 1 March, so that a leap day comes last and moves no other date."""
    day_of_year = (4 * (clock // DAY - _AFTER_A_LEAP_DAY) + 3) % _FOUR_YEARS // 4
    return day_of_year // days
