"""Keras's `compile`, `fit`, `evaluate` and `predict`, for raw tables and the row-sparse optimizer."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_ctr import distribute, feed, memory, metrics, steps
from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers.field_embedding import embedding_of
from keras_ctr.optimizers import RowAdam
from keras_ctr.quiet import quietly
from keras_ctr.rows import Rows

SCORING_BATCH = 4096


class Trainer(keras.Model):
    """The half of `CTRModel` that trains and scores."""

    encoder: FieldEncoder
    use_xla = True  # for the forward and backward pass under `RowAdam`
    default_learning_rate = 2e-3
    train_function: Any
    _brief = False  # whether training is over so soon that XLA would not pay for its compilation

    def _start_at(self, click_rate: float) -> None:
        """Called by `fit` with the click rate of its rows."""

    def compile(self, optimizer: Any = None, loss: Any = "binary_crossentropy", *args: Any, **kwargs: Any) -> None:
        """As in Keras. Left out, the optimizer is `RowAdam`, the loss is log loss, and the metric is AUC."""
        self.settle()
        if not args and "metrics" not in kwargs:
            kwargs.setdefault("weighted_metrics", [metrics.AUC()])
        super().compile(optimizer or RowAdam(self.default_learning_rate), loss, *args, **kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.build_optimizer()

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """As in Keras, but `x` may be a raw table or what `kc.read` returns, and the batch size follows the data."""
        if feed.is_batched(x):
            x = feed.checked_labels(x)
            kwargs |= {"y": y, "sample_weight": sample_weight, "validation_split": validation_split}
        else:
            rows = feed.labelled(self.encoder, x, y, sample_weight)
            if validation_split and validation_data is None:
                rows, validation_data = rows.split(validation_split)
            rows, class_weight = feed.with_class_weight(rows, class_weight), None
            self._start_at(rows.click_rate)
            x, kwargs["steps_per_epoch"] = self._training_batches(
                rows, batch_size, shuffle, kwargs.get("steps_per_epoch")
            )
        self._plan(epochs * (kwargs.get("steps_per_epoch") or math.inf))
        if validation_data is not None:
            parts = validation_data if isinstance(validation_data, tuple | list) else [validation_data]
            validation_data, count = self._scoring_batches(kwargs.pop("validation_batch_size", None), *parts)
            kwargs["validation_steps"] = kwargs.get("validation_steps") or count
        try:
            with quietly():
                return super().fit(
                    x,
                    epochs=epochs,
                    verbose=verbose,
                    callbacks=callbacks,
                    validation_data=validation_data,
                    shuffle=False,
                    class_weight=class_weight,
                    **kwargs,
                )
        finally:
            self.settle()

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        **kwargs: Any,
    ) -> Any:
        """As in Keras, but `x` may be a raw table or what `kc.read` returns."""
        self.settle()
        if "_use_cached_eval_dataset" not in kwargs:  # within `fit`, that was done
            x, count = self._scoring_batches(batch_size, x, y, sample_weight)
            kwargs["steps"] = kwargs.get("steps") or count
        with quietly():
            return super().evaluate(x, verbose=verbose, **kwargs)

    def predict(self, x: Any, batch_size: int | None = None, verbose: Any = "auto", **kwargs: Any) -> np.ndarray:
        """Click probabilities, `(rows, 1)`. `x` may be a raw table or what `kc.read` returns."""
        self.settle()
        if not feed.is_batched(x):
            rows = feed.unlabelled(self.encoder, x)
            if not len(rows):
                return np.empty((0, 1), np.float32)
            x = rows.dataset(batch_size or SCORING_BATCH)
        with quietly():
            if self._distribute_strategy and isinstance(x, tf.data.Dataset):  # each worker on its own
                step = tf.function(self.predict_step, reduce_retracing=True, autograph=False)
                return np.concatenate([step(batch) for batch in x.take(kwargs.get("steps") or -1)])
            return super().predict(x, verbose=verbose, **kwargs)

    def _plan(self, count: float) -> None:
        """Decides on XLA for `count` more steps. A model that has it keeps it."""
        done = self.optimizer.iterations.numpy() if isinstance(getattr(self, "optimizer", None), RowAdam) else 0
        brief = steps.is_brief(done + count, embedding_of(self).table)
        if self.train_function is None or (self._brief and not brief):
            self._brief, self.train_function = brief, None

    def _training_batches(
        self, rows: Rows, size: int | None, shuffle: bool, count: int | None
    ) -> tuple[Any, int | None]:
        """The batches, and the steps of an epoch."""
        size = size or feed.default_batch_size(int(distribute.gather(self.distribute_strategy, [len(rows)])[0, 0]))
        seed = random.getrandbits(32) if shuffle else None  # `keras.utils.set_random_seed` governs it
        if self._distribute_strategy:
            if not distribute.agree(self.distribute_strategy, self.encoder.fingerprint()):
                raise ValueError("The workers have different vocabularies. Fit the encoder on the same rows in each.")
            batches, epoch = distribute.training_batches(self.distribute_strategy, rows, size, seed)
            return batches, count or epoch
        if count:
            return rows.dataset(size, seed, endless=True).prefetch(16), count
        batches = rows.dataset(size, seed)
        if self.steps_per_execution == 1:
            # One endless stream is shuffled ahead, and spares each epoch the making of a new iterator.
            return batches.repeat().prefetch(16), len(batches)
        return batches.prefetch(16), None

    def _scoring_batches(self, size: int | None, x: Any, y: Any = None, weights: Any = None) -> tuple[Any, int | None]:
        if feed.is_batched(x):
            return feed.checked_labels(x), None
        rows = feed.labelled(self.encoder, x, y, weights)
        if not len(rows):
            raise ValueError("There are no rows to evaluate on.")
        if self._distribute_strategy:
            return distribute.scoring_batches(self.distribute_strategy, rows, size or SCORING_BATCH)
        return rows.dataset(size or SCORING_BATCH), None

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        """Under a strategy Keras builds the metrics from a real batch, which fails across workers."""
        if self._distribute_strategy:
            inputs = {
                key: tf.zeros([1, s.shape[1] or 1], s.dtype) for key, s in embedding_of(self).layout.specs().items()
            }
            with self.distribute_strategy.scope():
                self._symbolic_build(data_batch=(inputs, tf.zeros([1])))

    def make_train_function(self, force: bool = False) -> None:
        if self.train_function is None or force:
            embedding, self._sparse_step = embedding_of(self), None
            if isinstance(self.optimizer, RowAdam) and embedding.table.trainable:
                self.build_optimizer()
                self._sparse_step = steps.SparseStep(self, embedding, self.use_xla and not self._brief)
            super().make_train_function(force)
            self.train_function = memory.managed(self.train_function)

    def _make_function(self, step_function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        if distribute.workers(self.distribute_strategy) > 1:
            return distribute.step_function(self.distribute_strategy, step_function)
        function = super()._make_function(step_function)
        plain = self.steps_per_execution == 1 and not (self.run_eagerly or self._distribute_strategy)
        return steps.fetching(step_function, function) if plain else function

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        return (getattr(self, "_sparse_step", None) or super().train_step)(data)

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> tf.Tensor:
        loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        if not training or isinstance(getattr(self.optimizer, "inner_optimizer", self.optimizer), RowAdam):
            return loss
        # Other optimizers get the table's L2 as a gradient. The reported loss stays the plain one.
        table = embedding_of(self).table
        penalty = table.row_l2.penalty(table) / tf.distribute.get_strategy().num_replicas_in_sync
        return loss + (penalty - tf.stop_gradient(penalty))

    def settle(self) -> None:
        """Applies the decay that `RowAdam` has put off. Call it only if a callback reads the table directly."""
        optimizer = getattr(self, "optimizer", None)
        if isinstance(optimizer := getattr(optimizer, "inner_optimizer", optimizer), RowAdam):
            optimizer.settle()

    def get_weights(self) -> list[np.ndarray]:
        self.settle()
        return super().get_weights()

    def set_weights(self, weights: Sequence[np.ndarray]) -> None:
        self.settle()
        super().set_weights(weights)

    def save_own_variables(self, store: Any) -> None:
        """Keras calls this first, whichever way the model is saved."""
        self.settle()
        self.build_optimizer()

    def load_own_variables(self, store: Any) -> None:
        self.settle()
        self.build_optimizer()

    def build_optimizer(self) -> None:
        if getattr(self, "optimizer", None) is not None and not self.optimizer.built:
            with self.distribute_strategy.scope():
                self.optimizer.build(self.trainable_weights)
