"""A model's logits for encoded rows, without the cost of setting up `predict` each time."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from keras_ctr.layers.field_embedding import embedding_of, unchecked_call
from keras_ctr.models.base import CTRModel
from keras_ctr.models.trainer import SCORING_BATCH
from keras_ctr.quiet import quietly
from keras_ctr.rows import Arrays, length


class Logits:
    """Called with encoded rows, gives their logits, `(rows,)`: as trained, or `calibrated` as in `predict`."""

    def __init__(self, model: CTRModel, calibrated: bool = False) -> None:
        self.model, self.specs, last = model, embedding_of(model).layout.specs(), model.layers[-1]

        def logits(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
            with last.giving_logits():
                raw = unchecked_call(model, inputs)[:, 0]
            return last.slope * raw + last.shift if calibrated else raw

        self.function = tf.function(logits, [self.specs], autograph=False)

    def __call__(self, arrays: Arrays) -> np.ndarray:
        self.model.settle()
        starts = range(0, length(arrays), SCORING_BATCH)
        with quietly():
            batches = [self.function({k: arrays[k][s : s + SCORING_BATCH] for k in self.specs}) for s in starts]
        return np.concatenate([np.empty(0), *batches])
