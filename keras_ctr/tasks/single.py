"""What the tasks with one label share."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
from keras import KerasTensor, ops

from keras_ctr.data.rows import LABEL, weights_of
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.arrays import Arrays
from keras_ctr.io.labels import as_column, as_numbers, refuse_labels, refuse_rows
from keras_ctr.io.tables import Table
from keras_ctr.statistics.fitting import Clicks
from keras_ctr.tasks.base import Rule, Task
from keras_ctr.tasks.scorecards import Scorecard, figure


class Words(NamedTuple):
    """What a report calls things."""

    title: str
    loss: str  # of a row
    mean: str  # of the labels
    baseline: str  # the model that always predicts that mean


class SingleTask(Task):
    output: ClassVar[str]  # the name of the exported prediction
    loss: ClassVar[str]  # in Keras
    rule: ClassVar[str]  # what `accepts` asks, as a sentence
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of a prediction
    scorecard: ClassVar[type[Scorecard]]
    words: ClassVar[Words]

    @property
    def by_name(self) -> dict[None, SingleTask]:
        return {None: self}

    # Reading labels

    def accepts(self, labels: Any) -> Any:
        """Which numbers are valid labels, in the arithmetic that arrays and tensors share."""
        raise NotImplementedError

    def _check(self, table: Table) -> None:
        table.require_one_label()
        for _ in table.map(lambda chunk: self.check_labels(table.labels_in(chunk), table.label_source), table.targets):
            pass

    def check_labels(self, labels: np.ndarray, source: str) -> None:
        """Refuses labels that do not suit the task, in a message that starts with `source`."""
        refuse_labels(labels, ~self.accepts(as_numbers(labels, source)), source + self.rule)

    def numbers(self, labels: np.ndarray) -> np.ndarray:
        """Checked labels as float64, in which a report scores them."""
        return as_numbers(labels)

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return self.numbers(labels).astype(np.float32)

    def batch_targets(self, labels: Any) -> tuple[KerasTensor, list[Rule]]:
        labels = ops.cast(labels, "float32")
        return labels, [Rule(self.accepts(labels), f"{self.rule}, but found", labels)]

    def clicks(self, encoder: FieldEncoder) -> Clicks:
        return Clicks(self.targets, by_weight=self.weights_are_trials)

    def singles(self, rows: Arrays) -> list[tuple[Task, Arrays]]:
        return [(self, rows)]

    def for_first(self, rows: Arrays) -> Arrays:
        return rows

    # In a Keras model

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

    # On logits in NumPy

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

    # In a report

    def checked_predictions(self, values: Any, rows: int) -> np.ndarray:
        """What any model predicted for so many rows, as one column of floats."""
        predictions = as_column(np.asarray(values, float), rows, "predictions")
        refuse_rows(predictions, ~np.isfinite(predictions), "Predictions must be finite numbers")
        return predictions

    def headline(self, y: np.ndarray, weights: np.ndarray) -> str:
        return f"{len(y):,} rows, with labels from {self.show(y.min())} to {self.show(y.max())}"

    def show(self, value: float) -> str:
        """A label or a prediction, for a sentence."""
        return figure(value)
