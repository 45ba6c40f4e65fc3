"""Whether whole numbers are ids, quantities or both, as the labels tell it."""

import numpy as np
import pandas as pd

from keras_ctr.fields.base import FEW_VALUES, Field
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.infer import because
from keras_ctr.fields.numeric import Numeric
from keras_ctr.fields.whole import IdAndNumber
from keras_ctr.parsing.numbers import read_numbers
from keras_ctr.statistics import evidence
from keras_ctr.statistics.outcomes import Outcomes

_RANGES = 16


def judged(column: pd.Series, outcomes: Outcomes, inferred: Field) -> Field:
    """The kind of a column of whole numbers, by whether the labels follow its single values, its order, or both."""
    numbers, unreadable = read_numbers(column)
    present = np.isfinite(numbers)
    numbers, outcomes = numbers[present], outcomes.take(present)
    values, value_of_row, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    if len(values) <= FEW_VALUES or unreadable.any() or np.abs(values).max() >= 2**53 or not outcomes.vary:
        return inferred
    if counts.max() == 1 and np.ptp(values) < 10 * len(column):  # a row number's size says only where the row stood
        return inferred
    individual, ordered = _evidence(value_of_row, counts, outcomes)
    if individual and not ordered:
        field = because(Categorical(size_bins=False), "the labels follow single values")
    elif ordered and not individual:
        field = because(Numeric(), "the labels follow its size")
    elif individual:
        field = because(IdAndNumber(), "the labels follow single values and size")
    elif np.median(counts) == 1:
        field = because(Numeric(), "few values repeat", "Categorical()")
    else:
        field = because(IdAndNumber(), "the labels do not tell id from size", "Categorical()")
    field.dtype = inferred.dtype
    if isinstance(field, Numeric):
        field.strict = field.dtype == "string"
    return field


def _evidence(value_of_row: np.ndarray, counts: np.ndarray, outcomes: Outcomes) -> tuple[bool, bool]:
    """Whether single values differ from their range, and whether ranges differ by more than their values explain."""
    range_of_value = (np.cumsum(counts) - counts // 2) * _RANGES // (len(value_of_row) + 1)
    range_of_row = range_of_value[value_of_row]
    residuals, variances = outcomes.residuals(outcomes.mean), outcomes.variances(outcomes.mean)
    range_residuals, range_variances = (np.bincount(range_of_row, x)[range_of_row] for x in (residuals, variances))
    values = evidence.effect_of(value_of_row, residuals - range_residuals * variances / range_variances, variances)
    # A value with very many rows is still only one draw of an effect.
    information = np.bincount(value_of_row, variances)
    precisions = 1 / (1 / information + 1 / values.strength)
    effects = np.bincount(value_of_row, residuals) / information
    order = evidence.effect_of_sums(*(np.bincount(range_of_value, x) for x in (precisions * effects, precisions)))
    return values.evidence > evidence.CLEAR, order.evidence > evidence.CLEAR
