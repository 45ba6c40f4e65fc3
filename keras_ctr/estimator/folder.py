"""The folder that `save` and `keras-ctr train` write: model.keras, metrics.json, history.zip and the exports."""

import json
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any

from keras_ctr._legacy import formats as legacy
from keras_ctr._system import atomic, libraries
from keras_ctr.exceptions import ModelWarning
from keras_ctr.history import file as history_file
from keras_ctr.history.transformer import History
from keras_ctr.models import CTRModel
from keras_ctr.models.file import is_replaceable, load_model
from keras_ctr.serving.onnx import files as onnx_files
from keras_ctr.serving.saved_model import files as saved_model
from keras_ctr.tasks import Binary

MODEL, FACTS, EXPORT, ONNX = "model.keras", "metrics.json", "saved_model", "model.onnx"
HISTORY, RECOMMENDER_FACTS = "history.zip", "recommender.json"


def prepare(folder: Path, onnx: bool = False, has_history: bool = False) -> None:
    """Finds out before training, and not after it, whether the folder can be written."""
    if (folder / RECOMMENDER_FACTS).exists():
        raise FileExistsError(f"{folder} holds a recommender, so it is not replaced. Remove it, or name another.")
    atomic.require_ours(folder / MODEL, is_replaceable, "keras_ctr model")
    atomic.require_ours(folder / FACTS, _are_our_facts, "file that `save` or `train` wrote")
    saved_model.require_replaceable(folder / EXPORT)
    if onnx:
        libraries.require_tensorflow("Exporting a model")
        atomic.require_ours(folder / ONNX, lambda file: _has_our_onnx(folder), "file that `save` or `train` wrote")
    if has_history:
        atomic.require_ours(folder / HISTORY, history_file.is_ours, "file that `save` or `train` wrote")
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def write(folder: Path, model: CTRModel, facts: dict[str, Any], onnx: bool = False) -> None:
    """All files change in one step. If an export fails, the model is still saved, so that the training is not lost."""
    history = model.encoder.history
    prepare(folder, onnx, history is not None)
    is_raw = onnx or not (_has_our_onnx(folder) and _starts_from_ids(folder / ONNX))
    onnx = onnx or _has_our_onnx(folder)  # left as it is, it would serve the earlier model
    name, failure = EXPORT, None
    with atomic.replacing(folder, obsolete=[HISTORY] if history_file.is_ours(folder / HISTORY) else []) as draft:
        model.save(draft / MODEL)
        saved_model.write_json(draft / FACTS, {"onnx": onnx, "has_history": history is not None} | facts)
        if history:
            write_history(draft, history)
        try:
            if libraries.has_tensorflow() or (folder / EXPORT).exists():
                model.export(draft / name)
            if onnx:
                onnx_files.require_replaceable(folder / (name := ONNX))
                model.export(draft / name, format="onnx", raw=is_raw)
        except Exception as error:
            failure = error
        if onnx and not onnx_files.has_room_for_signature(folder / ONNX):
            onnx_files.signature_path(draft / ONNX).unlink(missing_ok=True)
    if not (failure or (folder / EXPORT).exists()):
        warnings.warn(f"{folder} has no {EXPORT}/, as exporting needs TensorFlow.", ModelWarning, stacklevel=3)
    if failure:
        left = [folder / name, folder / ONNX] if onnx and name == EXPORT else [folder / name]
        stale = "".join(f" {path} is still the earlier model's." for path in left if path.exists())
        raise OSError(f"The model is saved in {folder / MODEL}, but its export failed: {failure}.{stale}") from failure


def write_history(folder: Path, history: History) -> None:
    with atomic.replacing(folder / HISTORY) as draft:
        draft.write_bytes(history.to_bytes())


def read(path: atomic.PathLike) -> tuple[CTRModel, dict[str, Any]]:
    """The model in a folder or a .keras file, and what is known of its training."""
    file = Path(path, MODEL) if Path(path).is_dir() else Path(path)
    model, beside = load_model(file), file.with_name(FACTS)
    has_facts = file.name == MODEL and beside.exists() and (Path(path).is_dir() or _are_our_facts(beside))
    facts = _read_facts(beside) if has_facts else {}
    if facts.get("has_history"):
        model.encoder.history = _read_history(file.with_name(HISTORY))
    if isinstance(model.task, Binary) and not model.classes:
        model.classes = facts.get("classes") or [0, 1]  # format version 1 kept them only beside the model
    own = {"classes": model.classes and list(model.classes), "negative_sample_rate": model.negative_sample_rate}
    return model, facts | {name: value for name, value in own.items() if value is not None}


def _read_history(file: Path) -> History:
    try:
        return History.from_bytes(file.read_bytes())
    except (ValueError, KeyError, zipfile.BadZipFile) as error:
        raise ValueError(f"{file} is no history that this version can read: {error}") from None


def _read_facts(file: Path) -> dict[str, Any]:
    try:
        return {"metrics": legacy.METRICS} | json.loads(file.read_bytes())
    except (ValueError, TypeError) as error:
        raise ValueError(f"{file} is not JSON that `save` or `train` wrote: {error}") from None


def parts(path: str) -> list[Path]:
    """What must not be overwritten, of the model at `path`."""
    folder = Path(path) if Path(path).is_dir() else Path(path).parent
    names = MODEL, FACTS, HISTORY, EXPORT, ONNX, onnx_files.signature_path(ONNX)
    return [folder / name for name in names] + ([] if Path(path).is_dir() else [Path(path)])


def _are_our_facts(file: Path) -> bool:
    return atomic.has_keys(file, "model", "classes", "negative_sample_rate")


def _starts_from_ids(file: Path) -> bool:
    """A raw file has its `signature` among its metadata."""
    schema = onnx_files.schema_path(file)
    return schema.is_file() and onnx_files.is_schema(schema) and b'{"inputs": ' not in file.read_bytes()


def _has_our_onnx(folder: Path) -> bool:
    """In format version 1, only the facts say so."""
    facts = folder / FACTS
    is_listed = facts.is_file() and _are_our_facts(facts) and _read_facts(facts).get("onnx") is True
    return (folder / ONNX).is_file() and (is_listed or onnx_files.is_ours(folder / ONNX))
