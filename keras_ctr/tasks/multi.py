"""Several labels at once. Targets are `(rows, tasks)`, with NaN for a missing label."""

import dataclasses
import numbers
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Self

import keras
import numpy as np
import pandas as pd
from keras import KerasTensor, ops

from keras_ctr.data.moments import Moments
from keras_ctr.data.rows import LABEL, WEIGHT, weights_of
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.arrays import Arrays, take
from keras_ctr.io.tables import Table
from keras_ctr.layers.heads import TaskHeads
from keras_ctr.parsing.errors import BadValueError
from keras_ctr.statistics.witnesses import Clicks
from keras_ctr.tasks.base import Task
from keras_ctr.tasks.kinds import by_kind

Tasks = Mapping[Any, str] | Sequence[Any]


@dataclasses.dataclass(frozen=True)
class MultiTask(Task):
    """The loss is the weighted sum of the tasks' own. Each of those is a log likelihood, so none drowns another."""

    kind = "multi"

    tasks: dict[str, Task]
    weights: tuple[float, ...]

    @classmethod
    def of(cls, tasks: Tasks, weights: Mapping[Any, float] | None = None) -> Self:
        """From a user's arguments: the kind of each task by its name, or a list of names."""
        singles = {name: by_kind(kind) for name, kind in kinds_in(tasks).items()}
        if len(singles) < 2 or len(singles) != len(tasks):
            raise ValueError(f"`tasks` must name two or more different labels. Received: {tasks!r}")
        if not isinstance(weights, Mapping | None):
            raise TypeError(f"`task_weights` must be a dict by task. Received: {weights!r}")
        by_name = {str(name): weight for name, weight in (weights or {}).items()}
        _require_known(by_name, list(singles), "task_weights")
        if not all(isinstance(weight, numbers.Real) and 0 <= float(weight) < np.inf for weight in by_name.values()):
            raise ValueError(f"`task_weights` must be numbers from 0 up. Received: {weights!r}")
        return cls(singles, tuple(float(by_name.get(name, 1)) for name in singles))

    def __str__(self) -> str:
        return str(self.kinds)

    @property
    def by_name(self) -> dict[Any, Task]:
        return self.tasks

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.tasks),)

    @property
    def has_unit(self) -> bool:  # type: ignore[override]
        return any(task.has_unit for task in self.tasks.values())

    # Reading labels

    def _check(self, table: Table) -> None:
        if not set(self.tasks) <= set(named_as(self.tasks, dict.fromkeys(table.label_names))):
            found = table.label_names or "one column with no name"
            raise ValueError(f"The labels must be a table or a dict of {list(self.tasks)}, but found {found}.")
        list(table.map(lambda chunk: self._check_chunk(named_as(self.tasks, table.labels_in(chunk))), table.targets))

    def _check_chunk(self, labels: dict[str, np.ndarray]) -> None:
        for name, task in self.tasks.items():
            present = np.flatnonzero(~pd.isna(labels[name]))
            try:
                task.check_labels(labels[name][present], f"Label {name!r}: ")
            except BadValueError as error:
                raise BadValueError(str(error), present[error.row]) from None

    def targets(self, labels: Mapping[str, np.ndarray]) -> np.ndarray:
        labels = named_as(self.tasks, labels)
        return np.stack([_with_gaps(task, labels[name]) for name, task in self.tasks.items()], axis=1)

    def checked_targets(self, labels: Any) -> KerasTensor:
        if tuple(getattr(labels, "shape", ())[1:]) == self.shape:  # an array's columns are taken in order
            labels = {name: labels[:, place] for place, name in enumerate(self.tasks)}
        if not isinstance(labels, Mapping) or not set(labels) >= set(self.tasks):
            raise ValueError(f"The labels of a batch must be a dict with the keys {list(self.tasks)}.")
        columns = []
        for name, task in self.tasks.items():
            column = ops.reshape(ops.cast(labels[name], "float32"), [-1])
            missing = ops.isnan(column)
            columns.append(ops.where(missing, column, task.checked_targets(ops.where(missing, 0.0, column))))
        return ops.stack(columns, axis=1)

    def clicks(self, encoder: FieldEncoder) -> Clicks:
        """A new encoder keeps its statistics of the first label."""
        name = encoder.statistics_.label if encoder.statistics_ else next(iter(self.tasks))
        if name not in self.tasks:
            raise ValueError(
                f"The encoder's label statistics are not known to be of one of the tasks {list(self.tasks)}. "
                "Fit it on the table of all labels, of which it takes the first."
            )
        place = list(self.tasks).index(name)
        return Clicks(lambda labels: self.targets(labels)[:, place], name, self.tasks[name].weights_are_trials)

    def with_classes(self, classes: Any) -> Self:
        pairs = zip(self.tasks.items(), classes or [None] * len(self.tasks), strict=True)
        return dataclasses.replace(self, tasks={name: task.with_classes(own) for (name, task), own in pairs})

    @property
    def recorded_classes(self) -> list[Any]:
        return [task.recorded_classes for task in self.tasks.values()]

    def require_variety(self, moments: Moments, purpose: str = "Training") -> None:
        for place, (name, task) in enumerate(self.tasks.items()):
            if not moments.weight[place]:
                raise ValueError(f"{purpose} needs some labels of {name!r}, but all are missing.")
            task.require_variety(moments.of_task(place), f"{purpose} of {name!r}")

    def counted(self, targets: np.ndarray) -> np.ndarray:
        """Which rows tell of each task's logit."""
        return ~np.isnan(targets)

    def singles(self, rows: Arrays) -> list[tuple[Task, Arrays]]:
        counted = self.counted(rows[LABEL])
        return [
            (task, take(rows | {LABEL: rows[LABEL][:, place]}, np.flatnonzero(counted[:, place])))
            for place, task in enumerate(self.tasks.values())
        ]

    def for_first(self, rows: Arrays) -> Arrays:
        targets = rows[LABEL][:, 0]
        weights = np.where(np.isnan(targets), 0, weights_of(rows)).astype(np.float32)
        return rows | {LABEL: np.nan_to_num(targets), WEIGHT: weights}

    # In a Keras model

    def head(self) -> keras.Layer:
        return TaskHeads({name: task.head() for name, task in self.tasks.items()})

    def named(self, prediction: Any) -> dict[str, Any]:
        return dict(prediction)

    def start(self, head: keras.Layer, moments: Moments) -> None:
        for place, task in enumerate(self.tasks.values()):
            task.start(head.heads[place], moments.of_task(place))

    def follow(self, head: keras.Layer, moments: Moments) -> None:
        for place, task in enumerate(self.tasks.values()):
            task.follow(head.heads[place], moments.of_task(place))

    def compile_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """A dict may name only some tasks. All metrics are weighted, since that is what leaves out missing labels."""
        names, tasks = list(map(_keras_name, self.tasks)), self.tasks.values()

        def completed(argument: str, defaults: Sequence[Any]) -> dict[str, Any]:
            given = options.get(argument) or {}
            if not isinstance(given, Mapping):
                raise ValueError(f"`{argument}` must be a dict by task, of {list(self.tasks)}. Received: {given!r}")
            _require_known([str(name) for name in given if name not in names], list(self.tasks), argument)
            return dict(zip(names, defaults, strict=True)) | {_keras_name(str(n)): value for n, value in given.items()}

        has_own = options.get("metrics") or options.get("weighted_metrics")
        ours = [[] if has_own else task.metrics() for task in tasks]
        metrics = [completed("metrics", ours), completed("weighted_metrics", [[]] * len(names))]
        return options | {
            "loss": completed("loss", [task.loss for task in tasks]),
            "loss_weights": completed("loss_weights", self.weights),
            "metrics": None,
            "weighted_metrics": {name: keras.tree.flatten([each[name] for each in metrics]) for name in names},
        }

    def for_metrics(self, y: Any, prediction: Any, weights: Any) -> tuple[Any, Any, Any]:
        if isinstance(y, Mapping):  # from a generator of the user's
            y = self.checked_targets(y)
        present = ops.logical_not(ops.isnan(y))
        by_task = ops.cast(present, "float32") * (1 if weights is None else ops.cast(weights, "float32")[:, None])
        y = ops.where(present, y, 0)
        names = list(map(_keras_name, self.tasks))
        targets = {name: y[:, place : place + 1] for place, name in enumerate(names)}
        predictions = {_keras_name(name): prediction[name] for name in self.tasks}
        return targets, predictions, {name: by_task[:, place] for place, name in enumerate(names)}

    def for_loss(self, head: keras.Layer, y: Any, prediction: Any, weights: Any) -> tuple[Any, Any, Any]:
        y, prediction, weights = self.for_metrics(y, prediction, weights)
        for name, task, own in zip(list(y), self.tasks.values(), head.heads, strict=True):
            y[name], prediction[name], _ = task.for_loss(own, y[name], prediction[name], None)
        return y, prediction, weights

    def logs(self, results: dict[str, Any]) -> dict[str, Any]:
        for name in self.tasks:
            results = {key.replace(f"{_keras_name(name)}_", f"{name}_"): value for key, value in results.items()}
        return results

    def variance(self, moments: Moments) -> float:
        return max(task.variance(moments.of_task(place)) for place, task in enumerate(self.tasks.values()))

    # On logits in NumPy

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        return np.stack([task.predictions(logits[:, n]) for n, task in enumerate(self.tasks.values())], axis=1)

    def outputs(self, logits: np.ndarray) -> dict[str, np.ndarray]:
        return self.columns(self.predictions(logits))

    def losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        losses = np.zeros(targets.shape)
        for place, (task, rows) in enumerate(zip(self.tasks.values(), self.counted(targets).T, strict=True)):
            if rows.any():
                losses[rows, place] = task.losses(logits[rows, place], targets[rows, place])
        return losses @ self.weights

    def _each(self, method: str, logits: np.ndarray, rows: Arrays, without_rows: Any) -> np.ndarray:
        """What that method of each task gives for its own logits and rows."""
        results = []
        for place, (task, own) in enumerate(self.singles({LABEL: rows[LABEL], WEIGHT: weights_of(rows), "z": logits})):
            results.append(getattr(task, method)(own["z"][:, place], own) if own[WEIGHT].any() else without_rows)
        return np.array(results)

    def score(self, logits: np.ndarray, rows: Arrays) -> float:
        """The mean of the tasks' AUC or R²."""
        return float(pd.Series(self._each("score", logits, rows, np.nan)).mean())

    def calibration(self, logits: np.ndarray, rows: Arrays) -> tuple[Any, Any, float]:
        slopes, shifts, losses = self._each("calibration", logits, rows, (1.0, 0.0, 0.0)).T
        shares = np.average(self.counted(rows[LABEL]), axis=0, weights=weights_of(rows))
        return slopes, shifts, float((losses * shares) @ self.weights)

    def matching_shift(self, logits: np.ndarray, rows: Arrays) -> np.ndarray:
        return self._each("matching_shift", logits, rows, 0.0)

    def clear_shift(self, logits: np.ndarray, rows: Arrays) -> np.ndarray:
        return self._each("clear_shift", logits, rows, 0.0)

    def slope_to(self, logits: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.array([task.slope_to(logits[:, n], others[:, n]) for n, task in enumerate(self.tasks.values())])

    def shift_to(self, logits: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.array([task.shift_to(logits[:, n], others[:, n]) for n, task in enumerate(self.tasks.values())])


def kinds_in(tasks: Tasks) -> dict[str, str]:
    """The kind of each task that a user names. In a list of names, all are binary."""
    kinds = tasks if isinstance(tasks, Mapping) else dict.fromkeys(np.ravel(tasks).tolist(), "binary")
    return {str(name): kind for name, kind in kinds.items()}


def named_as(names: Collection[str], labels: Mapping[str, Any]) -> dict[str, Any]:
    """`labels` by name. The columns of an array go by their positions, so they take these `names`, in order."""
    if list(labels) == [str(place) for place in range(len(names))] and set(labels) != set(names):
        return dict(zip(names, labels.values(), strict=True))
    return dict(labels)


def _keras_name(name: str) -> str:
    """Keras names a task's metrics after it, and TensorFlow allows few characters there."""
    return name if re.fullmatch("[A-Za-z0-9][A-Za-z0-9_.-]*", name) else f"task_{name.encode().hex()}"


def _with_gaps(task: Task, labels: np.ndarray) -> np.ndarray:
    targets, present = np.full(len(labels), np.nan, np.float32), ~pd.isna(labels)
    targets[present] = task.targets(labels[present])
    return targets


def _require_known(given: Iterable[str], names: list[str], argument: str) -> None:
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"`{argument}` names {unknown[0]!r}, which is none of the tasks {names}.")
