"""The two sides of the gate. The old one may be the export that is being served."""

import copy
import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_ctr.engine.origin import Origin, as_number, time_format
from keras_ctr.engine.trainer import trainer_of
from keras_ctr.fields.timestamp import times_in
from keras_ctr.io.tables import Table
from keras_ctr.repeats.draws import Draws
from keras_ctr.repeats.seen import Seen
from keras_ctr.serving.export_reader import served_inputs
from keras_ctr.serving.gate.client import SavedModelClient
from keras_ctr.tasks import Task

Predict = Callable[[Table], np.ndarray]  # from rows `as_served` to `(rows, tasks)`


@dataclasses.dataclass(frozen=True)
class Contender:
    """What the gate needs of a model.

    Attributes:
        reader: The model whose encoder and history prepare its rows.
        inputs: Each column's type, in words.
        outputs: The names of its predictions.
        click: The label that it predicts, if it is known to be a word.
        negative_sample_rate: Of the rows that it was trained on.
    """

    reader: Any
    inputs: dict[str, str]
    outputs: list[str]
    origin: Origin
    predict: Predict
    seen: Seen = dataclasses.field(default_factory=Seen)
    click: str | None = None
    negative_sample_rate: float = 1.0

    @classmethod
    def of(cls, source: Any, new: Any) -> Self:
        """From a model or an estimator; or from a SavedModel's folder, for rows that the `new` model can read."""
        if isinstance(source, str | os.PathLike):
            return cls._of_export(SavedModelClient(saved_model_in(Path(source))), new)
        model = trainer_of(source)

        def score(chunk: Any) -> np.ndarray:
            return model.task.predictions(model.predict_logits(model.encoder.encode(chunk), calibrated=True))

        def predict(table: Table) -> np.ndarray:
            chunks = table.map(score, model.encoder.columns_in(table))
            return np.concatenate(list(chunks)).reshape(len(table), -1)

        inputs = {name: _in_words(spec.dtype, spec.shape) for name, spec in served_inputs(model.encoder).items()}
        click = model.classes[-1] if model.classes and isinstance(model.classes[-1], str) else None
        labels = click, model.negative_sample_rate or 1.0
        return cls(model, inputs, model.task.output_names, model.origin, predict, model.seen, *labels)

    @classmethod
    def _of_export(cls, client: SavedModelClient, new: Any) -> Self:
        def score(chunk: Any) -> np.ndarray:
            outputs = client(chunk, new.encoder)
            return np.column_stack([outputs[name] for name in new.task.output_names])

        def predict(table: Table) -> np.ndarray:
            return np.concatenate(list(table.map(score, list(client.signature)))).astype(float)

        inputs = {name: _in_words(spec["dtype"], spec["shape"]) for name, spec in client.signature.items()}
        origin, rate = Origin.from_data({"rows": 0} | client.origin), client.origin.get("negative_sample_rate", 1.0)
        return cls(new, inputs, client.outputs, origin, predict, negative_sample_rate=rate)

    def has_trained_on(self, draws: Draws) -> np.ndarray:
        """Marks the rows that it remembers, and those of a log from before its last."""
        marks, origin = self.seen.among(draws), self.origin
        if origin.is_log and origin.last is not None and origin.time in draws.table.columns:
            times = times_in(draws.table.column(origin.time), time_format(self.reader.encoder, origin.time))[0]
            marks = marks | (times < np.floor(as_number(origin.last)))
        return marks

    @property
    def knows_its_rows(self) -> bool:
        return self.origin.is_log or len(self.seen.rows) >= self.origin.rows > 0


def task_of(model: Any) -> Task:
    return model.task.with_classes(model.classes)


def saved_model_in(folder: Path) -> Path:
    """The folder, or the export within one that `save` wrote."""
    return folder / "saved_model" if (folder / "saved_model").is_dir() else folder


def as_served(model: Any, table: Table) -> Table:
    """With the columns of the model's history, as if that had observed the rows one by one. It stays as it is."""
    if model.encoder.history is None:
        return table
    labels = task_of(model).targets(table.all_labels()).reshape(len(table), -1)[:, 0]
    return copy.copy(model.encoder.history).update_table(table, labels)(table)


def _in_words(dtype: str, shape: Any) -> str:
    return dtype if len(shape) == 1 else f"{shape[1] or 'a list of'} {dtype}"
