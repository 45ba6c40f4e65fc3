"""What the labels tell about single columns: which whole numbers are quantities, and which give the label away."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from keras_ctr.data.rows import LABEL
from keras_ctr.fields import Categorical, Numeric
from keras_ctr.fields import tokens as spelling
from keras_ctr.fields.arrays import Arrays
from keras_ctr.fields.base import BadValueError, Field
from keras_ctr.fields.infer import infer
from keras_ctr.fields.layout import Layout

_BINS = 12
_MOST_DENSE_VALUES = 150
_LEAKING_AUC = 0.99


def whole_number_kinds(
    sample: pd.DataFrame, clicks: np.ndarray, names: Iterable[str], untyped: bool
) -> dict[str, Field]:
    """A kind for each column of whole numbers that is plainly a quantity, or plainly an id."""
    kinds: dict[str, Field] = {}
    for name in names:
        try:
            inferred = infer(sample[name], untyped)
        except BadValueError:
            continue  # the encoder reports it, with its place
        if not isinstance(inferred, Categorical) or isinstance(sample[name].dtype, pd.CategoricalDtype):
            continue
        codes, tokens = spelling.factorize(sample[name])
        numbers = spelling.to_numbers(tokens)[codes]
        present = ~spelling.matches(tokens, "^$")[codes]
        if spelling.matches(tokens, spelling.WHOLE)[codes][present].all() and np.isfinite(numbers[present]).all():
            if kind := _kind_of(numbers[present], clicks[present], len(sample)):
                kind.reason = "whole numbers, judged by the labels"
                kind.dtype = inferred.dtype
                kinds[name] = kind
    return kinds


def _kind_of(numbers: np.ndarray, clicks: np.ndarray, rows: int) -> Field | None:
    """An analysis of variance: do clicks differ between ranges of the numbers, and between single ones in a range?"""
    values, value_of_row, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    if len(values) <= _BINS or not 0 < clicks.mean() < 1 or (counts.max() == 1 and np.ptp(values) < 10 * rows):
        return None
    bin_of_value = np.unique((np.cumsum(counts) - counts) * _BINS // len(numbers), return_inverse=True)[1]
    sums, sizes = np.bincount(value_of_row, clicks), np.bincount(bin_of_value, counts)
    rates, variance = np.bincount(bin_of_value, sums) / sizes, clicks.var()
    between = sizes @ (rates - clicks.mean()) ** 2 / variance
    within = counts @ (sums / counts - rates[bin_of_value]) ** 2 / variance
    free_between, free_within = max(len(sizes) - 1, 1), max(len(values) - len(sizes), 1)
    ordered = between / free_between > 3 * max(within / free_within, 1)
    individual = within - free_within > max(3 * np.sqrt(2 * free_within), between / 10)
    # Ids that were handed out in turn can follow the click rate too. Unlike counts, they leave few gaps.
    handed_out = len(values) > max(_MOST_DENSE_VALUES, np.ptp(values) / 3)
    # Where the labels show nothing, the shape decides: most counts are small, and their tail has wide gaps.
    long_tail = np.ptp(values) > 3 * len(values) and np.median(numbers) - values[0] < np.ptp(values) / 20
    if (ordered or long_tail) and not (individual or handed_out):
        return Numeric()
    return Categorical(size_bins=False) if individual and not ordered else None


def warn_of_leaks(train: Arrays, validation: Arrays, layout: Layout) -> None:
    """Warns of each field whose click rates in training rank the validation rows almost perfectly."""
    if np.bincount(validation[LABEL] > 0, minlength=2).min() < 10:
        return
    rate = train[LABEL].mean()
    for key, fields in layout.keys.items():
        for column, field in enumerate(fields):
            known, new = (
                (8 * part[key][:, column]).astype(int) if key == "numbers" else part[key][:, column]
                for part in (train, validation)
            )
            size = max(known.max(), new.max()) + 1
            rates = (np.bincount(known, train[LABEL], size) + rate) / (np.bincount(known, minlength=size) + 1)
            if (auc := roc_auc_score(validation[LABEL], rates[new])) > _LEAKING_AUC and not layout.slots[
                field
            ].training_only:
                warnings.warn(
                    f"Column {layout.slots[field].name!r} alone gives the label away (AUC {auc:.3f}), which suggests a "
                    "leak. If it is not known before the click, ignore it.",
                    stacklevel=4,
                )
