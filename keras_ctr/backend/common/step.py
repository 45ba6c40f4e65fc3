"""The training step of the zoo's models."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from keras_ctr._system import compat
from keras_ctr.backend.common.optimizer import TouchedRows

Inputs = dict[str, KerasTensor]
Logs = dict[str, KerasTensor]
Forward = Callable[[KerasTensor], tuple[KerasTensor, Any]]  # from the touched rows to the loss, and what else it made


class Step:
    """Keras's `train_step` for `RowAdam`.

    It reads each table row that the batch touches once, caught up with its decay; runs the model on those; and hands
    the optimizer one gradient for each. A backend says how to find those rows, and how to differentiate.
    """

    def __init__(self, model: compat.Model) -> None:
        self.model, self.lookup = model, model.parts.lookup
        self.table = self.lookup.table

    def forms(self) -> Sequence[Any]:
        """The forms in which the batch reads the table."""
        return self.lookup.layout.forms

    def touched_rows(self, x: Inputs, rows: list[KerasTensor]) -> tuple[KerasTensor, KerasTensor, list[KerasTensor]]:
        """The different `rows`; their count, as they may be padded; and the place among them of each read."""
        raise NotImplementedError

    def gradients(self, forward: Forward, current: KerasTensor, weights: list[keras.Variable]) -> tuple[Any, list[Any]]:
        """What `forward` made beside its loss, and that loss's gradients by `current` and by each of the `weights`."""
        raise NotImplementedError

    def table_gradient(self, by_row: Any, touched: KerasTensor, count: KerasTensor, current: Any) -> Any:
        """The gradient by the `current` values of the `touched` rows, in the form that the optimizer takes."""
        return TouchedRows(by_row, touched, count, current)

    def within(self, stream: Any) -> contextlib.AbstractContextManager[None]:
        """Meanwhile the model takes its steps within a `stream` of full batches, where that is quicker."""
        return contextlib.nullcontext()

    def train(self, x: Inputs, y: KerasTensor, sample_weight: KerasTensor | None) -> Logs:
        model, optimizer, parts = self.model, self.model.optimizer, self.model.parts
        others = [weight for weight in model.trainable_weights if weight is not self.table]

        x, forms = self.lookup.prepare(x, training=True), self.forms()
        touched, count, places = self.touched_rows(x, [form.rows(x) for form in forms])
        current = optimizer.read(self.table, touched)

        def forward(current: KerasTensor) -> tuple[KerasTensor, Any]:
            looked_up = self.lookup.pool(current, dict(zip(forms, places, strict=True)), x, training=True)
            y_pred = parts.head(parts.logit(looked_up, training=True), training=True)
            loss = model.compute_loss(x, y, y_pred, sample_weight, training=True)
            return optimizer.scale_loss(loss), (loss, y_pred)

        (loss, y_pred), (by_row, *gradients) = self.gradients(forward, current.values, others)
        optimizer.apply([self.table_gradient(by_row, touched, count, current), *gradients], [self.table, *others])

        mean_loss = next(metric for metric in model.metrics if metric.name == "loss")
        examples = ops.shape(keras.tree.flatten(y_pred)[0])[0]
        mean_loss.update_state(loss * model.distribute_strategy.num_replicas_in_sync, sample_weight=examples)
        return model.compute_metrics(x, y, y_pred, sample_weight)
