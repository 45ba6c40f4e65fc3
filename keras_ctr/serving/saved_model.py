"""SavedModels that take raw values."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from keras_ctr import atomic
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields import Categorical, Numeric, Timestamp, schema
from keras_ctr.fields.base import Field
from keras_ctr.fields.categorical import CategoricalServer
from keras_ctr.fields.lists import ListField
from keras_ctr.layers.field_embedding import unchecked_call

if TYPE_CHECKING:
    from keras_ctr.models import CTRModel

__all__ = ["publish"]

OUTPUT = "probability"


class EncoderServer(tf.Module):
    """`FieldEncoder.encode` in TensorFlow: from a tensor for each column to a model's inputs."""

    def __init__(self, encoder: FieldEncoder) -> None:
        super().__init__()
        fields, lookups = encoder.fields_, list[tf.Module]()
        served = {name: spec for field in encoder.served_fields for name, spec in field.inputs.items()}
        withheld = {name: spec for field in fields for name, spec in field.inputs.items() if name not in served}
        categorical = [field for field in fields if isinstance(field, Categorical)]
        together = CategoricalServer(categorical, lookups) if categorical else None
        others = {field.name: field.server(lookups) for field in fields if field not in categorical}

        def encode(columns: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            rows = tf.shape(next(iter(columns.values())))[:1]
            columns = {name: tf.zeros(rows, spec.dtype) for name, spec in withheld.items()} | dict(columns)
            ids = together(columns) if together else None
            looked_up = dict(zip(categorical, tf.unstack(ids, axis=1) if together else [], strict=True))
            inputs = schema.assemble(
                fields, lambda f: looked_up[f] if f in looked_up else others[f.name](columns), tf.stack
            )
            whole = together and len(categorical) == sum(field.form == "id" for field in fields)
            return inputs | {"ids": ids} if whole else inputs  # spares taking them apart and joining them again

        self.encode, self.lookups = encode, lookups
        self.specs = lambda: {
            column: tf.TensorSpec(served[column].shape, served[column].dtype, name)
            for column, name in input_names(served).items()
        }


def input_names(columns: Iterable[str]) -> dict[str, str]:
    """A name that TensorFlow accepts for each column: its own where possible, and different in any letter case."""
    columns, names, taken = list(columns), {}, {"self"}
    for column in sorted(columns, key=lambda column: not re.fullmatch("[a-z][a-z0-9_]*", column)):
        name = re.sub("[^A-Za-z0-9_]+", "_", column).strip("_")
        name = name if name[:1].isalpha() else f"column_{name or columns.index(column)}"
        while name.lower() in taken:
            name += f"_{columns.index(column)}"
        names[column] = name
        taken.add(name.lower())
    return {column: names[column] for column in columns}


def require_replaceable(path: Path) -> None:
    if path.exists() and not (path / "saved_model.pb").exists() and (path.is_file() or any(path.iterdir())):
        raise FileExistsError(f"{path} exists and is no SavedModel, so the export will not replace it.")


def export(model: CTRModel, path: str | os.PathLike[str]) -> None:
    """Writes the SavedModel, its `signature.json`, and a `sample_request.json` for TensorFlow Serving."""
    require_replaceable(Path(path))
    server = EncoderServer(model.encoder)
    specs = server.specs()

    def probability(columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return unchecked_call(model, server.encode(columns))

    # `serve` owns the weights, so that it outlives the loaded object, as in `tf.saved_model.load(path).serve(…)`.
    root, serve = tf.Module(), tf.Module()
    # A concrete function checks its arguments once at each call, where a `tf.function` does so three times.
    root.serve, serve.__call__ = serve, tf.function(probability, [specs], autograph=False).get_concrete_function()
    signature = tf.function(lambda columns: {OUTPUT: probability(columns)}, [specs], autograph=False)
    # Only what scoring reads is saved, which leaves out the optimizer's state.
    serve.lookups, serve.weights = list(server.lookups), list(serve.__call__.variables)

    inputs = {
        column: {"input": spec.name, "dtype": spec.dtype.name, "shape": spec.shape.as_list()}
        for column, spec in specs.items()
    }
    example = {specs[c].name: [value] for field in model.encoder.served_fields for c, value in _example(field).items()}
    with atomic.replacing(path) as draft:
        tf.saved_model.save(root, str(draft), {"serving_default": signature})
        write_json(draft / "signature.json", inputs)
        write_json(draft / "sample_request.json", {"signature_name": "serving_default", "inputs": example})


def _example(field: Field) -> dict[str, Any]:
    """A typical value for each of a field's columns."""
    tokens = getattr(getattr(field, "vocabulary", field), "tokens", [])
    value: Any = tokens[0].as_py() if len(tokens) else ""
    if isinstance(field, ListField):
        values = [value, "1" if value else ""] if field.from_text else [[value], [1.0]]
        return dict(zip(field.inputs, values, strict=False))
    if isinstance(field, Numeric):
        value = repr(float(np.median(field.grid)))
    if isinstance(field, Timestamp):
        value = "2024-01-31T09:30:00Z"
    return {field.name: value if field.dtype == "string" else float(value or 0)}


def write_json(path: Path, data: Any) -> None:
    path.write_text(json.dumps(data, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def publish(model: CTRModel, folder: str | os.PathLike[str]) -> Path:
    """Exports `model` as the next numbered version in `folder`, where TensorFlow Serving looks for it.

    The version appears whole or not at all. Returns its path.
    """
    versions = [int(path.name) for path in Path(folder).glob("*") if path.name.isdecimal()]
    path = Path(folder, str(max(versions, default=0) + 1))
    model.export(path)
    return path
