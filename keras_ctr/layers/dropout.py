import functools
from collections.abc import Sequence

import keras
import numpy as np
from keras import KerasTensor, ops

from keras_ctr.backend import tensors
from keras_ctr.layers.shapes import register

_MASKS = 1000


@functools.lru_cache(32)
def _masks(rate: float, width: int, kept_first: int = 0) -> np.ndarray:
    """Each place is dropped by the same share of them. So many places in front of the `width` are never dropped."""
    ranks = np.random.default_rng(0).permuted(np.tile(np.arange(_MASKS), (width, 1)), axis=1).T
    is_kept = ranks >= int(rate * _MASKS)
    return np.pad(is_kept / is_kept.mean(axis=0), [[0, 0], [kept_first, 0]], constant_values=1)


@register
class Dropout(keras.layers.Dropout):
    """Each vector draws one of a thousand fixed masks. A random number for each entry would cost ten times as much."""

    def call(self, inputs: KerasTensor, training: bool = False) -> KerasTensor:
        if not (training and self.rate):
            return inputs
        return self._masked(inputs, _masks(self.rate, inputs.shape[-1]))

    def _masked(self, vectors: KerasTensor, masks: np.ndarray) -> KerasTensor:
        draws = tensors.uniform(ops.shape(vectors)[:-1], self.seed_generator)
        return vectors * tensors.take(tensors.constant(masks, self.compute_dtype), ops.cast(draws * _MASKS, "int32"))


@register
class VectorDropout(Dropout):
    """Dropout of `v` in `[w, v]`. It leaves the two side by side in memory, as the lookup has them."""

    def call(self, inputs: Sequence[KerasTensor], training: bool = False) -> list[KerasTensor]:
        w, v = inputs
        if not (training and self.rate):
            return [w, v]
        masks = _masks(self.rate, v.shape[-1], kept_first=1)
        return tensors.split(self._masked(tensors.side_by_side(w, v), masks), [1, v.shape[-1]], axis=2)
