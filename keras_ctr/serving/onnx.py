"""ONNX models that take ids, each with the schema that says how to make them. docs/deployment.md has the format."""

from __future__ import annotations

import json
import os
from typing import Any

import tensorflow as tf

from keras_ctr._system import atomic
from keras_ctr.engine.trainer import Trainer
from keras_ctr.fields import schema

_OPSET = 17
_LARGEST_TABLE = 2_000_000_000  # bytes; an ONNX file is one protocol buffer


def export(model: Trainer, path: str | os.PathLike[str]) -> None:
    try:
        import tf2onnx
    except ImportError as error:
        raise ImportError("Exporting to ONNX needs the extra `onnx` of keras_ctr.") from error
    schema_path = atomic.local(path).with_suffix(".schema.json")
    atomic.require_ours(
        schema_path, lambda file: atomic.opening(file).startswith(b'{"format_version"'), "schema of ours"
    )
    embedding = model.parts.lookup
    if (size := 4 * embedding.table.value.shape.num_elements()) > _LARGEST_TABLE:
        raise ValueError(f"The table takes {size:,} bytes; the limit for ONNX is {_LARGEST_TABLE:,}.")
    specs = embedding.layout.specs()

    @tf.function(input_signature=list(specs.values()), autograph=False)
    def probability(*arrays: tf.Tensor) -> dict[str, tf.Tensor]:
        return model.task.named(model.parts.predict(dict(zip(specs, arrays, strict=True))))

    converted, _ = tf2onnx.convert.from_function(probability, list(specs.values()), _OPSET)
    if foreign := {node.op_type for node in converted.graph.node} - _standard_operators():
        raise ValueError(f"Model {model.name!r} uses operations that ONNX lacks: {sorted(foreign)}.")
    with atomic.replacing(path) as draft, atomic.replacing(schema_path) as schema_draft:
        draft.write_bytes(converted.SerializeToString())
        schema_draft.write_text(json.dumps(_describe(model), ensure_ascii=False), encoding="utf-8")


def _standard_operators() -> set[str]:
    import onnx

    return {operator.name for operator in onnx.defs.get_all_schemas()}


def _describe(model: Trainer) -> dict[str, Any]:
    layout, fields = model.parts.lookup.layout, []
    for form in layout.forms:
        for index in form.fields.tolist():
            field = model.encoder.table_fields[index]
            data = schema.to_data(field) | form.place_of(index) | field.client_facts()
            data["training_only"] = layout.slots[index].training_only
            del data["counts"]
            fields.append(data)
    return {"format_version": schema.FORMAT_VERSION, "output": model.task.output, "fields": fields}
