"""The folder that `keras-ctr train` writes: model.keras, metrics.json and saved_model/."""

from __future__ import annotations

import json
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from keras_ctr._system import atomic
from keras_ctr.loading import load_model
from keras_ctr.models import CTRModel
from keras_ctr.serving import saved_model

MODEL, FACTS, EXPORT = "model.keras", "metrics.json", "saved_model"


def prepare(folder: Path) -> None:
    """Finds out before training, and not after it, whether the folder can be written."""
    atomic.require_ours(folder / MODEL, _is_our_model, "keras_ctr model")
    atomic.require_ours(folder / FACTS, _are_our_facts, "file that `train` wrote")
    saved_model.require_replaceable(folder / EXPORT)
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def write(folder: Path, model: CTRModel, facts: dict[str, Any]) -> None:
    """The model is saved first, so that a failed export does not lose the training."""
    with atomic.replacing(folder / MODEL) as model_draft, atomic.replacing(folder / FACTS) as facts_draft:
        model.save(model_draft)
        saved_model.write_json(facts_draft, facts)
    try:
        model.export(folder / EXPORT)
    except Exception as error:
        stale = f" {folder / EXPORT} is still the earlier model's." if (folder / EXPORT).exists() else ""
        raise OSError(f"The model is saved in {folder / MODEL}, but its export failed: {error}.{stale}") from error


def read(path: str) -> tuple[CTRModel, dict[str, Any]]:
    """The model in a folder or a .keras file, and what is known of its training."""
    file = Path(path, MODEL) if Path(path).is_dir() else Path(path)
    model, beside = load_model(file), file.with_name(FACTS)
    facts: dict[str, Any] = {}
    if file.name == MODEL and beside.exists():
        try:
            facts = json.loads(beside.read_bytes()) if Path(path).is_dir() or _are_our_facts(beside) else {}
        except json.JSONDecodeError as error:
            raise ValueError(f"{beside} is not JSON: {error}") from None
    own = {"classes": model.classes and list(model.classes), "negative_sample_rate": model.negative_sample_rate}
    return model, facts | {name: value for name, value in own.items() if value is not None}


def parts(path: str) -> list[Path]:
    """What must not be overwritten, of the model at `path`."""
    folder = Path(path) if Path(path).is_dir() else Path(path).parent
    return [folder / name for name in (MODEL, FACTS, EXPORT)] + ([] if Path(path).is_dir() else [Path(path)])


def _is_our_model(file: Path) -> bool:
    if not zipfile.is_zipfile(file):
        return atomic.opening(file).startswith(b"PK")  # cut off, and of no use to anyone
    with zipfile.ZipFile(file) as archive:
        return "config.json" in archive.namelist() and b'"format_version"' in archive.read("config.json")


def _are_our_facts(file: Path) -> bool:
    return b'"negative_sample_rate"' in atomic.opening(file)
