"""What a model keeps of its training rows, so that drift can be measured: histograms, and no row itself."""

import dataclasses
import json
from collections.abc import Callable
from typing import Self

import numpy as np
import pandas as pd

from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.arrays import Arrays, length, take
from keras_ctr.fields.base import UNKNOWN, columns_of
from keras_ctr.fields.forms import Ids
from keras_ctr.fields.histograms import Histograms
from keras_ctr.io.tables import Table
from keras_ctr.monitoring.turnover import Turnover
from keras_ctr.tasks import Task

PROFILE_ROWS = 5000
SCORES = "(scores)"
_VERSION = 1  # of the bins; a profile with others is left unused
_SCORE_BINS = 10

Logits = Callable[[Arrays], np.ndarray]  # from encoded rows to `(rows, tasks)`


@dataclasses.dataclass(frozen=True)
class Profile:
    """Histograms of a sample of the training rows.

    Attributes:
        columns: By field. There are none if the rows came encoded.
        score_edges: For each task, the edges of the bins of its logit, before the head, so that calibration moves none.
        scores: For each task, the histogram of that logit: on training rows, then twice on stand-ins for new ones.
        turnover: How far one period of the log usually is from those before, if the rows have a time.
    """

    columns: dict[str, Histograms]
    score_edges: list[np.ndarray]
    scores: list[np.ndarray]
    turnover: Turnover | None = None

    @classmethod
    def of(cls, encoder: FieldEncoder, logits: Logits, table: Table | None, unfamiliar: Arrays) -> Self:
        """`unfamiliar` are encoded rows, best held-out ones, whose label statistics do not hold their own labels."""
        unfamiliar = take(unfamiliar, _positions(length(unfamiliar)))
        columns, familiar = {}, unfamiliar
        if table is not None:
            frame = table.sample(columns_of(encoder.served_fields))
            frame = frame.iloc[_positions(len(frame))]
            columns = {field.name: field.histograms(frame) for field in encoder.served_fields}
            familiar = encoder.encode(frame)
        samples = [logits(arrays).T for arrays in (familiar, _without_rarest(encoder, unfamiliar))]
        # A model is surer of rows that it was trained on, and nothing tells by how much. Up to twice counts as usual.
        samples.append((samples[1] + samples[1].mean(axis=1, keepdims=True)) / 2)
        edges = [_edges(np.concatenate(parts)) for parts in zip(*samples, strict=True)]
        scores = [np.stack([binned(part[task], edges[task]) for part in samples]) for task in range(len(edges))]
        return cls(columns, edges, scores)

    def dumps(self) -> str:
        data = dataclasses.asdict(self) | {"version": _VERSION}
        return json.dumps(data, default=np.ndarray.tolist, separators=(",", ":"))

    @classmethod
    def loads(cls, text: str | None) -> Self | None:
        data = json.loads(text or "{}")
        if data.get("version") != _VERSION:
            return None
        columns = {field: {k: np.array(v) for k, v in found.items()} for field, found in data["columns"].items()}
        edges, scores = (list(map(np.array, data[name])) for name in ("score_edges", "scores"))
        return cls(columns, edges, scores, data.get("turnover") and Turnover(**data["turnover"]))


def score_names(task: Task) -> list[str]:
    return [SCORES if name is None else f"(scores of {name})" for name in task.by_name]


def logits_of(encoder: FieldEncoder, logits: Logits, frame: pd.DataFrame) -> np.ndarray:
    """`(tasks, rows)`, without the changes that are certain to come, such as later days."""
    rng, frame = np.random.default_rng(0), frame.copy(deep=False)
    for field in encoder.served_fields:
        if field.has_column:
            frame[field.name] = field.as_in_training(frame[field.name], rng)
    return logits(encoder.encode(frame)).T


def binned(logits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.bincount(np.searchsorted(edges, logits), minlength=len(edges) + 1)


def _positions(rows: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:PROFILE_ROWS])


def _edges(logits: np.ndarray) -> np.ndarray:
    """Many rows may share a logit. The edges lie just above, so that rounding does not move those to another bin."""
    edges = pd.unique(np.quantile(np.nan_to_num(logits), np.linspace(0, 1, _SCORE_BINS + 1)[1:-1], method="lower"))
    return edges + 1e-4 * (1 + np.abs(edges))


def _without_rarest(encoder: FieldEncoder, arrays: Arrays) -> Arrays:
    """An id that was just frequent enough for a row would have had none without this example."""
    for form in (form for form in encoder.layout.forms if isinstance(form, Ids)):
        ids = arrays[form.key].copy()
        for column, field in zip(ids.T, (encoder.fields_[index] for index in form.fields), strict=True):
            column[field.counts[column] <= (getattr(field, "min_count", None) or 0)] = UNKNOWN
        arrays = arrays | {form.key: ids}
    return arrays
