"""A model's logits by task, and results joined by task."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_ctr.models.base import CTRModel


def logits_of(model: CTRModel, frame: pd.DataFrame) -> np.ndarray:
    """Calibrated, `(rows, tasks)`."""
    logits = model.predict_logits(model.encoder.encode(frame), calibrated=True).astype(float)
    return logits[:, None] if logits.ndim == 1 else logits


def by_task(model: CTRModel, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The only task's table, or those of all, with the task as the first level of the columns."""
    names = list(getattr(model.task, "tasks", ()))
    return pd.concat(tables, axis=1, keys=names, names=["task", None]) if names else tables[0]
