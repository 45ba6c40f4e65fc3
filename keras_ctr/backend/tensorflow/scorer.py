"""A model's outputs for encoded rows, without the cost of setting up Keras's `predict` each time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_ctr._system import compat
from keras_ctr._system.quiet import quietly
from keras_ctr.engine.parts import Parts
from keras_ctr.fields.arrays import Arrays, length, take
from keras_ctr.fields.forms import Inputs

SCORING_BATCH = 4096
_FEW_ROWS = 128  # for which handing operations to other threads takes longer than running them


class Predictions:
    """Called with shards of encoded rows, gives what `predict` does.

    One graph serves any number of rows and of threads. It reads the model's own variables, so it never goes stale.
    """

    def __init__(self, parts: Parts) -> None:
        specs = parts.lookup.layout.specs()
        self.dtypes = {key: spec.dtype.as_numpy_dtype for key, spec in specs.items()}

        def predict(*inputs: tf.Tensor) -> Any:
            return parts.predict(dict(zip(specs, inputs, strict=True)))

        with tf.init_scope(), quietly():
            self.function = tf.function(predict, autograph=False).get_concrete_function(*specs.values())
        self.none = tf.nest.map_structure(lambda _: np.empty((0, 1), np.float32), self.function.structured_outputs)

    def __call__(self, shards: Iterable[Arrays], size: int) -> Any:
        batches = (take(shard, slice(at, at + size)) for shard in shards for at in range(0, length(shard), size))
        outputs = [self.none, *map(self._predict, batches)]
        if isinstance(self.none, dict):
            return {name: np.concatenate([output[name] for output in outputs]) for name in self.none}
        return np.concatenate(outputs)

    def _predict(self, batch: Arrays) -> Any:
        arrays = [np.ascontiguousarray(batch[key], dtype) for key, dtype in self.dtypes.items()]
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR" if length(batch) <= _FEW_ROWS else None):
            return compat.call_unchecked(self.function, arrays)


class Logits:
    """Called with encoded rows, gives their logits, `(rows, tasks)`: as trained, or `calibrated` as in `predict`."""

    def __init__(self, parts: Parts) -> None:
        self.specs = parts.lookup.layout.specs()
        self.no_rows = np.empty((0, parts.network.output.shape[1]))

        def logits(inputs: Inputs) -> dict[bool, tf.Tensor]:
            output = parts.logit(parts.lookup.look_up(inputs))
            return {calibrated: parts.head.logit(output, calibrated) for calibrated in (False, True)}

        self.function = tf.function(logits, [self.specs], autograph=False)

    def __call__(self, arrays: Arrays, calibrated: bool) -> np.ndarray:
        inputs = {key: arrays[key] for key in self.specs}
        batches = [take(inputs, slice(at, at + SCORING_BATCH)) for at in range(0, length(inputs), SCORING_BATCH)]
        with quietly():
            return np.concatenate([self.no_rows, *(self.function(batch)[calibrated] for batch in batches)])
