"""Fitted fields as plain data: the saved format."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from keras_ctr.fields.base import KINDS, Field

FORMAT_VERSION = 2


def to_data(field: Field) -> dict[str, Any]:
    data = {"kind": field.kind}
    for attribute in dataclasses.fields(field):
        is_absent = attribute.metadata.get("optional") and getattr(field, attribute.name) is None
        if attribute.metadata.get("saved", True) and not is_absent:
            data[attribute.name] = _plain(getattr(field, attribute.name))
    return data


def options_of(field: Field) -> dict[str, Any]:
    """As much of `to_data` as makes an unfitted field of the same kind."""
    kept = [a.name for a in dataclasses.fields(field) if a.init or a.metadata.get("reading") or a.name == "dtype"]
    return {"kind": field.kind} | {name: _plain(getattr(field, name)) for name in kept}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def from_data(data: dict[str, Any]) -> Field:
    if data["kind"] not in KINDS:
        raise ValueError(
            f"The model file has a field of the unknown kind {data['kind']!r}. If it is yours, import it first."
        )
    field = object.__new__(KINDS[data["kind"]])
    for attribute in dataclasses.fields(field):
        if attribute.name in data:
            value, load = data[attribute.name], attribute.metadata.get("load")
            setattr(field, attribute.name, value if load is None or value is None else load(value))
    return field


def dumps(fields: Sequence[Field]) -> list[str]:
    """One JSON text a field: Keras would otherwise visit each of millions of tokens when it saves and loads."""
    return [json.dumps(to_data(field), ensure_ascii=False) for field in fields]


def loads(texts: Sequence[str]) -> list[Field]:
    return link([from_data(json.loads(text)) for text in texts])


def check_version(version: int, source: str = "This model", newest: int = FORMAT_VERSION) -> None:
    if version > newest:
        raise ValueError(
            f"{source} was saved in format version {version}, by a newer keras_ctr. "
            f"This one reads up to version {newest}: upgrade keras_ctr."
        )


def link(fields: list[Field]) -> list[Field]:
    """Lets each field find the others that it depends on."""
    by_name = {field.name: field for field in fields}
    for field in fields:
        field.link(by_name)
    return fields


def digest(field: Field) -> int:
    """A number that is equal for two fields if each row stands for the same values in both."""
    hashed = hashlib.sha256(json.dumps([field.kind, field.name, field.size]).encode())
    for array in field.meaning():
        if isinstance(array, pa.Array):
            lengths = pc.binary_length(array).to_numpy().astype(np.int64)
            hashed.update(lengths)
            hashed.update(memoryview(pa.concat_arrays([array]).buffers()[2] or b"")[: lengths.sum()])
        else:
            hashed.update(np.asarray(array, np.float64).tobytes())
    return int.from_bytes(hashed.digest()[:7], "big")
