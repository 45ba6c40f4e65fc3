"""Numbered versions, as TensorFlow Serving reads them."""

import json
import os
from pathlib import Path
from typing import Any

from keras_ctr._system import atomic
from keras_ctr.engine.trainer import trainer_of
from keras_ctr.serving.gate.decision import gate


def publish(model: Any, folder: str | os.PathLike[str], X: Any = None, y: Any = None, **options: Any) -> Path:
    """Exports `model` as the next numbered version in `folder`, where TensorFlow Serving looks for it.

    The version appears whole or not at all. Returns its path.

    Args:
        model: A model of the zoo, or a fitted estimator. Another Keras model cannot take raw values.
        folder: A local folder, which may hold earlier versions.
        X: Rows for `kc.gate`. With them, a model that the gate stops raises a `ValueError` with the reasons, and one
            that is the latest version already is not published again.
        y: Their labels, or the name of their column.
        **options: For `kc.gate`. Its `old` is by default the latest version.
    """
    model = trainer_of(model)  # Keras's own export would take ids
    versions = {int(path.name): path for path in atomic.local(folder).glob("*") if path.name.isdecimal()}
    latest, path = versions.get(max(versions, default=0)), Path(folder, str(max(versions, default=0) + 1))
    if X is None:
        if y is not None or options:
            raise ValueError("The gate needs rows to judge by: write `publish(model, folder, X, y)`.")
        model.export(path)
        return path
    if latest and _id_of(latest) == model.get_origin()["id"]:
        return latest
    with atomic.replacing(path) as draft:
        model.export(draft)
        if not (decision := gate(model, options.pop("old", latest), X, y, export=draft, **options)):
            raise ValueError(f"The gate has stopped the model, so it is not published. {' '.join(decision.reasons)}")
    return path


def _id_of(version: Path) -> str | None:
    return json.loads(file.read_bytes())["id"] if (file := version / "origin.json").exists() else None
