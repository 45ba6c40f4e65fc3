"""What a model has learned: which fields matter, which pairs interact, and why an FM gave one probability."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from keras_ctr import feed
from keras_ctr.layers.field_embedding import embedding_of
from keras_ctr.layers.layout import Layout
from keras_ctr.models import FM
from keras_ctr.models.base import CTRModel, model_of
from keras_ctr.reporting.scores import row_losses
from keras_ctr.rows import LABEL, WEIGHT, Arrays, Rows, length
from keras_ctr.scoring import Logits

__all__ = ["breakdown", "importance", "pairs", "plot_pairs"]


def _swapped(arrays: Arrays, layout: Layout, field: int, donors: np.ndarray) -> Arrays:
    """Each row with its donor's value in one field."""
    key, fields = next((key, fields) for key, fields in layout.keys.items() if field in fields)
    if key in ("ids", "numbers"):
        return arrays | {key: np.where(fields == field, arrays[key][donors], arrays[key])}
    return arrays | {name: arrays[name][donors] for name in (key, layout.weights_key(key))}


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
    arrays = _sample(feed.labelled(model.encoder, X, y), max_rows, random_state)
    layout, logits = embedding_of(model).layout, Logits(model, calibrated=True)

    def loss(inputs: Arrays) -> float:
        return float(np.average(row_losses(arrays[LABEL], expit(logits(inputs))), weights=arrays.get(WEIGHT)))

    orders = [rng.permutation(length(arrays)) for _ in range(repeats)]
    shuffled = {
        slot.name: np.mean([loss(_swapped(arrays, layout, field, order)) for order in orders])
        for field, slot in enumerate(layout.slots)
    }
    return (pd.Series(shuffled, name="importance") - loss(arrays)).sort_values(ascending=False)


def pairs(model: CTRModel, X: Any, *, max_rows: int = 2000, random_state: int = 0) -> pd.DataFrame:
    """How strongly each two fields interact, in logits, as a symmetric table.

    With `f(i)` for the logit when field i is taken from another row, it is half the root mean square of
    `f(i, j) - f(i) - f(j) + f()`. That is 0 for fields whose effects just add up.
    """
    model, rng = model_of(model), np.random.default_rng(random_state)
    arrays = _sample(feed.unlabelled(model.encoder, X), max_rows, random_state)
    layout, logits = embedding_of(model).layout, Logits(model, calibrated=True)
    donors = [rng.permutation(length(arrays)) for _ in layout.slots]
    plain, single = logits(arrays), [logits(_swapped(arrays, layout, i, order)) for i, order in enumerate(donors)]
    strengths = np.zeros((len(donors), len(donors)))
    for i, j in itertools.combinations(range(len(donors)), 2):
        both = logits(_swapped(_swapped(arrays, layout, i, donors[i]), layout, j, donors[j]))
        strengths[i, j] = strengths[j, i] = np.sqrt(np.mean((both - single[i] - single[j] + plain) ** 2)) / 2
    names = [slot.name for slot in layout.slots]
    return pd.DataFrame(strengths, names, names)


def plot_pairs(strengths: pd.DataFrame) -> Any:
    """What `pairs` returned, as a heat map in a matplotlib figure. It needs the extra `plot`."""
    from keras_ctr import plots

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
    model.settle()
    w, v = (tensor.numpy()[0].astype(float) for tensor in embedding_of(model)(arrays))
    names, last = [field.name for field in model.encoder.fields_], model.layers[-1]
    terms = list(zip(names, w[:, 0], strict=True))
    terms += [(f"{names[i]} × {names[j]}", v[i] @ v[j]) for i, j in itertools.combinations(range(len(names)), 2)]
    slope, shift, bias = (weight.numpy().item() for weight in (last.slope, last.shift, last.bias))
    index, values = zip(("bias", slope * bias + shift), *((name, slope * term) for name, term in terms), strict=True)
    return pd.Series(values, index, name="logit").sort_values(key=abs, ascending=False)
