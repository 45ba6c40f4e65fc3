"""Tables and helpers that several tests use."""

import json
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tensorflow as tf

import keras_ctr as kc
from keras_ctr.engine.quick_encoder import QuickEncoder
from keras_ctr.layers.lookup.field_embedding import embedding_of
from keras_ctr.parsing.times import read_seconds
from keras_ctr.serving.onnx.raw import described_inputs, encoder_model
from keras_ctr.serving.onnx.reader import OnnxReader
from keras_ctr.serving.saved_model.graph import input_specs
from keras_ctr.serving.saved_model.reader import Tables

ROOT = Path(__file__).parents[1]
BACKEND = keras.backend.backend()
# Of a check that fails within Keras's loop. JAX gives either, by whether the step was compiled.
RUN_ERROR = {"tensorflow": tf.errors.InvalidArgumentError, "jax": (ValueError, RuntimeError), "torch": ValueError}[
    BACKEND
]
# Arguments that make `CTRClassifier` run a single trial of each stage.
QUICK = {"l2": (1e-4, 1e-4, 0.002), "max_epochs": 4, "random_state": 0}
PLAIN = {"dropout": 0.0, "batch_norm": False}
ONE_START = {"scale": 1.0, "distillation": 0.3, "model_params": {"hidden_units": (16,)} | PLAIN}


def require(condition, reason):
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def kinds():
    return {
        "page": kc.fields.Hashed(16),
        "history": kc.fields.Sequence("item", max_length=4),
        "words": kc.fields.MultiValued(pooling="sum", weights="scores"),
        "genres": kc.fields.MultiValued(separator="|"),
    }


def mixed_table(rows=512, seed=0):
    """Every kind of field, under awkward names, with gaps."""
    rng = np.random.default_rng(seed)

    def lists(values):
        return [rng.choice(values, rng.integers(4)).tolist() for _ in range(rows)]

    X = pd.DataFrame(
        {
            "user id": rng.choice(["ann", "line\nbreak", 'a "quote"', "😀", "007", "7", None], rows),
            "item": rng.integers(12, size=rows),
            "价格": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(size=rows)),
            "a/b.c": rng.choice([1.0, 2.0, np.nan], rows),
            "A/B.C": rng.random(rows) < 0.5,
            7: pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(10**6, size=rows), "s"),
            "page": rng.integers(100, size=rows).astype(str),
            "history": lists(range(12)),
            "words": lists(["x", "y", "z"]),
            "genres": ["|".join(cell) for cell in lists(["drama", "war", "crime"])],
        }
    )
    X["scores"] = [rng.random(len(cell)).tolist() for cell in X["words"]]
    return X, (rng.random(rows) < np.where(X["item"] % 2, 0.7, 0.2)).astype(int)


def new_rows():
    """Rows for a model of `mixed_table`, with unseen and missing values and a long list."""
    X = mixed_table(24, seed=1)[0].astype({"item": "Int64"})
    X.loc[0, ["user id", "item", "价格", "a/b.c", "page", "genres"]] = ["new", 99, 1e12, 5.0, "new", "new|war"]
    X.loc[1, ["user id", "item", "价格", "a/b.c", 7, "page", "genres"]] = None
    X.at[2, "history"], X.at[3, "history"] = list(range(30)), None
    return X


def with_newcomers(X, column):
    """The rows with two ids that no saved model knows, of which one mostly clicks and the other seldom."""
    rng = np.random.default_rng(0)
    is_keen = rng.random(len(X)) < 0.5
    return X.assign(**{column: np.where(is_keen, "keen", "bored")}), rng.binomial(1, np.where(is_keen, 0.8, 0.2))


def request(frame, signature):
    """What a client sends for `frame`, from `signature.json` alone."""

    def cell(value, dtype):
        if pd.isna(value):
            return "" if dtype == "string" else np.nan
        return float(value) if dtype != "string" else value.isoformat() if hasattr(value, "isoformat") else str(value)

    columns = {}
    for name, spec in signature.items():
        values = frame.rename(columns=str)[name].tolist()
        if len(spec["shape"]) == 1:
            columns[name] = [cell(value, spec["dtype"]) for value in values]
        else:
            rows = [list(value) if np.ndim(value) else [] for value in values]
            width = spec["shape"][1] or max(map(len, rows))
            columns[name] = [[cell(v, spec["dtype"]) for v in row + [None] * (width - len(row))] for row in rows]
    return columns


def signature_of(export):
    return json.loads(Path(export, "signature.json").read_text(encoding="utf-8"))


def tensors(frame, signature):
    return {name: tf.constant(values, signature[name]["dtype"]) for name, values in request(frame, signature).items()}


