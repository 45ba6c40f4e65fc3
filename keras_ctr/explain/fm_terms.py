"""An FM's logit is a sum, so it can be taken apart exactly."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from keras import ops

from keras_ctr.fields.arrays import length
from keras_ctr.models import FM
from keras_ctr.models.base import model_of

_STEP = 1024.0  # over which the head's slope is measured; a large one loses little to rounding


def breakdown(fm: FM, row: Any) -> pd.Series:
    """The terms of an FM's logit for one row: "bias", each field, and each pair as "user × item", largest first.

    Their sum is the logit of what `predict` gives or, in regression, the prediction before any is raised to 0.

    Args:
        fm: An FM, or a fitted estimator of one.
        row: A one-row table, a Series or a dict.
    """
    model = model_of(fm)
    if not isinstance(model, FM):
        raise TypeError(f"Only an FM has an exact breakdown. Received: {type(model).__name__}")
    arrays = model.encoder.transform([dict(row)] if isinstance(row, pd.Series | dict) else row)
    if length(arrays) != 1:
        raise ValueError(f"Expected one row, but received {length(arrays):,}.")
    w, v = (ops.convert_to_numpy(tensor)[0].astype(float) for tensor in model.look_up(arrays))
    names = [field.name for field in model.encoder.table_fields]
    head = model.parts.head
    terms = list(zip(names, w[:, 0], strict=True))
    terms += [(f"{names[i]} × {names[j]}", v[i] @ v[j]) for i, j in itertools.combinations(range(len(names)), 2)]
    start, end = ops.convert_to_numpy(head.logit(np.array([[0], [_STEP]]), calibrated=False)).ravel().tolist()
    slope, shift = head.slope.numpy().item(), head.shift.numpy().item()
    factor = slope * (end - start) / _STEP
    index, values = zip(("bias", slope * start + shift), *((name, factor * term) for name, term in terms), strict=True)
    return pd.Series(values, index, name="logit").sort_values(key=abs, ascending=False)
