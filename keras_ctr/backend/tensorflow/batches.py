"""Batches for Keras's loops."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_ctr.backend.tensorflow import cluster
from keras_ctr.backend.tensorflow.scorer import SCORING_BATCH
from keras_ctr.data.rows import LABEL, Rows
from keras_ctr.tasks import Task

EPOCH_STEPS = 80
_PREFETCHED = 16
_FIRST_BATCHES = 100


def is_batched(x: Any) -> bool:
    """Whether `x` yields encoded batches of its own, which go to Keras as they are."""
    return isinstance(x, tf.data.Dataset | tf.distribute.DistributedDataset | keras.utils.PyDataset | Iterator)


def with_checked_labels(batches: Any, task: Task) -> Any:
    """Holds a user's dataset to the same labels as a table."""
    if not isinstance(batches, tf.data.Dataset) or not isinstance(batches.element_spec, tuple):
        return batches

    def check(x: Any, y: tf.Tensor, *weight: tf.Tensor) -> tuple[Any, ...]:
        return (x, task.checked_targets(y), *weight)

    return batches.map(tf.autograph.experimental.do_not_convert(check))


def first_labels(batches: Any, task: Task) -> tuple[Any, Rows]:
    """The user's batches, none of them used up, and the labels of the first ones."""
    if isinstance(batches, keras.utils.PyDataset):
        first = [batches[index] for index in range(min(batches.num_batches or _FIRST_BATCHES, _FIRST_BATCHES))]
    else:
        first = list(itertools.islice(batches, _FIRST_BATCHES))
    if isinstance(batches, Iterator):
        batches = (batch for batch in itertools.chain(first, batches))
    labels = (tf.distribute.get_strategy().experimental_local_results(batch[1])[0] for batch in first)
    return batches, Rows({LABEL: task.checked_targets(y).numpy().reshape(-1, *task.shape)} for y in labels)


def count(batches: Any) -> float:
    """How many batches there are; infinite if that is not known."""
    known = int(batches.cardinality()) if isinstance(batches, tf.data.Dataset) else -1
    return known if known >= 0 else math.inf


def default_batch_size(rows: int) -> int:
    """For about `EPOCH_STEPS` steps an epoch, as a power of two from 32 to 4,096."""
    return int(2 ** np.clip(np.round(np.log2(max(rows, 1) / EPOCH_STEPS)), 5, 12))


def for_training(model: Any, rows: Rows, size: int | None, shuffle: bool, steps: int | None) -> tuple[Any, int | None]:
    """The batches, and the steps of an epoch."""
    strategy = model.distribute_strategy
    chiefs_rows = int(cluster.gather(strategy, [len(rows)])[0, 0])
    size = size or default_batch_size(chiefs_rows)
    seed = random.getrandbits(32) if shuffle else None  # `keras.utils.set_random_seed` governs it
    if model.distributed:
        if not cluster.agree(strategy, model.encoder.fingerprint()):
            raise ValueError("The workers have different vocabularies. Fit the encoder on the same rows in each.")
        batches, epoch = cluster.training_batches(strategy, rows, size, seed)
        return batches, steps or epoch
    if not steps:
        return rows.dataset(size, seed).prefetch(_PREFETCHED), None
    # The stream ends after about one pass, since tools such as MLflow read it all. Keras then starts it anew.
    epochs = math.ceil(len(rows) / size / steps)
    return rows.dataset(size, seed, endless=True).take(epochs * steps).prefetch(_PREFETCHED), steps


def for_evaluation(model: Any, rows: Rows, size: int | None) -> tuple[Any, int | None]:
    """The batches, and their number if they do not end by themselves."""
    if not len(rows):
        raise ValueError("There are no rows to evaluate on.")
    if model.distributed:
        return cluster.scoring_batches(model.distribute_strategy, rows, size or SCORING_BATCH)
    return rows.dataset(size or SCORING_BATCH), None
