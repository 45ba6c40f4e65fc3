"""A model's logits for encoded rows, without the cost of setting up `predict` each time."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from keras_ctr._system.quiet import quietly
from keras_ctr.engine.parts import Parts
from keras_ctr.fields.arrays import Arrays, length, take
from keras_ctr.fields.forms import Inputs

SCORING_BATCH = 4096


class Logits:
    """Called with encoded rows, gives their logits, `(rows,)`: as trained, or `calibrated` as in `predict`."""

    def __init__(self, parts: Parts) -> None:
        self.specs = parts.lookup.layout.specs()

        def logits(inputs: Inputs) -> dict[bool, tf.Tensor]:
            output = parts.logit(parts.lookup.look_up(inputs))
            return {calibrated: parts.head.logit(output, calibrated)[:, 0] for calibrated in (False, True)}

        self.function = tf.function(logits, [self.specs], autograph=False)

    def __call__(self, arrays: Arrays, calibrated: bool) -> np.ndarray:
        inputs = {key: arrays[key] for key in self.specs}
        batches = [take(inputs, slice(at, at + SCORING_BATCH)) for at in range(0, length(inputs), SCORING_BATCH)]
        with quietly():
            return np.concatenate([np.empty(0), *(self.function(batch)[calibrated] for batch in batches)])
