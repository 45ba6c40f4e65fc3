"""`kc.gate`."""

import dataclasses
import os
import tempfile
from collections.abc import Hashable, Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from keras_ctr._system.libraries import has_tensorflow
from keras_ctr.data.rows import LABEL, WEIGHT
from keras_ctr.encoder import column_list
from keras_ctr.engine.encoding import draws_of
from keras_ctr.engine.origin import typical_sizes
from keras_ctr.engine.trainer import trainer_of
from keras_ctr.io.labels import labelled
from keras_ctr.io.tables import Table
from keras_ctr.repeats import hashes
from keras_ctr.repeats.draws import Draws
from keras_ctr.serving.gate import contenders
from keras_ctr.serving.gate.client import OnnxClient, SavedModelClient
from keras_ctr.serving.gate.contenders import Contender
from keras_ctr.serving.gate.evidence import Finding, LabelledRows
from keras_ctr.tasks.probability import check_sample_rate

_ANOTHER_UNIT = 5  # times the typical size; most units are 10, 60 or 1,000 apart
_EXPORTED_ROWS = 500


@dataclasses.dataclass(frozen=True)
class Decision:
    """True in an `if` if the new model may replace the old one.

    Attributes:
        reasons: Sentences that say what it has failed or, if it has passed, how well it did; and then any remarks.
    """

    passed: bool
    reasons: list[str]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join(["The new model passes." if self.passed else "The new model is stopped.", *self.reasons])


def gate(
    new: Any,
    old: Any,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    group: Hashable = None,
    negative_sample_rate: float | None = None,
    ignore: Hashable | Iterable[Hashable] = (),
    export: str | os.PathLike[str] | None = None,
) -> Decision:
    """Whether a new model may replace the old one. It changes neither.

    The new one must take the same inputs in the same units, be no worse beyond luck, be calibrated, and have an export
    that gives Python's scores. Rows that either has trained on are left out. docs/daily.md has the exact rules.

    Args:
        new: A fitted estimator or a model.
        old: The same, the folder of a SavedModel, or `None` for a first model, which must beat the base rate.
        X: Rows whose labels are complete, as a raw table or what `kc.read` returns.
        y: Their labels, or the name of their column.
        sample_weight: Their weights, or the name of their column.
        group: The column, such as a request's id, of rows that are lucky together.
        negative_sample_rate: The share of the negatives that these rows have kept. By default they have kept all,
            unless they plainly look sampled like the rows that one of the models was trained on.
        ignore: Columns whose unit is meant to have changed.
        export: The new model's SavedModel, or the folder that `save` wrote. By default one is written for the check.
    """
    if negative_sample_rate is not None:
        check_sample_rate(negative_sample_rate)
    model = trainer_of(new)
    sides = {"new": Contender.of(model, model)} | ({} if old is None else {"old": Contender.of(old, model)})
    if changes := list(_changed_inputs(*sides.values())):
        return Decision(False, changes)
    table = labelled(model.encoder.raw_table(X), y, sample_weight)
    if not len(table):
        return Decision(False, [f"{table.source} has no rows, so there is no evidence."])
    table.require([] if group is None else [str(group)])
    draws = draws_of(table, model.encoder.requested_columns, contenders.task_of(model))

    is_seen = np.any([side.has_trained_on(draws) for side in sides.values()], axis=0)
    remarks = list(_remarks_on_rows(sides, is_seen))
    findings = list(_changed_units(sides, typical_sizes(table, _raw_fields(model)), column_list(ignore)))
    if is_seen.all():
        return Decision(False, [finding.sentence for finding in findings] + remarks)

    served = {reader: contenders.as_served(reader, table) for reader in {side.reader for side in sides.values()}}
    predictions = {role: side.predict(served[side.reader])[~is_seen] for role, side in sides.items()}
    draws = draws.select(~is_seen)
    weights = np.ones(len(draws.table)) if draws.weights is None else draws.weights.astype(float)
    if model.task.kind == "binary":
        rate = negative_sample_rate or _apparent_rate(model, sides, predictions, draws.targets, weights, remarks)
        weights = np.where(draws.targets > 0, weights, weights / rate)
    findings += _on_labels(model, draws, weights, group, predictions)
    if all(finding.is_fine for finding in findings):
        findings += _on_exports(model, served[model], export)
    failures = [finding for finding in findings if not finding.is_fine]
    return Decision(not failures, [finding.sentence for finding in failures or findings] + remarks)


def _changed_inputs(new: Contender, old: Contender | None = None) -> Iterator[str]:
    if old is None:
        return
    for name in dict.fromkeys([*new.inputs, *old.inputs]):
        if new.inputs.get(name) != old.inputs.get(name):
            now, before = (side.inputs.get(name, "not read") for side in (new, old))
            yield f"The inputs differ: column {name!r} is {now} in the new model, and {before} in the old one."
    if set(new.outputs) != set(old.outputs):
        yield f"The outputs differ: the new model gives {new.outputs}, and the old one {old.outputs}."
    if new.click and old.click and new.click != old.click:
        yield f"The outputs differ: the new model predicts {new.click!r}, and the old one {old.click!r}."


