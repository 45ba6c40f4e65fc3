"""What the layers over `(B, F, K)` share."""

from typing import Any

import keras
import numpy as np
from keras import ops

Shape = tuple[Any, ...]  # whole numbers, and `None` where a length varies

register = keras.saving.register_keras_serializable("keras_ctr")


class FieldLayer(keras.layers.Layer):
    """A layer whose input is one vector for each field, `(B, F, K)`."""

    def __init__(self, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.input_spec = keras.InputSpec(ndim=3)


def pairs(fields: int) -> tuple[np.ndarray, np.ndarray]:
    """The fields `i` and `j` of all pairs `i < j`, ordered by `i`, then `j`."""
    return np.triu_indices(fields, k=1)


def no_pairs(v: keras.KerasTensor, *shape: int) -> keras.KerasTensor:
    """Zeros `(B, *shape)`, for a table of one field. Some CPU kernels abort on a product of empty tensors."""
    return ops.zeros((ops.shape(v)[0], *shape), v.dtype)


def pick(x: keras.KerasTensor, fields: np.ndarray) -> keras.KerasTensor:
    """`x[:, fields]` for `(B, F, K)`, as a product: on a CPU its gradient is far cheaper than a gather's."""
    return ops.einsum("bfk,pf->bpk", x, ops.cast(np.eye(x.shape[1])[fields], x.dtype))


def softmax(scores: keras.KerasTensor, axis: int) -> keras.KerasTensor:
    """Keras's, which would warn of an axis of length 1, as a table with one or two fields has."""
    return ops.ones_like(scores) if scores.shape[axis] == 1 else ops.softmax(scores, axis)
