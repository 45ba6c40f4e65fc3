"""What the tasks with one label share."""

from __future__ import annotations

from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from keras_ctr.data.rows import LABEL, weights_of
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.arrays import Arrays
from keras_ctr.io.tables import Table
from keras_ctr.statistics.fitting import Clicks
from keras_ctr.tasks.base import Task


class SingleTask(Task):
    output: ClassVar[str]  # the name of the exported prediction
    loss: ClassVar[str]  # in Keras

    def check(self, table: Table) -> None:
        table.require_one_label()
        for _ in table.map(lambda chunk: self.check_labels(table.labels_in(chunk), table.label_source), table.targets):
            pass

    def check_labels(self, labels: np.ndarray, source: str) -> None:
        """Refuses labels that do not suit the task, in a message that starts with `source`."""
        raise NotImplementedError

    def clicks(self, encoder: FieldEncoder) -> Clicks:
        return Clicks(self.targets, by_weight=self.weights_are_trials)

    def singles(self, rows: Arrays) -> list[tuple[Task, Arrays]]:
        return [(self, rows)]

    @property
    def first(self) -> Task:
        return self

    def for_first(self, rows: Arrays) -> Arrays:
        return rows

    def named(self, prediction: Any) -> dict[str, Any]:
        return {self.output: prediction}

    def calibrate(self, head: keras.Layer, slope: float, shift: float) -> None:
        head.slope.assign(slope)
        head.shift.assign(shift)

    def move(self, head: keras.Layer, shift: float) -> None:
        head.shift.assign_add(shift)

    def metrics(self) -> list[keras.Metric]:
        raise NotImplementedError

    def compile_options(self, options: dict[str, Any]) -> dict[str, Any]:
        metrics = {} if "metrics" in options else {"weighted_metrics": self.metrics()}
        return {"loss": self.loss} | metrics | options

    def outputs(self, logits: np.ndarray) -> dict[str, np.ndarray]:
        return self.named(self.predictions(logits))

    def noise(self, predictions: np.ndarray, rows: Arrays) -> np.ndarray:
        """The variance of each row's target around its prediction."""
        return (rows[LABEL] - predictions) ** 2

    def clear_shift(self, logits: np.ndarray, rows: Arrays) -> float:
        y, weights, predictions = rows[LABEL], weights_of(rows), self.predictions(logits)
        if not np.ptp(y[weights > 0]):
            return 0.0
        surprise = (weights @ (y - predictions)) ** 2 / (weights**2 @ self.noise(predictions, rows) + 1e-100)
        return (1 - 4 / surprise) * self.matching_shift(logits, rows) if surprise > 4 else 0.0

    def shift_to(self, logits: np.ndarray, others: np.ndarray) -> float:
        return self.matching_shift(logits, {LABEL: self.predictions(others)})


def asserted(condition: tf.Tensor, message: str, labels: tf.Tensor) -> tf.Tensor:
    """The `labels` of a batch, if the `condition` holds for all of them."""
    check = tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=[message, labels], summarize=10)
    with tf.control_dependencies([check]):
        return tf.identity(labels)
