"""Which columns matter and which interact, found by shuffling them among the rows."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.explain.logits import by_task, logits_of
from keras_ctr.fields.base import Field
from keras_ctr.models.base import model_of
from keras_ctr.reporting import report, shuffling


def importance(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    repeats: int = 3,
    max_rows: int = 50_000,
    random_state: int = 0,
) -> Any:
    """How much the loss rises when a column is shuffled among the rows, as a Series with the most important first.

    The loss is the log loss or, in regression, the squared error. Several tasks give a table with a column for each.
    Use rows that were not trained on. Columns that say the same, such as a user and the user's age, share the credit.

    Args:
        model: A model, or a fitted estimator.
        X: A raw table, or what `kc.read` returns.
        y: Its labels.
        sample_weight: The rows' weights. For rates, they are the impressions.
        repeats: How many shuffles are averaged.
        max_rows: The most rows that are shuffled.
        random_state: The seed.
    """
    return report(y, model_of(model), X, sample_weight=sample_weight).importance(repeats, max_rows, random_state)


def pairs(model: Any, X: Any, *, max_rows: int = 2000, random_state: int = 0) -> pd.DataFrame:
    """How strongly each two fields interact, in logits, as a symmetric table.

    With `f(i)` for the logit when field i is taken from another row, it is half the root mean square of
    `f(i, j) - f(i) - f(j) + f()`. That is 0 for fields whose effects just add up. With several tasks the task is the
    first level of the columns.

    Args:
        model: A model, or a fitted estimator.
        X: A raw table, or what `kc.read` returns.
        max_rows: The most rows that are scored.
        random_state: The seed.
    """
    model, rng = model_of(model), np.random.default_rng(random_state)
    table, fields = model.encoder.table(X), shuffling.column_fields(model)
    sample = shuffling.at_most(table.sample(model.encoder.columns_in(table)), max_rows, rng)

    def logits(donors: Mapping[Field, np.ndarray]) -> np.ndarray:
        return logits_of(model, shuffling.swapped(sample, donors))

    donors = [{field: rng.permutation(len(sample))} for field in fields]
    plain, single = logits({}), [logits(donor) for donor in donors]
    strengths = np.zeros((plain.shape[1], len(fields), len(fields)))
    for i, j in itertools.combinations(range(len(fields)), 2):
        joint = logits(donors[i] | donors[j]) - single[i] - single[j] + plain
        strengths[:, i, j] = strengths[:, j, i] = np.sqrt(np.mean(joint**2, axis=0)) / 2
    names = [field.name for field in fields]
    return by_task(model, [pd.DataFrame(matrix, names, names) for matrix in strengths])


def plot_pairs(strengths: pd.DataFrame) -> Any:
    """What `pairs` returned for one task, as a heat map in a matplotlib figure. It needs the extra `plot`."""
    from keras_ctr.reporting import plots

    if strengths.columns.nlevels > 1:
        raise ValueError(f"Choose one task to draw, as in `strengths[{strengths.columns[0][0]!r}]`.")
    return plots.heat_map(strengths, "strength, in logits")