def served(export, frame):
    outputs = tf.saved_model.load(str(export)).serve(tensors(frame, signature_of(export)))
    return tf.nest.map_structure(np.asarray, outputs)


def predict(model, X):
    return model.predict(X, verbose=0)


def table_of(model):
    model.settle()
    return embedding_of(model).table.numpy()


def python(*arguments, **options):
    """Runs a fresh process, which must end well."""
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
    return done


def assert_quick_agrees(encoder, *tables):
    """The quick encoder gives exactly the arrays of the ordinary one."""
    quick = QuickEncoder(encoder)
    for table in tables:
        theirs, ours = quick(table), encoder.transform(table)
        assert set(theirs) == set(ours)
        for key in ours:
            np.testing.assert_array_equal(theirs[key], ours[key], strict=True)


def assert_agree(encoder, frame):
    """The quick encoder and both exports encode `frame` as the ordinary encoder does."""
    assert_quick_agrees(encoder, frame, frame.to_dict("list"), frame[-1:])
    ours = encoder.transform(frame)
    assert_same_inputs(encoder, encoded_by_tensorflow(encoder, frame), ours)
    if not any(isinstance(field, kc.fields.Hashed) for field in encoder.served_fields):
        assert_same_inputs(encoder, encoded_by_onnx(encoder, frame), ours)


def encoded_by_tensorflow(encoder, frame):
    signature = {name: {"dtype": spec.dtype.name, "shape": spec.shape} for name, spec in input_specs(encoder).items()}
    return Tables(encoder).encode(tensors(frame, signature))


def encoded_by_onnx(encoder, frame, changes=()):
    """`changes` replace some inputs of the request."""
    reader = OnnxReader(encoder)
    session = session_of(encoder_model(reader).SerializeToString())
    inputs = onnx_request(frame, described_inputs(reader), encoder)
    inputs |= {name: np.array(changes[name], inputs[name].dtype) for name in changes}
    return dict(zip(reader.outputs, session.run(None, inputs)))


def onnx_request(frame, signature, encoder):
    """`request` for the ONNX file, to which dates and times as text go as Unix seconds."""
    frame = frame.rename(columns=str)
    for field in encoder.served_fields:
        if "Unix seconds" in signature.get(field.name, {}).get("terms", ""):
            frame[field.name] = unix_seconds(field, frame[field.name])
    return {
        signature[name]["input"]: np.array(values, object if signature[name]["dtype"] == "string" else float)
        for name, values in request(frame, signature).items()
    }


def unix_seconds(field, column):
    """A time without a zone becomes a moment at which the clocks of the field's zone showed its hour."""
    seconds, zoned = read_seconds(column, field.format, field.unit)
    if field.changes is None:
        return seconds
    moments = seconds[:, None] - np.unique(field.offsets)
    shown = moments + field.offsets[np.searchsorted(field.changes, moments, "right")]
    fitting = (shown // 3600 == seconds[:, None] // 3600).argmax(axis=1)
    return np.where(zoned, seconds, moments[np.arange(len(moments)), fitting])


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options)


def assert_same_inputs(encoder, theirs, ours):
    assert set(theirs) == set(ours)
    rows = len(next(iter(ours.values())))
    for key in ours:
        if not key.startswith("bag"):
            np.testing.assert_allclose(theirs[key], ours[key], atol=1e-5)
        elif key.endswith("_ids"):  # padding may stand anywhere, so each row's total weight is compared
            totals = np.zeros((2, rows, max(field.size for field in encoder.fields_)))
            for total, arrays in zip(totals, (ours, theirs)):
                weights = np.asarray(arrays[key.replace("ids", "weights")])
                np.add.at(total, (np.arange(rows)[:, None], np.asarray(arrays[key])), weights)
            np.testing.assert_allclose(*totals, atol=1e-5)


def fickle_log(rows, seed=0):
    """Each item is in or out of fashion for six hours, a user tires of one just seen, and sites differ for good."""
    rng = np.random.default_rng(seed)
    minutes, item, site = np.arange(rows) / 2, rng.integers(12, size=rows), rng.integers(4, size=rows)
    user = rng.integers(60, size=rows // 8 + 1).repeat(8)[:rows]
    X = pd.DataFrame({"time": pd.Timestamp("2025-03-01") + pd.to_timedelta(minutes, "min"), "user": user, "item": item})
    is_tired = pd.Series(minutes).groupby([user, item]).diff() < 60
    fashion = rng.normal(0, 1.5, (12, rows))[item, (minutes // 360).astype(int)]
    logits = fashion - 2 * is_tired.to_numpy() + 0.3 * site
    return X.assign(site=site), (rng.random(rows) < 1 / (1 + np.exp(-logits))).astype(int)
