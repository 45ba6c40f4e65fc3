"""What a model has learned: which fields matter, which pairs interact, and why an FM gave one probability."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.data.encoding import labelled, targets_in
from keras_ctr.data.rows import LABEL, WEIGHT
from keras_ctr.fields.arrays import length
from keras_ctr.fields.base import Field
from keras_ctr.io.tables import Table
from keras_ctr.models import FM
from keras_ctr.models.base import CTRModel, model_of

__all__ = ["breakdown", "importance", "pairs", "plot_pairs"]


def _sample(model: CTRModel, table: Table, most: int, rng: np.random.Generator) -> pd.DataFrame:
    if not len(table):
        raise ValueError("There are no rows to explain.")
    sample = table.sample([*model.encoder.columns_in(table), *table.targets])
    return sample if len(sample) <= most else sample.iloc[np.sort(rng.choice(len(sample), most, replace=False))]


def _logits(model: CTRModel, sample: pd.DataFrame, donors: Mapping[Field, np.ndarray]) -> np.ndarray:
    """Each row takes the raw values of some fields from its donors, so their statistics and crosses follow."""
    swapped = sample.copy(deep=False)
    for field, order in donors.items():
        for name in (name for name in field.inputs if name in sample):
            swapped[name] = sample[name].array.take(order)
    return model.predict_logits(model.encoder.encode(swapped), calibrated=True)


def _column_fields(model: CTRModel) -> list[Field]:
    return [field for field in model.encoder.fields_ if field.has_column]


def importance(
    model: CTRModel, X: Any, y: Any = None, *, repeats: int = 3, max_rows: int = 50_000, random_state: int = 0
) -> pd.Series:
    """How much the log loss rises when a field is shuffled among the rows, most important first.

    Use rows that were not trained on. Fields that say the same, such as a user and the user's age, share the credit.

    Args:
        model: A model, or a fitted `CTRClassifier`.
        X: A raw table, or what `kc.read` returns.
        y: Its labels.
        repeats: How many shuffles are averaged.
        max_rows: The most rows that are scored.
        random_state: The seed.
    """
    model, rng = model_of(model), np.random.default_rng(random_state)
    table = labelled(model.encoder.table(X), y)
    model.task.check(table)
    sample = _sample(model, table, max_rows, rng)
    targets = targets_in(table, sample, model.task)

    def loss(donors: Mapping[Field, np.ndarray]) -> float:
        losses = model.task.losses(_logits(model, sample, donors), targets[LABEL])
        return float(np.average(losses, weights=targets.get(WEIGHT)))

    orders = [rng.permutation(len(sample)) for _ in range(repeats)]
    shuffled = {field.name: np.mean([loss({field: order}) for order in orders]) for field in _column_fields(model)}
    return (pd.Series(shuffled, name="importance") - loss({})).sort_values(ascending=False)


def pairs(model: CTRModel, X: Any, *, max_rows: int = 2000, random_state: int = 0) -> pd.DataFrame:
    """How strongly each two fields interact, in logits, as a symmetric table.

    With `f(i)` for the logit when field i is taken from another row, it is half the root mean square of
    `f(i, j) - f(i) - f(j) + f()`. That is 0 for fields whose effects just add up.

    Args:
        model: A model, or a fitted `CTRClassifier`.
        X: A raw table, or what `kc.read` returns.
        max_rows: The most rows that are scored.
        random_state: The seed.
    """
    model, rng = model_of(model), np.random.default_rng(random_state)
    sample, fields = _sample(model, model.encoder.table(X), max_rows, rng), _column_fields(model)
    donors = [{field: rng.permutation(len(sample))} for field in fields]
    plain, single = _logits(model, sample, {}), [_logits(model, sample, donor) for donor in donors]
    strengths = np.zeros((len(fields), len(fields)))
    for i, j in itertools.combinations(range(len(fields)), 2):
        both = _logits(model, sample, donors[i] | donors[j])
        strengths[i, j] = strengths[j, i] = np.sqrt(np.mean((both - single[i] - single[j] + plain) ** 2)) / 2
    names = [field.name for field in fields]
    return pd.DataFrame(strengths, names, names)


def plot_pairs(strengths: pd.DataFrame) -> Any:
    """What `pairs` returned, as a heat map in a matplotlib figure. It needs the extra `plot`."""
    from keras_ctr.reporting import plots

    return plots.heat_map(strengths, "strength, in logits")


def breakdown(fm: FM, row: Any) -> pd.Series:
    """The terms of an FM's logit for one row: "bias", each field, and each pair as "user × item", largest first.

    Their sum is the logit of what `predict` gives. `row` is a one-row table, a Series or a dict.
    """
    model = model_of(fm)
    if not isinstance(model, FM):
        raise TypeError(f"Only an FM has an exact breakdown. Received: {type(model).__name__}")
    arrays = model.encoder.transform([dict(row)] if isinstance(row, pd.Series | dict) else row)
    if length(arrays) != 1:
        raise ValueError(f"Expected one row, but received {length(arrays):,}.")
    w, v = (tensor.numpy()[0].astype(float) for tensor in model.look_up(arrays))
    names = [field.name for field in model.encoder.table_fields]
    head = model.parts.head
    terms = list(zip(names, w[:, 0], strict=True))
    terms += [(f"{names[i]} × {names[j]}", v[i] @ v[j]) for i, j in itertools.combinations(range(len(names)), 2)]
    slope, shift, bias = (weight.numpy().item() for weight in (head.slope, head.shift, head.bias))
    index, values = zip(("bias", slope * bias + shift), *((name, slope * term) for name, term in terms), strict=True)
    return pd.Series(values, index, name="logit").sort_values(key=abs, ascending=False)
