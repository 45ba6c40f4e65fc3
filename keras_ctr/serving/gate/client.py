"""Scoring rows with an export, as a client does that goes by its signature."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr._system.libraries import tensorflow_for
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.timestamp import Timestamp
from keras_ctr.parsing import times
from keras_ctr.parsing.items import flatten, holds_lists
from keras_ctr.parsing.numbers import read_numbers
from keras_ctr.parsing.tokens import factorize
from keras_ctr.parsing.vectors import read_vectors

Signature = Mapping[str, Mapping[str, Any]]  # each column's `input`, `dtype` and `shape`


class SavedModelClient:
    """Opens the folder of a SavedModel of ours."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "signature.json").is_file():
            raise FileNotFoundError(f"{folder} is no SavedModel that keras_ctr wrote: it has no signature.json.")
        self.signature: Signature = json.loads((folder / "signature.json").read_bytes())
        self.origin = json.loads(file.read_bytes()) if (file := folder / "origin.json").exists() else {}
        self.tf = tensorflow_for("Opening a SavedModel")
        self.loaded = self.tf.saved_model.load(str(folder))
        self.outputs = list(self.loaded.signatures["serving_default"].structured_outputs)

    def __call__(self, rows: pd.DataFrame, encoder: FieldEncoder) -> dict[str, np.ndarray]:
        """The predictions by output. The `encoder` tells how the columns of `rows` are written."""
        inputs = {name: self.tf.constant(values) for name, values in _request(rows, encoder, self.signature).items()}
        outputs = self.loaded.signatures["serving_default"](**inputs)
        return {name: np.ravel(values) for name, values in outputs.items()}


class OnnxClient:
    """Opens an ONNX file that takes raw values."""

    def __init__(self, file: Path) -> None:
        import onnxruntime

        self.session = onnxruntime.InferenceSession(str(file))
        signature = json.loads(self.session.get_modelmeta().custom_metadata_map["signature"])
        self.signature, self.outputs = signature["inputs"], signature["outputs"]

    def __call__(self, rows: pd.DataFrame, encoder: FieldEncoder) -> dict[str, np.ndarray]:
        outputs = self.session.run(list(self.outputs.values()), _request(rows, encoder, self.signature))
        return dict(zip(self.outputs, map(np.ravel, outputs), strict=True))


def _request(rows: pd.DataFrame, encoder: FieldEncoder, signature: Signature) -> dict[str, np.ndarray]:
    fields = {name: field for field in reversed(encoder.served_fields) for name in field.inputs}
    fields |= {field.name: field for field in encoder.served_fields}
    return {spec["input"]: _input(rows[name], fields[name], spec) for name, spec in signature.items()}


def _input(column: pd.Series, field: Any, spec: Mapping[str, Any]) -> np.ndarray:
    if "Unix seconds" in spec.get("terms", ""):
        return _unix_seconds(column, field)
    if len(spec["shape"]) == 1:
        return _values(_as_written(column, field), spec["dtype"])
    if length := spec["shape"][1]:
        return read_vectors(column, length)
    items, lengths = flatten(column, field.separator, field.bracketed)
    padded = np.repeat(_values(pd.Series([None]), spec["dtype"])[None], len(column), 0).repeat(lengths.max() + 1, 1)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = _values(items.infer_objects(), spec["dtype"])
    return padded


def _values(column: pd.Series, dtype: str) -> np.ndarray:
    if dtype != "string":
        return read_numbers(column, money=True)[0].astype(float)
    codes, tokens = factorize(column)
    return tokens.to_numpy(zero_copy_only=False)[codes]


def _as_written(column: pd.Series, field: Any) -> pd.Series:
    """Python also takes dates and lists for a column that training had as text or as numbers."""
    if isinstance(field, Timestamp) and column.dtype.kind == "M":
        if field.unit:
            return pd.Series(_unix_seconds(column, field) * times.UNITS[field.unit])
        return column.map(lambda time: time.strftime(field.format) if field.format else time.isoformat(), "ignore")
    if getattr(field, "from_text", False) and holds_lists(column):
        items, lengths = flatten(column, field.separator, field.bracketed)
        cells = np.split(_values(items.infer_objects(), "string"), np.cumsum(lengths)[:-1])
        return pd.Series([("[{}]" if field.bracketed else "{}").format(field.separator.join(cell)) for cell in cells])
    return column


def _unix_seconds(column: pd.Series, field: Timestamp) -> np.ndarray:
    seconds, is_zoned = times.read_seconds(column, field.format, field.unit)
    shown = pd.DatetimeIndex(pd.to_datetime(seconds, unit="s"))
    moments = shown.tz_localize(field.timezone, np.ones(len(shown), bool), nonexistent="shift_forward")
    return np.where(is_zoned, seconds, times.seconds_of(moments.tz_convert("UTC")))
