"""What `fit` needs under `tf.distribute`: a share of the rows for each worker, and agreement among them."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_ctr.data.rows import Rows


def current() -> tf.distribute.Strategy:
    """The strategy whose scope this code runs in, or else that of a single process."""
    return tf.distribute.get_strategy()


def is_in_scope() -> bool:
    return tf.distribute.has_strategy()


def is_trainer(strategy: tf.distribute.Strategy) -> bool:
    """Whether this process takes part in training, which an "evaluator" in TF_CONFIG does not."""
    return getattr(strategy.cluster_resolver, "task_type", None) in (None, "chief", "worker")


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    if not is_trainer(strategy):
        return False
    return bool(strategy.extended.should_checkpoint) if workers(strategy) > 1 else True


def workers(strategy: tf.distribute.Strategy) -> int:
    if not isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
        return 1
    return strategy.num_replicas_in_sync // len(strategy.extended.worker_devices)


def gather(strategy: tf.distribute.Strategy, numbers: Sequence[float]) -> np.ndarray:
    """Every worker's `numbers`, `(workers, n)`, the chief's first. All workers must call it."""
    if workers(strategy) == 1:
        return np.array([numbers], float)
    values = strategy.experimental_distribute_values_from_function(lambda _: tf.constant([numbers], tf.float64))
    return strategy.gather(values, axis=0).numpy()[:: len(strategy.extended.worker_devices)]


def agree(strategy: tf.distribute.Strategy, text: str) -> bool:
    """Whether all workers have the same `text`."""
    number = int.from_bytes(hashlib.sha256(text.encode()).digest()[:6], "big")
    return bool((gather(strategy, [number]) == number).all())


def training_batches(
    strategy: tf.distribute.Strategy, rows: Rows, batch_size: int, seed: int | None
) -> tuple[Any, int]:
    """An endless stream for each replica, and the steps of an epoch, so that uneven shares cannot leave one waiting.

    Workers that were given the same rows each take a share. Workers that were given different rows keep theirs.
    """
    same = agree(strategy, rows.digest())
    total = len(rows) if same else int(gather(strategy, [len(rows)]).sum())
    if total < workers(strategy):
        raise ValueError(f"There are {total} rows for {workers(strategy)} workers.")

    def stream(context: tf.distribute.InputContext) -> tf.data.Dataset:
        count, index = context.num_input_pipelines, context.input_pipeline_id
        share = rows.select(lambda position: position % count == index) if same and count > 1 else rows
        return share.dataset(math.ceil(batch_size / context.num_replicas_in_sync), seed, endless=True).prefetch(16)

    return strategy.distribute_datasets_from_function(stream), math.ceil(total / batch_size)


def scoring_batches(strategy: tf.distribute.Strategy, rows: Rows, batch_size: int) -> tuple[Any, int]:
    """All rows for every replica, and the number of steps: each then has exact metrics, and none waits for another."""
    if not agree(strategy, rows.digest()):
        raise ValueError("The workers have different rows to validate or evaluate on. Give all of them the same.")
    copies = len(strategy.extended.worker_devices)
    batches = rows.dataset(batch_size).flat_map(lambda *batch: tf.data.Dataset.from_tensors(batch).repeat(copies))
    return strategy.distribute_datasets_from_function(lambda _: batches.repeat()), math.ceil(len(rows) / batch_size)


def step_function(strategy: tf.distribute.Strategy, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Runs `step` on all replicas. Keras's own function fails across workers, when it reduces the metrics again."""

    @tf.function(autograph=False)
    def run(data: Any) -> Any:
        return strategy.experimental_local_results(strategy.run(step, args=(data,)))[0]

    return lambda iterator: run(next(iter(iterator)))
