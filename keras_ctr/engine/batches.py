"""Which rows go into the batches of `fit` and `evaluate`, in one process or in several."""

import math
import random

from keras_ctr._system.compat import Model
from keras_ctr.backend import batches, cluster
from keras_ctr.data.rows import Rows
from keras_ctr.engine.scorer import SCORING_BATCH

EPOCH_STEPS = 80
Batches = tuple[batches.Dataset, int | None]  # with the steps of an epoch, if they do not end by themselves


def default_batch_size(rows: float) -> int:
    """For about `EPOCH_STEPS` steps an epoch, from 32 to 4,096."""
    return min(max(math.ceil(rows / EPOCH_STEPS), 32), 4096)


def for_training(model: Model, rows: Rows, size: int | None, shuffle: bool, steps: int | None) -> Batches:
    strategy = model.distribute_strategy
    chiefs_rows = int(cluster.gather(strategy, [len(rows)])[0, 0])
    size = size or default_batch_size(chiefs_rows)
    seed = random.getrandbits(32) if shuffle else None  # `keras.utils.set_random_seed` governs it
    if model.distributed:
        if not cluster.agree(strategy, model.encoder.fingerprint()):
            raise ValueError("The workers have different vocabularies. Fit the encoder on the same rows in each.")
        streams, epoch = _for_each_worker(strategy, rows, size, seed)
        return streams, steps or epoch
    if not steps:
        return batches.prefetched(rows.dataset(size, seed)), None
    # The stream ends after about one pass, since tools such as MLflow read it all. Keras then starts it anew.
    epochs = math.ceil(len(rows) / size / steps)
    return batches.prefetched(rows.dataset(size, seed, endless=True), epochs * steps), steps


def _for_each_worker(strategy: cluster.Strategy, rows: Rows, size: int, seed: int | None) -> Batches:
    """Endless streams, so that uneven shares cannot leave a worker waiting.

    Workers that were given the same rows each take a share. Workers that were given different rows keep theirs.
    """
    same = cluster.agree(strategy, rows.digest())
    total = len(rows) if same else int(cluster.gather(strategy, [len(rows)]).sum())
    if total < cluster.workers(strategy):
        raise ValueError(f"There are {total} rows for {cluster.workers(strategy)} workers.")

    def stream(worker: int, workers: int, replicas: int) -> batches.Dataset:
        share = rows.select(lambda position: position % workers == worker) if same and workers > 1 else rows
        return batches.prefetched(share.dataset(math.ceil(size / replicas), seed, endless=True))

    return cluster.for_each_worker(strategy, stream), math.ceil(total / size)


def for_evaluation(model: Model, rows: Rows, size: int | None) -> Batches:
    """Every replica gets all rows. Each then has exact metrics, and none waits for another."""
    size = size or SCORING_BATCH
    if not len(rows):
        raise ValueError("There are no rows to evaluate on.")
    if not model.distributed:
        return rows.dataset(size), None
    if not cluster.agree(model.distribute_strategy, rows.digest()):
        raise ValueError("The workers have different rows to validate or evaluate on. Give all of them the same.")
    return cluster.for_every_replica(model.distribute_strategy, rows.dataset(size)), math.ceil(len(rows) / size)
