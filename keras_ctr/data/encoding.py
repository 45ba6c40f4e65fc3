"""From whatever `fit`, `evaluate` and `predict` are given, to encoded rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_ctr import labels
from keras_ctr.encoder import FieldEncoder
from keras_ctr.io.files import Files
from keras_ctr.layers.layout import Layout
from keras_ctr.rows import LABEL, WEIGHT, Arrays, Rows, length, weights_of


def is_batched(x: Any) -> bool:
    """Whether `x` yields encoded batches of its own, which go to Keras as they are."""
    return isinstance(x, tf.data.Dataset | tf.distribute.DistributedDataset | keras.utils.PyDataset | Iterator)


def encode(encoder: FieldEncoder, x: Any) -> Arrays:
    """Encodes a raw table in memory. What `transform` returned is only checked."""
    if isinstance(x, Mapping) and all(str(key).split("_")[0] in ("ids", "numbers", "bag") for key in x):
        if all(len(getattr(array, "shape", ())) == 2 for array in x.values()):
            layout = Layout.of(encoder)
            layout.check(x)
            return {key: np.asarray(x[key], spec.dtype.name) for key, spec in layout.specs().items()}
    return encoder.transform(x)


def unlabelled(encoder: FieldEncoder, x: Any) -> Rows:
    if isinstance(x, Rows):
        return x
    return x.encoded(encoder, labelled=False) if isinstance(x, Files) else Rows([encode(encoder, x)])


def labelled(encoder: FieldEncoder, x: Any, y: Any = None, sample_weight: Any = None) -> Rows:
    if isinstance(x, Rows | Files):
        refuse_labels_beside_files(y, sample_weight)
        return x if isinstance(x, Rows) else x.encoded(encoder, labelled=True)
    if y is None:
        raise ValueError("The labels `y` are missing.")
    arrays = encode(encoder, x)
    arrays[LABEL] = labels.as_clicks(y, length(arrays))
    if (weights := labels.as_weights(sample_weight, length(arrays))) is not None:
        arrays[WEIGHT] = weights
    return Rows([arrays])


def refuse_labels_beside_files(y: Any, sample_weight: Any) -> None:
    if y is not None or sample_weight is not None:
        raise ValueError("Files bring their own labels and weights: name them in kc.read(label=, weight=).")


def with_class_weight(rows: Rows, class_weight: Mapping[Any, float] | None) -> Rows:
    if not class_weight:
        return rows
    other, click = class_weight.get(0, class_weight.get(-1, 1.0)), class_weight.get(1, 1.0)
    return rows.map(lambda a: a | {WEIGHT: (weights_of(a) * np.where(a[LABEL] > 0, click, other)).astype(np.float32)})


def checked_labels(batches: Any) -> Any:
    """Holds a user's dataset to the same labels as a table."""
    if not isinstance(batches, tf.data.Dataset) or not isinstance(batches.element_spec, tuple):
        return batches

    def check(x: Any, y: tf.Tensor, *weight: tf.Tensor) -> tuple[Any, ...]:
        y = tf.cast(y, tf.float32)
        binary = tf.reduce_all(tf.equal(y, 0) | tf.equal(tf.abs(y), 1))
        message = "Labels must be binary (0/1, -1/1 or False/True), but found"
        with tf.control_dependencies([tf.raw_ops.Assert(condition=binary, data=[message, y], summarize=10)]):
            return (x, tf.maximum(y, 0), *weight)

    return batches.map(tf.autograph.experimental.do_not_convert(check))


def default_batch_size(rows: int) -> int:
    """About eighty steps an epoch, as a power of two from 32 to 4,096."""
    return int(2 ** np.clip(np.round(np.log2(max(rows, 1) / 80)), 5, 12))
