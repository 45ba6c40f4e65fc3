"""ONNX files: one that takes raw values, or one that takes ids, beside the schema that says how to make them."""

import importlib.util
import json
import os
import warnings
from pathlib import Path
from typing import Any

from keras_ctr._legacy import formats as legacy
from keras_ctr._system import atomic
from keras_ctr.engine.trainer import Trainer
from keras_ctr.exceptions import ModelWarning
from keras_ctr.fields import schema
from keras_ctr.serving.saved_model.files import write_json

_LARGEST_FILE = 2_000_000_000  # bytes; an ONNX file is one protocol buffer


def export(model: Trainer, path: str | os.PathLike[str], raw: bool = False) -> None:
    """Writes the model, from ids on or, with `raw`, from raw values on. docs/deployment.md has the formats."""
    if importlib.util.find_spec("tf2onnx") is None:
        raise ImportError("Exporting to ONNX needs the extra `onnx` of keras_ctr.")
    from keras_ctr.serving.onnx import network
    from keras_ctr.serving.onnx.raw import convert

    require_replaceable(path)
    _require_room("table", 4 * model.parts.lookup.table.value.shape.num_elements())
    if raw:
        converted = convert(model)
        _require_room("model", converted.ByteSize())
        with atomic.replacing(path) as draft:
            draft.write_bytes(converted.SerializeToString())
            _write_signature(path, {entry.key: json.loads(entry.value) for entry in converted.metadata_props})
        return

    atomic.require_ours(schema_path(path), is_schema, "schema of ours")
    converted = network.convert(model)
    outputs = [output.name for output in converted.graph.output]
    with atomic.replacing(path) as draft, atomic.replacing(schema_path(path)) as schema_draft:
        draft.write_bytes(converted.SerializeToString())
        schema_draft.write_text(json.dumps(_describe(model, outputs), ensure_ascii=False), encoding="utf-8")


def signature_path(path: str | os.PathLike[str]) -> Path:
    return atomic.local(path).with_suffix(".signature.json")


def schema_path(path: str | os.PathLike[str]) -> Path:
    return atomic.local(path).with_suffix(".schema.json")


def is_schema(file: Path) -> bool:
    return atomic.has_keys(file, "format_version", "fields")


def has_room_for_signature(path: str | os.PathLike[str]) -> bool:
    """Earlier releases wrote none, so a file in the way is no error."""
    beside = signature_path(path)
    try:
        atomic.require_ours(beside, lambda file: atomic.has_keys(file, "inputs", "origin"), "signature of ours")
    except FileExistsError as error:
        warnings.warn(str(error), ModelWarning, stacklevel=6)
        return False
    return True


def _write_signature(path: str | os.PathLike[str], metadata: dict[str, Any]) -> None:
    """For runtimes that cannot read a file's metadata."""
    if has_room_for_signature(path):
        with atomic.replacing(signature_path(path)) as draft:
            write_json(draft, metadata["signature"] | {"origin": metadata["origin"]})


def is_ours(file: Path, producer: str = "keras_ctr") -> bool:
    """An ONNX file starts with its version and then its producer, as field 2 of a protocol buffer."""
    return atomic.opening(file)[2:].startswith(bytes([0x12, len(producer)]) + producer.encode())


def require_replaceable(path: str | os.PathLike[str]) -> None:
    what = "ONNX file that keras_ctr wrote"
    atomic.require_ours(path, lambda file: is_ours(file) or is_ours(file, legacy.ONNX_PRODUCER), what)


def _require_room(what: str, size: int) -> None:
    if size > _LARGEST_FILE:
        raise ValueError(f"The {what} takes {size:,} bytes; the limit for ONNX is {_LARGEST_FILE:,}.")


def _describe(model: Trainer, outputs: list[str]) -> dict[str, Any]:
    layout, fields = model.parts.lookup.layout, []
    for form in layout.forms:
        for index in form.fields.tolist():
            field = model.encoder.table_fields[index]
            data = schema.to_data(field) | form.place_of(index) | field.client_facts()
            data["training_only"] = layout.slots[index].training_only
            fields.append({name: value for name, value in data.items() if name not in ("counts", "ages")})
    described = {"output": outputs[0], "outputs": outputs, "origin": model.get_origin(), "fields": fields}
    return {"format_version": schema.FORMAT_VERSION} | described
