"""Keras's `compile`, `fit`, `evaluate` and `predict`, for raw tables and the row-sparse optimizer."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import keras
import numpy as np

from keras_ctr._system import memory, process
from keras_ctr._system.quiet import quietly
from keras_ctr.backend import batches, cluster, step
from keras_ctr.data.moments import Moments
from keras_ctr.data.rows import LABEL, Rows
from keras_ctr.encoder import FieldEncoder
from keras_ctr.engine.batches import Batches, for_evaluation, for_training
from keras_ctr.engine.encoding import encode, encode_draws, is_raw_in_memory
from keras_ctr.engine.origin import Origin, id_of
from keras_ctr.engine.parts import Parts
from keras_ctr.engine.quick_encoder import QuickEncoder
from keras_ctr.engine.scorer import SCORING_BATCH, Scorer
from keras_ctr.fields.arrays import Arrays
from keras_ctr.optimizers import RowAdam
from keras_ctr.statistics import orders
from keras_ctr.tasks import Task

Method = TypeVar("Method", bound=Callable[..., Any])


def settled(method: Method) -> Method:
    """Marks a method of a model that reads or writes its table.

    `RowAdam` puts off the decay of the table rows that a batch skips, and this is the one place that applies it. All
    other code reaches the table through a method that is marked so.
    """

    @functools.wraps(method)
    def call(model: Trainer, *args: Any, **kwargs: Any) -> Any:
        process.require_unforked()
        model.settle()
        try:
            return method(model, *args, **kwargs)
        finally:
            model.settle()  # training leaves more behind, even if it is interrupted

    return cast(Method, call)


class Trainer(step.Model):
    """The half of `CTRModel` that trains and scores."""

    encoder: FieldEncoder
    task: Task
    parts: Parts
    origin: Origin
    use_xla = True  # for the forward and backward pass under `RowAdam`
    default_learning_rate = 2e-3
    train_function: Any
    test_function: Any
    # While `fit` runs, unless it was given batches.
    rows_in_training: Rows | None = None
    rows_in_validation: Rows | None = None
    _sparse_step: step.SparseStep | None = None
    _kept_scorer: Scorer | None = None
    _quick_encoder: QuickEncoder | None = None

    @settled
    def get_origin(self) -> dict[str, Any]:
        """Where the model came from, as plain data. Its `id` changes whenever it is trained or calibrated."""
        return {"id": id_of(self.get_weights(), self.origin.rows)} | dataclasses.asdict(self.origin)

    def _start_at(self, rows: Rows) -> None:
        """Called by `fit` with its training rows."""

    def _start_head(self, moments: Moments) -> None:
        """Starts a new head at the targets' mean. A head that has learned, or was copied, only takes note of them."""
        lookup = self.parts.lookup
        if not (lookup.trained.numpy() or lookup.pretrained.numpy()):
            self.task.require_variety(moments)
            self.task.start(self.parts.head, moments)
        self.task.follow(self.parts.head, moments)

    @settled
    def compile(self, *args: Any, **kwargs: Any) -> None:
        """As in Keras. Left out, the optimizer is `RowAdam`, and the loss and the metrics are the task's."""
        options = dict(inspect.signature(super().compile).bind(*args, **kwargs).arguments)
        options["optimizer"] = options.get("optimizer") or RowAdam(self.default_learning_rate)
        options = self.task.compile_options(options)
        if self.distributed:  # the streams are endless, so a further step would count rows twice
            options["steps_per_execution"] = 1
        self._allows_xla = options.get("jit_compile") is not False
        self.parts.lookup.table.row_l2.applied_by = None
        self._kept_scorer = None  # as Keras drops its own graphs
        super().compile(**options)

    def get_compile_config(self) -> dict[str, Any]:
        # Keras saves what it made of `jit_compile="auto"`, which is False although our step is compiled.
        config = super().get_compile_config()
        return config and config | {"allows_xla": self._allows_xla}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        options = keras.saving.deserialize_keras_object(config)
        options["jit_compile"] = "auto" if options.pop("allows_xla", True) else False
        self.compile(**options)
        self.build_optimizer()

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        """Gives the table's L2 to optimizers other than `RowAdam`, also those of a model that holds this one."""
        outputs = super().call(inputs, training=training, mask=mask)
        table = self.parts.lookup.table
        applied_by = table.row_l2.applied_by and table.row_l2.applied_by()
        # The model's own `RowAdam` trains by `SparseStep`, so this call belongs to another optimizer.
        if training and table.trainable and (applied_by is None or applied_by is self.optimizer):
            penalty = table.row_l2.penalty(table)
            self.parts.head.add_loss(penalty - keras.ops.stop_gradient(penalty))  # the reported loss stays plain
        return outputs

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Any:
        return super().compute_loss(x, *self.task.for_loss(self.parts.head, y, y_pred, sample_weight), training)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> dict[str, Any]:
        return super().compute_metrics(x, *self.task.for_metrics(y, y_pred, sample_weight))

    def get_metrics_result(self) -> dict[str, Any]:
        return self.task.logs(super().get_metrics_result())

    @settled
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
        self.require_buildable()
        stream = None
        if batches.is_batched(x):
            if self.task.has_unit:
                x, labels = batches.first_labels(x)
                targets = (keras.ops.convert_to_numpy(self.task.checked_targets(part)) for part in labels)
                self._start_head(Rows({LABEL: part.reshape(-1, *self.task.shape)} for part in targets).moments)
            x = self._checked(x)
            kwargs |= {"y": y, "sample_weight": sample_weight, "validation_split": validation_split}
            kwargs["class_weight"] = self.task.class_weights(class_weight, None) if class_weight else None
        else:
            rows = encode_draws(self.encoder, x, y, sample_weight, self.task)
            held_out = None
            if validation_split and validation_data is None:
                rows, held_out = rows.split(validation_split)
            if self.encoder.statistics_ and rows.has_cells:
                rows, held_out = self._without_own_labels(rows, held_out, validation_data)
            validation_data = validation_data if held_out is None else held_out
            if class_weight:
                rows = rows.with_class_weights(self.task.class_weights(class_weight, rows))
            self.rows_in_training = rows
            self._start_at(rows)
            rows = self._by_trial(rows)
            steps = kwargs.get("steps_per_epoch")
            x, kwargs["steps_per_epoch"] = for_training(self, rows, batch_size, shuffle, steps)
            stream = x if steps and not self.distributed else None
        if validation_data is not None:
            parts = validation_data if isinstance(validation_data, tuple | list) else [validation_data]
            if not batches.is_batched(parts[0]):
                self.rows_in_validation = encode(self.encoder, *parts, task=self.task)  # type: ignore[misc]
                parts = [self.rows_in_validation]
            validation_data, count = self._scoring_batches(kwargs.pop("validation_batch_size", None), *parts)
            kwargs["validation_steps"] = kwargs.get("validation_steps") or count
        kwargs |= {"epochs": epochs, "verbose": verbose, "callbacks": callbacks, "validation_data": validation_data}
        with quietly(), self._steps_within(stream):
            return super().fit(x, shuffle=False, **kwargs)

    def _steps_within(self, stream: batches.Dataset | None) -> contextlib.AbstractContextManager[None]:
        if stream is None:
            return contextlib.nullcontext()
        self.make_train_function()
        return self._sparse_step.within(stream) if self._sparse_step else contextlib.nullcontext()

    @settled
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
        self.require_buildable()
        x, count = self._scoring_batches(batch_size, x, y, sample_weight)
        kwargs["steps"] = kwargs.get("steps") or count
        with quietly():
            return super().evaluate(x, verbose=verbose, **kwargs)

    def predict(self, x: Any, batch_size: int | None = None, verbose: Any = "auto", **kwargs: Any) -> Any:
        """Predictions, `(rows, 1)`, or a dict of them by task. `x` may be a raw table, a dict of one row, or files."""
        process.require_unforked()
        self.settle()  # once, where `settled` would do so twice
        if not batches.is_batched(x):
            rows, size = self._rows_to_score(x), batch_size or SCORING_BATCH
            shows_progress = verbose and len(rows) > size
            if not len(rows) or not (shows_progress or kwargs or self._needs_keras_to_predict):
                return self._scorer().predictions(rows, size)
            x = rows.dataset(size)
        else:
            x = self._checked(x, with_labels=False)
        with quietly():
            if self.distributed and isinstance(x, batches.Dataset):
                return cluster.predict_alone(self, x, kwargs.get("steps"))
            return super().predict(x, verbose=verbose, **kwargs)

    def _scorer(self) -> Scorer:
        if self._kept_scorer is None:
            self._kept_scorer = Scorer(self.parts, self.run_eagerly)
        return self._kept_scorer

    def _rows_to_score(self, x: Any) -> Rows:
        if not is_raw_in_memory(x):
            return encode(self.encoder, x)
        if self._quick_encoder is None or not self._quick_encoder.suits(self.encoder):
            self._quick_encoder = QuickEncoder(self.encoder)
        return Rows([self._quick_encoder(x)])

    @property
    def _needs_keras_to_predict(self) -> bool:
        """Whether predicting is more than `parts.predict`, as in a subclass with a `call` of its own."""
        is_overridden = type(self).call is not Trainer.call or type(self).predict_step is not Trainer.predict_step
        return is_overridden or self.distributed or self.run_eagerly

    @settled
    def predict_logits(self, arrays: Arrays, calibrated: bool = False) -> np.ndarray:
        """The logits of encoded rows, `(rows,)` or `(rows, tasks)`: as trained, or `calibrated` as in `predict`."""
        logits = self.parts.head.logit(self._scorer().network_outputs(arrays), calibrated)
        return keras.ops.convert_to_numpy(logits).astype(float).reshape(-1, *self.task.shape)

    def logits_without(self, part: Any, arrays: Arrays) -> np.ndarray:
        """`predict_logits` as if `table[part]` were zero."""
        table = self.get_table()
        kept = table[part].copy()
        table[part] = 0
        try:
            self.set_table(table)
            return self.predict_logits(arrays)
        finally:
            table[part] = kept
            self.set_table(table)

    @settled
    def network_outputs(self, arrays: Arrays) -> np.ndarray:
        """The logits before the head, `(rows, tasks)`."""
        return self._scorer().network_outputs(arrays).astype(float)

    def _without_own_labels(self, rows: Rows, held_out: Rows | None, validation_data: Any) -> tuple[Rows, Any]:
        """The encoder's statistics may hold any of these rows, so all get their rates from the training rows."""
        statistics: Any = self.encoder.statistics_
        parts = validation_data if isinstance(validation_data, tuple | list) else [validation_data]
        if validation_data is not None and not batches.is_batched(parts[0]):
            x, y, weights = keras.utils.unpack_x_y_sample_weight(tuple(parts))
            held_out = encode(self.encoder, x, y, weights, self.task)
        leak_free = orders.LeakFree(statistics, rows)
        if held_out is not None and held_out.has_cells:
            held_out = held_out.map(leak_free.for_held_out)
        return leak_free.for_training(with_all_counts=True), held_out

    def _scoring_batches(self, size: int | None, x: Any, y: Any = None, weights: Any = None) -> Batches:
        if batches.is_batched(x):
            return self._checked(x), None
        return for_evaluation(self, self._by_trial(encode(self.encoder, x, y, weights, self.task)), size)

    def _checked(self, own_batches: Any, with_labels: bool = True) -> Any:
        labels = self.task.checked_targets if with_labels else None
        return batches.checked(own_batches, self.parts.lookup.layout.padded, labels)

    def _by_trial(self, rows: Rows) -> Rows:
        """Makes the loss of rates a mean over impressions, as it would be if each were a row."""
        return rows.with_unit_weights() if self.task.weights_are_trials and len(rows) else rows

    def example_batch(self) -> tuple[Any, ...]:
        specs = self.parts.lookup.layout.specs()
        inputs = {key: np.zeros([1, spec.shape[1] or 1], spec.dtype) for key, spec in specs.items()}
        return inputs, np.zeros([1, *self.task.shape], np.float32)

    def make_train_function(self, force: bool = False) -> None:
        if self.train_function is None or force:
            self._sparse_step = None
            if isinstance(self.optimizer, RowAdam) and self.parts.lookup.table.trainable:
                self.build_optimizer()
                self._sparse_step = step.SparseStep(self, self.use_xla and self._allows_xla)
            super().make_train_function(force)
            self.train_function = memory.managed(step.from_iterator(self, self.train_step, self.train_function))

    def make_test_function(self, force: bool = False) -> None:
        if self.test_function is None or force:
            super().make_test_function(force)
            self.test_function = step.from_iterator(self, self.test_step, self.test_function)

    def train_step(self, *args: Any, **kwargs: Any) -> Any:
        return (self._sparse_step or super().train_step)(*args, **kwargs)

    def settle(self) -> None:
        """Applies the decay that `RowAdam` has put off. Call it only if a callback reads the table directly."""
        optimizer = getattr(self, "optimizer", None)
        if isinstance(optimizer := getattr(optimizer, "inner_optimizer", optimizer), RowAdam):
            optimizer.settle()

    @settled
    def look_up(self, arrays: Arrays) -> tuple[Any, ...]:
        """The lookup's outputs for encoded rows."""
        return self.parts.lookup(arrays)

    @settled
    def get_table(self) -> np.ndarray:
        return self.parts.lookup.table.numpy()

    @settled
    def set_table(self, table: np.ndarray) -> None:
        self.parts.lookup.table.assign(table)

    @settled
    def read_variables(self, variables: Sequence[keras.Variable]) -> list[np.ndarray]:
        """The values of some of the model's or its optimizer's variables."""
        return [variable.numpy() for variable in variables]

    @settled
    def write_variables(self, variables: Sequence[keras.Variable], values: Sequence[np.ndarray]) -> None:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)

    get_weights = settled(keras.Model.get_weights)
    set_weights = settled(keras.Model.set_weights)

    @settled
    def save_own_variables(self, store: Any) -> None:
        """Keras calls this first, whichever way the model is saved."""
        self.build_optimizer()

    @settled
    def load_own_variables(self, store: Any) -> None:
        self.build_optimizer()

    def build_optimizer(self) -> None:
        if getattr(self, "optimizer", None) is not None and not self.optimizer.built:
            with self.distribute_strategy.scope():
                self.optimizer.build(self.trainable_weights)


def trainer_of(source: Any) -> Any:
    """`source`, or its Keras model if it is a fitted estimator."""
    model = getattr(source, "model_", source)
    if not isinstance(model, Trainer):
        raise TypeError(f"Expected a model of kc.models or a fitted estimator. Received: {type(source).__name__}")
    return model
