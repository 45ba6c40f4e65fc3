"""The base class of the zoo."""

from __future__ import annotations

import inspect
import os
import random
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import scipy.special
import tensorflow as tf

from keras_ctr import atomic, distribute, feed, labels, metrics, onnx_export, serving, steps
from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers.click_probability import ClickProbability
from keras_ctr.layers.dropout import Dropout
from keras_ctr.layers.field_embedding import FieldEmbedding, embedding_of
from keras_ctr.layers.layout import Layout
from keras_ctr.optimizers import RowAdam
from keras_ctr.regularization import L2
from keras_ctr.rows import Rows

SCORING_BATCH = 4096


class CTRModel(keras.Model):
    """A compiled functional model that carries its encoder, so that it takes raw tables and exports itself.

    An architecture subclasses it, and passes the function that turns `(w, v)` into a logit. The arguments of the
    subclass are recorded, so it saves and loads with no more code.

    Args:
        encoder: A fitted `FieldEncoder`. The model keeps a copy, as `model.encoder`.
        logit: From `FieldEmbedding`'s symbolic outputs to `(B, 1)`. The model adds the bias and the sigmoid.
        embedding_dim: K, the length of each value's vector.
        field_bias: Whether each value has a weight `w`.
        field_aware: Whether each value has one vector for each field, side by side.
        return_histories: As in `FieldEmbedding`.
        learning_rate: Of the optimizer that the model comes compiled with.
        l2: Adds `l2 · |v|²` to the mean loss, for every row of the table.
        frequency_l2: Adds `frequency_l2 · f · |v|²` for a row that a share `f` of the examples use.
        linear_l2: Adds `linear_l2 · w²` for every row. By default, all three follow the data.
        embedding_dropout: The dropout rate of the vectors.
        unknown_rate: As in `FieldEmbedding`.
        stddev: As in `FieldEmbedding`.
    """

    use_xla = True  # for the forward and backward pass under `RowAdam`
    default_learning_rate = 2e-3

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        keras.saving.register_keras_serializable(cls.__module__.split(".")[0])(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        model = super().__new__(cls)
        # Defaults are recorded too: a saved model must not change when a later release tunes them.
        call = inspect.signature(cls.__init__).bind_partial(model, *args, **kwargs)
        call.apply_defaults()
        arguments = dict(list(call.arguments.items())[2:]) | kwargs
        for name in ("kwargs", "encoder"):
            arguments.pop(name, None)
        object.__setattr__(model, "_arguments", arguments)
        return model

    def __init__(
        self,
        encoder: FieldEncoder,
        logit: Callable[..., keras.KerasTensor],
        embedding_dim: int,
        *,
        field_bias: bool = True,
        field_aware: bool = False,
        return_histories: bool = False,
        learning_rate: float | None = None,
        l2: float | None = None,
        frequency_l2: float | None = None,
        linear_l2: float | None = None,
        embedding_dropout: float = 0.0,
        unknown_rate: float | Sequence[float] = 0.01,
        stddev: float = 0.01,
        name: str | None = None,
        trainable: bool = True,
    ) -> None:
        if not isinstance(encoder, FieldEncoder):
            raise TypeError(f"`encoder` must be a fitted kc.FieldEncoder. Received: {type(encoder).__name__}")
        encoder = encoder.copy()
        inputs = Layout.of(encoder).inputs()
        vectors = len(encoder.fields_) if field_aware else 1
        # Outside training such a field is always unknown, so that row needs more examples than other fields'.
        withheld = np.array([field not in encoder.served_fields for field in encoder.fields_])
        if withheld.any():
            unknown_rate = np.maximum(unknown_rate, 0.1 * withheld).tolist()
        embedding = FieldEmbedding(encoder, vectors * embedding_dim, field_bias, unknown_rate, stddev, return_histories)
        w, v, *histories = embedding(inputs)
        if embedding_dropout:
            v = Dropout(embedding_dropout)(v)
        probability = ClickProbability()(logit(w, v, *histories))
        super().__init__(inputs, probability, name=name or type(self).__name__.lower())
        if not trainable:
            self.trainable = False

        self.encoder, self.embedding_dim = encoder, embedding_dim
        given = {"linear": linear_l2, "vector": l2, "frequency": frequency_l2}
        self.regularize(L2.default(encoder)._replace(**{key: v for key, v in given.items() if v is not None}))
        self._follows_click_rate = frequency_l2 is None
        self._arguments.update(unknown_rate=embedding.unknown_rate.tolist(), embedding_dropout=embedding_dropout)
        self.default_learning_rate = learning_rate or self.default_learning_rate
        self.compile()

    def regularize(self, penalty: L2) -> None:
        """Sets the table's L2, for all but its frozen vectors."""
        embedding, strengths = embedding_of(self), penalty.strengths(self.encoder)
        for field in np.flatnonzero(embedding.frozen.numpy()):
            strengths[embedding.layout.span(field), 1] = 0
        self.settle()
        embedding.l2.assign(strengths)
        self._follows_click_rate = False
        self._arguments.update(zip(("linear_l2", "l2", "frequency_l2"), map(float, penalty), strict=True))

    @property
    def penalty(self) -> L2:
        return L2(*(self._arguments[name] for name in ("linear_l2", "l2", "frequency_l2")))

    def rebuilt(self, encoder: FieldEncoder) -> CTRModel:
        """An untrained model of the same architecture, for `encoder`."""
        return self._from_architecture(encoder, self._architecture())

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
        if validation_data is not None:
            parts = validation_data if isinstance(validation_data, tuple | list) else [validation_data]
            validation_data, count = self._scoring_batches(kwargs.pop("validation_batch_size", None), *parts)
            kwargs["validation_steps"] = kwargs.get("validation_steps") or count
        try:
            with steps.quiet_tracing():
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
        with steps.quiet_tracing():
            return super().evaluate(x, verbose=verbose, **kwargs)

    def predict(self, x: Any, batch_size: int | None = None, verbose: Any = "auto", **kwargs: Any) -> np.ndarray:
        """Click probabilities, `(rows, 1)`. `x` may be a raw table or what `kc.read` returns."""
        self.settle()
        if not feed.is_batched(x):
            rows = feed.unlabelled(self.encoder, x)
            if not len(rows):
                return np.empty((0, 1), np.float32)
            x = rows.dataset(batch_size or SCORING_BATCH)
        with steps.quiet_tracing():
            if self._distribute_strategy and isinstance(x, tf.data.Dataset):  # each worker on its own
                step = tf.function(self.predict_step, reduce_retracing=True, autograph=False)
                return np.concatenate([step(batch) for batch in x.take(kwargs.get("steps") or -1)])
            return super().predict(x, verbose=verbose, **kwargs)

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

    def _start_at(self, click_rate: float) -> None:
        """Suits a new model's L2 to the click rate, and starts its bias there, which steps would be slow to find."""
        embedding = embedding_of(self)
        if embedding.trained.numpy():
            return
        click_rate = distribute.gather(self.distribute_strategy, [click_rate]).mean()
        labels.require_both_classes(click_rate)
        if self._follows_click_rate:
            self.regularize(self.penalty._replace(frequency=L2.default(self.encoder, click_rate).frequency))
        if not embedding.pretrained.numpy():
            self.layers[-1].bias.assign([scipy.special.logit(click_rate)])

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
                self._sparse_step = steps.SparseStep(self, embedding)
            super().make_train_function(force)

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

    def save(self, filepath: Any, overwrite: bool = True, **kwargs: Any) -> None:
        """As in Keras, but an earlier local file stays intact unless the new one is written whole."""
        if not overwrite or "://" in str(filepath) or not isinstance(filepath, str | os.PathLike):
            return super().save(filepath, overwrite, **kwargs)
        with atomic.replacing(filepath) as draft:
            return super().save(draft, **kwargs)

    def export(self, filepath: Any, format: str = "tf_saved_model", verbose: Any = None) -> None:
        """Writes a SavedModel that takes raw values or, with `format="onnx"`, an ONNX model that takes ids."""
        self.settle()
        exporters = {"tf_saved_model": serving.export, "onnx": onnx_export.export}
        if format not in exporters:
            raise ValueError(f"`format` must be 'tf_saved_model' or 'onnx'. Received: format={format!r}")
        exporters[format](self, filepath)

    def _architecture(self) -> dict[str, Any]:
        frozen = [index for index, layer in enumerate(self.layers) if not layer.trainable]
        return {"arguments": keras.saving.serialize_keras_object(self._arguments), "name": self.name, "frozen": frozen}

    @classmethod
    def _from_architecture(cls, encoder: FieldEncoder, config: dict[str, Any]) -> CTRModel:
        arguments = {name: keras.saving.deserialize_keras_object(v) for name, v in config["arguments"].items()}
        model = cls(encoder, **arguments | {"name": config["name"]})
        for index in config["frozen"]:
            model.layers[index].trainable = False
        return model

    def get_config(self) -> dict[str, Any]:
        return {"encoder": self.encoder.get_config()} | self._architecture()

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> CTRModel:
        model = cls._from_architecture(FieldEncoder.from_config(config["encoder"]), config)
        model.optimizer, model.compiled = None, False  # Keras compiles it as it was saved, unless told not to
        return model


def model_of(source: Any) -> CTRModel:
    """`source`, or its Keras model if it is a fitted `CTRClassifier`."""
    model = getattr(source, "model_", source)
    if not isinstance(model, CTRModel):
        raise TypeError(f"Expected a model of kc.models or a fitted CTRClassifier. Received: {type(source).__name__}")
    return model
