"""Every private name of TensorFlow that keras_ctr uses. They serve only speed, so each gives way if it is gone."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf


def barrier(tensor: tf.Tensor) -> tf.Tensor:
    """The same tensor, across which XLA does not optimise."""
    try:
        from tensorflow.compiler.tf2xla.python.xla import optimization_barrier
    except ImportError:
        return tensor
    return optimization_barrier(tensor)[0]


def call_unchecked(function: tf.types.experimental.ConcreteFunction, arrays: Iterable[np.ndarray]) -> Any:
    """Calls `function` on arrays of its types. The checks would take longer than scoring a row."""
    try:
        call, tensor, captured = function._call_flat, tf.__internal__.EagerTensor, function.captured_inputs
    except AttributeError:
        return function(*map(tf.constant, arrays))
    return call([tensor(array, "") for array in arrays], captured)
