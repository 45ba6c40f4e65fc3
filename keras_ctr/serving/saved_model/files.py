"""The folder of a SavedModel."""

import json
import os
from pathlib import Path
from typing import Any

from keras_ctr._system import atomic
from keras_ctr.engine.trainer import Trainer


def require_replaceable(path: str | os.PathLike[str]) -> None:
    def is_ours(folder: Path) -> bool:
        return (folder / "saved_model.pb").exists() and (folder / "signature.json").exists()

    atomic.require_ours(path, is_ours, "SavedModel that keras_ctr wrote")


def export(model: Trainer, path: str | os.PathLike[str]) -> None:
    """Writes the SavedModel, with `signature.json`, `origin.json` and TensorFlow Serving's `sample_request.json`."""
    from keras_ctr.serving.saved_model import graph

    require_replaceable(path)
    specs = graph.input_specs(model.encoder)
    inputs: dict[str, dict[str, Any]] = {
        column: {"input": spec.name, "dtype": spec.dtype.name, "shape": spec.shape.as_list()}
        for column, spec in specs.items()
    }
    for field in model.encoder.served_fields:
        if getattr(field, "has_zone", None) is False:
            inputs[field.name]["has_zone"] = False
    example = {specs[c].name: [value] for field in model.encoder.served_fields for c, value in field.example().items()}
    with atomic.replacing(path) as draft:
        graph.save(model, draft)
        write_json(draft / "signature.json", inputs)
        write_json(draft / "origin.json", model.get_origin())
        write_json(draft / "sample_request.json", {"signature_name": "serving_default", "inputs": example})


def write_json(path: Path, data: Any) -> None:
    path.write_text(json.dumps(data, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