def _raw_fields(model: Any) -> list[Any]:
    return [field for field in model.encoder.served_fields if field.name not in model.encoder.history_columns]


def _changed_units(sides: dict[str, Contender], of_rows: dict[str, float], ignored: list[str]) -> Iterator[Finding]:
    """The loss cannot show this if the rows have the new unit too, since the old model then looks the worse."""
    for name, size in of_rows.items():
        sizes = {f"the {role} model's": side.origin.sizes.get(name) for role, side in sides.items()}
        known = {whose: value for whose, value in sizes.items() if value} | {"these": size}
        if name not in ignored and max(known.values()) > _ANOTHER_UNIT * min(known.values()):
            where = ", ".join(f"{value:g} in {whose} rows" for whose, value in known.items())
            advice = "If that is meant, ignore it (`ignore=`, --ignore)."
            yield Finding(False, f"Column {name!r} seems to have changed its unit: it is about {where}. {advice}")


def _remarks_on_rows(sides: dict[str, Contender], is_seen: np.ndarray) -> Iterator[str]:
    if is_seen.any():
        count = "All" if is_seen.all() else f"{is_seen.sum():,}"
        yield (
            f"{count} of the {len(is_seen):,} rows are no evidence, and are left out: one of the models has trained on "
            "them, or on later rows of their log."
        )
    for role, side in sides.items():
        if not side.knows_its_rows:
            yield f"The {role} model does not remember all of its rows, so see to it that none of these is among them."


def _apparent_rate(
    model: Any,
    sides: dict[str, Contender],
    predictions: dict[str, np.ndarray],
    targets: np.ndarray,
    weights: np.ndarray,
    remarks: list[str],
) -> float:
    """A model's own rate, if the rows look sampled at it."""
    role = list(sides)[-1]  # the old one is trusted
    rate, logits = sides[role].negative_sample_rate, logit(predictions[role][:, 0].clip(1e-9, 1 - 1e-9))
    if not model.task.look_sampled(logits, {LABEL: targets, WEIGHT: weights}, rate):
        return 1.0
    remarks.append(
        f"The rows look sampled like the {role} model's, and are taken to have kept {rate:g} of their negatives. If "
        "they have not, say so (`negative_sample_rate=`, --negative-sample-rate)."
    )
    return rate


def _on_labels(
    model: Any, draws: Draws, weights: np.ndarray, group: Hashable, predictions: dict[str, np.ndarray]
) -> Iterator[Finding]:
    """Copies of a row are lucky together too."""
    groups = draws.originals if group is None else pd.factorize(hashes.of_cells(draws.table.column(group)))[0]
    targets = model.task.columns(draws.targets)
    for place, (name, task) in enumerate(model.task.by_name.items()):
        has_label = ~np.isnan(targets[name])
        rows = LabelledRows(task, targets[name][has_label].astype(float), weights[has_label], groups[has_label])
        new, old = (predictions[role][has_label, place] if role in predictions else None for role in ("new", "old"))
        for is_fine, sentence in rows.findings(np.asarray(new), old):
            yield Finding(is_fine, sentence if name is None else f"Task {name!r}: {sentence}")


def _on_exports(model: Any, table: Table, export: str | os.PathLike[str] | None) -> Iterator[Finding]:
    rows = table.sample(model.encoder.columns_in(table))
    rows = rows.iloc[:: len(rows) // _EXPORTED_ROWS + 1].reset_index(drop=True)
    expected = model.task.outputs(model.predict_logits(model.encoder.encode(rows), calibrated=True))

    def finding(name: str, client: Any) -> Finding:
        try:
            found = client()(rows, model.encoder)
            gap = max(np.abs(found[key] - values).max() / np.abs(values).max() for key, values in expected.items())
        except Exception as error:  # each runtime has its own kinds
            return Finding(False, f"The {name} export cannot score these rows: {str(error).strip()[:500]}")
        if not gap < 1e-3:
            return Finding(False, f"The {name} export does not give Python's scores: they differ by up to {gap:.1%}.")
        return Finding(True, f"Its {name} export gives Python's scores.")

    if not has_tensorflow():
        yield Finding(True, "Its exports are not checked, as TensorFlow is not installed.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        if export is None:
            model.export(export := Path(scratch, "export"))
        yield finding("SavedModel", lambda: SavedModelClient(contenders.saved_model_in(Path(export))))
    if (onnx := Path(export, "model.onnx")).exists():
        unchecked = Finding(True, "Its ONNX export is not checked, as onnxruntime is not installed.")
        yield finding("ONNX", lambda: OnnxClient(onnx)) if find_spec("onnxruntime") else unchecked
