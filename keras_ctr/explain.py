"""What a model has learned: which fields matter, which pairs interact, and why an FM gave one probability."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.data.encoding import encode
from keras_ctr.data.rows import LABEL, WEIGHT, Rows
from keras_ctr.fields.arrays import Arrays, length
from keras_ctr.models import FM
from keras_ctr.models.base import CTRModel, model_of

__all__ = ["breakdown", "importance", "pairs", "plot_pairs"]


def _sample(rows: Rows, most: int, seed: int) -> Arrays:
    if not len(rows):
        raise ValueError("There are no rows to explain.")
    return rows.sample(most, seed)


def importance(
    model: CTRModel, X: Any, y: Any = None, *, repeats: int = 3, max_rows: int = 50_000, random_state: int = 0
) -> pd.Series:
    """How much the log loss rises when a field is shuffled among the rows, most important first.

    Use rows that were not trained on. Fields that say the same, such as a user and the user's age, share the credit.
    """
    model, rng = model_of(model), np.random.default_rng(random_state)
    arrays = _sample(encode(model.encoder, X, y, task=model.task), max_rows, random_state)
    layout = model.parts.lookup.layout
    logits = functools.partial(model.predict_logits, calibrated=True)

    def loss(inputs: Arrays) -> float:
        return float(np.average(model.task.losses(logits(inputs), arrays[LABEL]), weights=arrays.get(WEIGHT)))

    orders = [rng.permutation(length(arrays)) for _ in range(repeats)]
    shuffled = {
        slot.name: np.mean([loss(layout.swap(arrays, field, order)) for order in orders])
        for field, slot in enumerate(layout.slots)
    }
    return (pd.Series(shuffled, name="importance") - loss(arrays)).sort_values(ascending=False)


def pairs(model: CTRModel, X: Any, *, max_rows: int = 2000, random_state: int = 0) -> pd.DataFrame:
    """How strongly each two fields interact, in logits, as a symmetric table.

    With `f(i)` for the logit when field i is taken from another row, it is half the root mean square of
    `f(i, j) - f(i) - f(j) + f()`. That is 0 for fields whose effects just add up.
    """
    model, rng = model_of(model), np.random.default_rng(random_state)
    arrays = _sample(encode(model.encoder, X), max_rows, random_state)
    layout = model.parts.lookup.layout
    logits = functools.partial(model.predict_logits, calibrated=True)
    donors = [rng.permutation(length(arrays)) for _ in layout.slots]
    plain, single = logits(arrays), [logits(layout.swap(arrays, i, order)) for i, order in enumerate(donors)]
    strengths = np.zeros((len(donors), len(donors)))
    for i, j in itertools.combinations(range(len(donors)), 2):
        both = logits(layout.swap(layout.swap(arrays, i, donors[i]), j, donors[j]))
        strengths[i, j] = strengths[j, i] = np.sqrt(np.mean((both - single[i] - single[j] + plain) ** 2)) / 2
    names = [slot.name for slot in layout.slots]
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
    names = [field.name for field in model.encoder.fields_]
    head = model.parts.head
    terms = list(zip(names, w[:, 0], strict=True))
    terms += [(f"{names[i]} × {names[j]}", v[i] @ v[j]) for i, j in itertools.combinations(range(len(names)), 2)]
    slope, shift, bias = (weight.numpy().item() for weight in (head.slope, head.shift, head.bias))
    index, values = zip(("bias", slope * bias + shift), *((name, slope * term) for name, term in terms), strict=True)
    return pd.Series(values, index, name="logit").sort_values(key=abs, ascending=False)
