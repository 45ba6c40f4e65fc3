"""What a model loses when a column is shuffled among the rows."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from keras_ctr.fields.base import Field, require_count
from keras_ctr.models.base import CTRModel


def column_fields(model: CTRModel) -> list[Field]:
    return [field for field in model.encoder.fields_ if field.has_column]


def at_most(frame: pd.DataFrame, most: int, rng: np.random.Generator) -> pd.DataFrame:
    if not len(frame):
        raise ValueError("There are no rows to explain.")
    return frame if len(frame) <= most else frame.iloc[np.sort(rng.choice(len(frame), most, replace=False))]


def swapped(sample: pd.DataFrame, donors: Mapping[Field, np.ndarray]) -> pd.DataFrame:
    """Each row takes the raw values of some fields from its donors, so their statistics and crosses follow."""
    frame = sample.copy(deep=False)
    for field, order in donors.items():
        for name in (name for name in field.inputs if name in sample):
            frame[name] = sample[name].array.take(order)
    return frame


def importance(
    model: CTRModel, sample: pd.DataFrame, loss: Callable[[pd.DataFrame], float], repeats: int, rng: np.random.Generator
) -> pd.Series:
    """The mean rise in the `loss` of the sample when each field is shuffled, the largest first."""
    require_count("repeats", repeats)
    orders = [rng.permutation(len(sample)) for _ in range(repeats)]
    losses = {f.name: np.mean([loss(swapped(sample, {f: order})) for order in orders]) for f in column_fields(model)}
    return (pd.Series(losses, name="importance") - loss(sample)).sort_values(ascending=False)
