"""What `fit` needs under `tf.distribute`: a share of the rows for each worker, and agreement among them."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf

Strategy: TypeAlias = tf.distribute.Strategy


def start(clustered: bool) -> Strategy:
    """For a command: joins the cluster of TF_CONFIG, then makes TensorFlow say now what it says on first use."""
    try:
        strategy = tf.distribute.MultiWorkerMirroredStrategy() if clustered else current()
    except ValueError as error:
        raise ValueError(f"TF_CONFIG does not describe a cluster: {error}") from None
    if not is_trainer(strategy):
        role = strategy.cluster_resolver.task_type
        raise ValueError(f"TF_CONFIG makes this task an {role!r}, but `train` runs only on the chief and the workers.")
    tf.get_logger().setLevel("ERROR")
    tf.function(lambda: tf.zeros(()) + 1, jit_compile=True, autograph=False)()
    return strategy


def current() -> Strategy:
    """The strategy whose scope this code runs in, or else that of a single process."""
    return tf.distribute.get_strategy()


def is_in_scope() -> bool:
    return tf.distribute.has_strategy()


def is_trainer(strategy: Strategy) -> bool:
    """Whether this process takes part in training, which an "evaluator" in TF_CONFIG does not."""
    return getattr(strategy.cluster_resolver, "task_type", None) in (None, "chief", "worker")


def is_chief(strategy: Strategy) -> bool:
    if not is_trainer(strategy):
        return False
    return bool(strategy.extended.should_checkpoint) if workers(strategy) > 1 else True


def workers(strategy: Strategy) -> int:
    if not isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
        return 1
    return strategy.num_replicas_in_sync // len(strategy.extended.worker_devices)


def gather(strategy: Strategy, numbers: Sequence[float]) -> np.ndarray:
    """Every worker's `numbers`, `(workers, n)`, the chief's first. All workers must call it."""
    if workers(strategy) == 1:
        return np.array([numbers], float)
    values = strategy.experimental_distribute_values_from_function(lambda _: tf.constant([numbers], tf.float64))
    return strategy.gather(values, axis=0).numpy()[:: len(strategy.extended.worker_devices)]


def agree(strategy: Strategy, text: str) -> bool:
    """Whether all workers have the same `text`."""
    number = int.from_bytes(hashlib.sha256(text.encode()).digest()[:6], "big")
    return bool((gather(strategy, [number]) == number).all())


def for_each_worker(strategy: Strategy, stream: Callable[[int, int, int], tf.data.Dataset]) -> Any:
    """`stream` is given the worker's number, the count of workers and the count of replicas."""
    return strategy.distribute_datasets_from_function(
        lambda context: stream(context.input_pipeline_id, context.num_input_pipelines, context.num_replicas_in_sync)
    )


def for_every_replica(strategy: Strategy, batches: tf.data.Dataset) -> Any:
    """All `batches` for each replica, without end."""
    copies = len(strategy.extended.worker_devices)
    copied = batches.flat_map(lambda *batch: tf.data.Dataset.from_tensors(batch).repeat(copies))
    return strategy.distribute_datasets_from_function(lambda _: copied.repeat())


def predict_alone(model: keras.Model, batches: tf.data.Dataset, steps: int | None) -> Any:
    """Keras's `predict`, for which no other worker is needed."""
    predict = tf.function(model.predict_step, reduce_retracing=True, autograph=False)
    outputs = [predict(batch) for batch in batches.take(steps or -1)]
    return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *outputs)


def step_function(strategy: Strategy, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Runs `step` on all replicas. Keras's own function fails across workers, when it reduces the metrics again."""

    @tf.function(autograph=False)
    def run(data: Any) -> Any:
        return strategy.experimental_local_results(strategy.run(step, args=(data,)))[0]

    return lambda iterator: run(next(iter(iterator)))
