"""A task of one label. Each kind overrides what is its own, and `MultiTask` joins several."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple, Self

import keras
import numpy as np
from keras import KerasTensor, ops

from keras_ctr.backend import tensors
from keras_ctr.data.moments import Moments
from keras_ctr.data.rows import LABEL, Rows, weights_of
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.arrays import Arrays
from keras_ctr.io.labels import as_column, as_numbers, refuse_labels, refuse_rows
from keras_ctr.io.tables import Table
from keras_ctr.statistics.witnesses import Clicks
from keras_ctr.tasks.scorecards import Scorecard, figure


class Wording(NamedTuple):
    """What a report calls things."""

    title: str
    loss: str  # of a row
    mean: str  # of the labels
    baseline: str  # the model that always predicts that mean


class Task:
    """A kind of label: its checks, the model's head and its link, the loss, the calibration and its report.

    A network gives a logit. The head adds a bias, holds the calibration, and turns the logit into a prediction.
    Targets and logits are `(rows,)`, and slopes and shifts are numbers. `MultiTask` has one more axis.
    """

    kind: ClassVar[str]
    loss_name: ClassVar[str] = "loss"  # of what `calibration` minimises
    score_name: ClassVar[str] = "score"
    weights_are_trials: ClassVar[bool] = False
    output: ClassVar[str]  # the name of the exported prediction
    loss: ClassVar[str]  # in Keras
    rule: ClassVar[str]  # what `accepts` asks, as a sentence
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of a prediction
    scorecard: ClassVar[type[Scorecard]]
    words: ClassVar[Wording]
    has_unit = False  # whether the head must be told the targets' scale before it can learn

    def __str__(self) -> str:
        return repr(self.kind)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row's targets, and of its logits."""
        return ()

    @property
    def by_name(self) -> dict[Any, Task]:
        """Each single task, by its label's name. An only one has the name `None`."""
        return {None: self}

    @property
    def kinds(self) -> dict[Any, str]:
        return {name: task.kind for name, task in self.by_name.items()}

    def columns(self, values: np.ndarray) -> dict[Any, np.ndarray]:
        """Targets or predictions, by the names of `by_name`."""
        return dict(zip(self.by_name, np.atleast_2d(values.T), strict=True))

    # Reading labels

    def check(self, table: Table) -> None:
        """Refuses a table whose labels do not suit the task. It reads them only the first time."""
        if self not in table.accepted_by:
            self._check(table)
            table.accepted_by.append(self)

    def _check(self, table: Table) -> None:
        table.require_one_label()
        list(table.map(lambda chunk: self.check_labels(table.labels_in(chunk), table.label_source), table.targets))

    def check_labels(self, labels: np.ndarray, source: str) -> None:
        """Refuses labels that do not suit the task, in a message that starts with `source`."""
        refuse_labels(labels, ~self.accepts(as_numbers(labels, source)), source + self.rule)

    def accepts(self, labels: Any) -> Any:
        """Which numbers are valid labels, in the arithmetic that arrays and tensors share."""
        raise NotImplementedError

    def read(self, labels: Any, table: Table | None) -> Any:
        """What labels mean to the task, in the format of the `table` that brought them."""
        return labels

    def numbers(self, labels: np.ndarray) -> np.ndarray:
        """Checked labels as float64, in which a report scores them."""
        return as_numbers(labels)

    def targets(self, labels: Any) -> np.ndarray:
        """Checked labels as the float32 numbers that the loss takes."""
        return self.numbers(labels).astype(np.float32)

    def checked_targets(self, labels: Any) -> KerasTensor:
        """`check` and `targets` for a batch of a user's dataset."""
        labels = ops.cast(labels, "float32")
        return tensors.asserted(labels, self.accepts(labels), f"{self.rule}, but found", labels)

    def clicks(self, encoder: FieldEncoder) -> Clicks:
        """What the label statistics of `encoder` count."""
        return Clicks(self.targets, by_weight=self.weights_are_trials)

    def with_classes(self, classes: Any) -> Self:
        """The task that reads the labels which an estimator recorded in `model.classes`."""
        return self

    @property
    def recorded_classes(self) -> list[Any] | None:
        """The inverse of `with_classes`."""
        return None

    def require_variety(self, moments: Moments, purpose: str = "Training") -> None:
        """Refuses targets that have nothing to teach."""
        raise NotImplementedError

    def fewest_examples(self, rows: Rows) -> int:
        """How many rows differ from the commoner extreme, as the clicks do. Of several tasks, the best one counts."""
        counts = np.zeros(1, int)
        if any(weights_of(shard).any() for shard in rows):
            moments = rows.moments
            for targets in (shard[LABEL][weights_of(shard) > 0] for shard in rows):
                counts = counts + np.count_nonzero([targets > moments.lowest, targets < moments.highest], axis=1)
        return int(counts.min(axis=0).max())

    def class_weights(self, class_weight: Any, rows: Rows | None) -> dict[int, float]:
        """What a user passed as `class_weight`, by target. `rows` is `None` for a dataset."""
        raise ValueError(f"`class_weight` is for one binary label, not for a {self.kind} task. Use `sample_weight`.")

    def singles(self, rows: Arrays) -> list[tuple[Task, Arrays]]:
        """Each single task, with those of the labelled `rows` that it learns from."""
        return [(self, rows)]

    @property
    def first(self) -> Task:
        """The first single task."""
        return next(iter(self.by_name.values()))

    def for_first(self, rows: Arrays) -> Arrays:
        """All `rows`, with the labels of the first task alone."""
        return rows

    # In a Keras model

    def head(self) -> keras.Layer:
        raise NotImplementedError

    def named(self, prediction: Any) -> dict[str, Any]:
        """What the head gives, by the names of the exports' outputs."""
        return {self.output: prediction}

    def start(self, head: keras.Layer, moments: Moments) -> None:
        """Makes a new head predict the mean, which steps are slow to find."""
        raise NotImplementedError

    def follow(self, head: keras.Layer, moments: Moments) -> None:
        """Tells the head of the targets that it is about to train on."""

    def calibrate(self, head: keras.Layer, slope: Any, shift: Any) -> None:
        for own, own_slope, own_shift in np.broadcast(single_heads(head), slope, shift):
            own.slope.assign(own_slope)
            own.shift.assign(own_shift)

    def move(self, head: keras.Layer, shift: Any) -> None:
        """Adds to the calibration's shift."""
        for own, own_shift in np.broadcast(single_heads(head), shift):
            own.shift.assign_add(own_shift)

    def metrics(self) -> list[keras.Metric]:
        raise NotImplementedError

    def compile_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """The arguments of `compile`, with the task's loss and metrics where the user gave none."""
        metrics = {} if "metrics" in options else {"weighted_metrics": self.metrics()}
        return {"loss": self.loss} | metrics | options

    def for_metrics(self, y: Any, prediction: Any, weights: Any) -> tuple[Any, Any, Any]:
        """A batch as Keras's metrics take it."""
        return y, prediction, weights

    def for_loss(self, head: keras.Layer, y: Any, prediction: Any, weights: Any) -> tuple[Any, Any, Any]:
        """A batch as Keras's losses take it."""
        return y, prediction, weights

    def logs(self, results: dict[str, Any]) -> dict[str, Any]:
        """The results of Keras's metrics, by the names that users know."""
        return results

    def variance(self, moments: Moments) -> float:
        """The size of the noise in the loss's gradient."""
        raise NotImplementedError

    # On logits in NumPy

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        """The inverse of the link."""
        raise NotImplementedError

    def outputs(self, logits: np.ndarray) -> dict[str, np.ndarray]:
        """The predictions, each `(rows,)`, by the names of the exports' outputs."""
        return self.named(self.predictions(logits))

    @property
    def output_names(self) -> list[str]:
        """In the order of the tasks."""
        return list(self.outputs(np.zeros((0, *self.shape))))

    def losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The loss of each row."""
        raise NotImplementedError

    def score(self, logits: np.ndarray, rows: Arrays) -> float:
        """What `score_name` names. Higher is better."""
        raise NotImplementedError

    def calibration(self, logits: np.ndarray, rows: Arrays) -> tuple[Any, Any, float]:
        """The slope and the shift of the logits that give the least loss on labelled `rows`, and that loss."""
        raise NotImplementedError

    def matching_shift(self, logits: np.ndarray, rows: Arrays) -> Any:
        """The shift that makes the mean prediction that of the targets."""
        raise NotImplementedError

    def noise(self, predictions: np.ndarray, rows: Arrays) -> np.ndarray:
        """The variance of each row's target around its prediction."""
        return (rows[LABEL] - predictions) ** 2

    def clear_shift(self, logits: np.ndarray, rows: Arrays) -> Any:
        """`matching_shift`, less the part that may be luck. Within two standard errors it is 0."""
        y, weights, predictions = rows[LABEL], weights_of(rows), self.predictions(logits)
        if not np.ptp(y[weights > 0]):
            return 0.0
        surprise = (weights @ (y - predictions)) ** 2 / (weights**2 @ self.noise(predictions, rows) + 1e-100)
        return (1 - 4 / surprise) * self.matching_shift(logits, rows) if surprise > 4 else 0.0

    def slope_to(self, logits: np.ndarray, others: np.ndarray) -> Any:
        """The slope that gives `logits` the least loss, if the predictions of the `others` are the targets."""
        return self.calibration(logits, {LABEL: self.predictions(others)})[0]

    def shift_to(self, logits: np.ndarray, others: np.ndarray) -> Any:
        """The shift that gives `logits` the mean prediction of the `others`."""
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


def single_heads(head: keras.Layer) -> list[keras.Layer]:
    return list(getattr(head, "heads", [head]))
