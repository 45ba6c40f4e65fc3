"""Scoring with one graph, for any number of examples and of threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_ctr._system.quiet import quietly
from keras_ctr.backend.tensorflow import private

_FEW_EXAMPLES = 128  # for which handing operations to other threads takes longer than running them


def traced(function: Callable[..., Any], specs: Sequence[tuple[tuple[int | None, ...], str]]) -> Callable[..., Any]:
    """`function` for contiguous arrays of these shapes and dtypes, which it does not check."""
    with tf.init_scope(), quietly():
        graph = tf.function(function, autograph=False).get_concrete_function(*(tf.TensorSpec(*spec) for spec in specs))

    def call(*arrays: np.ndarray) -> Any:
        executor = "SINGLE_THREADED_EXECUTOR" if len(arrays[0]) <= _FEW_EXAMPLES else None
        with tf.experimental.function_executor_type(executor):
            return private.call_unchecked(graph, arrays)

    return call
