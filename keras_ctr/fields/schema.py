"""Fitted fields as plain data: the saved format, and the arrays that a model is fed."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from keras_ctr import fields as kinds
from keras_ctr.fields.base import Field
from keras_ctr.fields.tokens import TEXT, compact

FORMAT_VERSION = 1

_ARRAYS: dict[str, Callable[[list[Any]], Any]] = {
    "tokens": lambda values: compact(pa.array(values, TEXT)),
    "counts": lambda values: np.array(values, np.int64),
    **dict.fromkeys(["edges", "grid", "positions"], lambda values: np.array(values, np.float64)),
}


def to_data(field: Field) -> dict[str, Any]:
    data = {"kind": type(field).__name__}
    for attribute in dataclasses.fields(field):
        if attribute.name != "shared":
            value = getattr(field, attribute.name)
            data[attribute.name] = value.tolist() if hasattr(value, "tolist") else value
    return data


def from_data(data: dict[str, Any]) -> Field:
    if data["kind"] not in kinds.__all__:
        raise ValueError(f"The model file has a field of the unknown kind {data['kind']!r}.")
    field = object.__new__(getattr(kinds, data["kind"]))
    for attribute in dataclasses.fields(field):
        if attribute.name in data:
            value = data[attribute.name]
            setattr(field, attribute.name, _ARRAYS[attribute.name](value) if attribute.name in _ARRAYS else value)
    return field


def dumps(fields: Sequence[Field]) -> list[str]:
    """One JSON text a field: Keras would otherwise visit each of millions of tokens when it saves and loads."""
    return [json.dumps(to_data(field), ensure_ascii=False) for field in fields]


def loads(texts: Sequence[str]) -> list[Field]:
    return link([from_data(json.loads(text)) for text in texts])


def check_version(version: int, source: str = "This model") -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{source} was saved in format version {version}, by a newer keras_ctr. "
            f"This one reads up to version {FORMAT_VERSION}: upgrade keras_ctr."
        )


def link(fields: list[Field]) -> list[Field]:
    """Points each `Sequence` at the field whose rows it shares."""
    by_name = {field.name: field for field in fields}
    for field in fields:
        if isinstance(field, kinds.Sequence):
            field.shared = by_name.get(str(field.shares))
            if not isinstance(field.shared, kinds.Categorical):
                raise ValueError(f"The sequence {field.name!r} shares {field.shares!r}, which is no Categorical field.")
    return fields


def bag_keys(index: int) -> tuple[str, str]:
    return f"bag_{index}_ids", f"bag_{index}_weights"


def assemble(fields: Sequence[Field], encode: Callable[[Field], Any], stack: Callable[..., Any]) -> dict[str, Any]:
    """Lays out what `encode` gives for each field as a model's inputs."""
    inputs = {}
    for key, form in (("ids", "id"), ("numbers", "number")):
        if columns := [encode(field) for field in fields if field.form == form]:
            inputs[key] = stack(columns, axis=1)
    for index, field in enumerate(fields):
        if field.form == "bag":
            inputs.update(zip(bag_keys(index), encode(field), strict=True))
    return inputs


def same_rows(first: Field, second: Field) -> bool:
    """Whether each row stands for the same values in both fields."""
    return (type(first), first.size) == (type(second), second.size) and all(
        first_array.equals(getattr(second, name))
        if name == "tokens"
        else np.array_equal(first_array, getattr(second, name))
        for name in ("tokens", "edges", "grid")
        if (first_array := getattr(first, name, None)) is not None
    )
