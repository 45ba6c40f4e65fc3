"""A model's outputs for encoded examples, without the cost of setting up Keras's `predict` each time."""

from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np
from keras import KerasTensor

from keras_ctr.backend import tensors
from keras_ctr.engine.parts import Parts
from keras_ctr.fields.arrays import Arrays, length

SCORING_BATCH = 4096


class Scorer:
    """One graph gives the network's output and the predictions. It reads the model's variables, so is never stale."""

    def __init__(self, parts: Parts, eagerly: bool) -> None:
        self.parts, self.specs = parts, parts.lookup.layout.specs()
        self.no_outputs = np.empty((0, parts.network.output.shape[1]), np.float32)
        variables = [*parts.lookup.variables, *parts.network.variables, *parts.head.variables]
        self.score = self._score if eagerly else tensors.traced(self._score, list(self.specs.values()), variables)

    def _score(self, *arrays: Any) -> tuple[KerasTensor, Any]:
        inputs = dict(zip(self.specs, map(keras.ops.convert_to_tensor, arrays), strict=True))
        output = self.parts.logit(self.parts.lookup.look_up(inputs))
        return output, self.parts.head(output, training=False)

    def _batches(self, shards: Iterable[Arrays], size: int) -> Iterator[tuple[KerasTensor, Any]]:
        for shard in shards:
            for start in range(0, length(shard), size):
                batch = slice(start, start + size)
                yield self.score(*[np.ascontiguousarray(shard[key][batch], s.dtype) for key, s in self.specs.items()])

    def predictions(self, shards: Iterable[Arrays], size: int) -> np.ndarray | dict[str, np.ndarray]:
        """What `predict` gives."""
        batches = [predicted for _, predicted in self._batches(shards, size)] or [self.parts.head(self.no_outputs)]
        if isinstance(batches[0], dict):
            return {name: _joined(batch[name] for batch in batches) for name in batches[0]}
        return _joined(batches)

    def network_outputs(self, arrays: Arrays) -> np.ndarray:
        """`(examples, tasks)`. `arrays` may hold more than the inputs."""
        self.parts.lookup.layout.check_shapes({key: arrays[key] for key in self.specs})
        outputs = [output for output, _ in self._batches([arrays], SCORING_BATCH)]
        return _joined([self.no_outputs, *outputs])


def _joined(batches: Iterable[KerasTensor]) -> np.ndarray:
    return np.concatenate([keras.ops.convert_to_numpy(batch) for batch in batches], dtype=np.float32, casting="unsafe")
