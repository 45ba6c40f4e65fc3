"""What JAX and PyTorch must do as TensorFlow does. Run it as `KERAS_BACKEND=jax pytest tests/backends/contract.py`."""

import copy
import dataclasses
import json
import os
import signal

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import BACKEND, ONE_START, QUICK, ROOT, kinds, mixed_table, new_rows, predict, python, served, table_of
from zoo import build, every_model, labels_for, side_by_side

import keras_ctr as kc
from keras_ctr.backend import kernels, tensors
from keras_ctr.fields.base import Field
from keras_ctr.recipe.checkpoint import Checkpoint
from keras_ctr_cli import main

SAVED = ROOT / "tests" / "saved"
# It scores each file, then trains one of them for an epoch.
ON_TENSORFLOW = """
import pathlib, sys, numpy as np, keras_ctr as kc
from support import mixed_table, new_rows
from zoo import side_by_side
folder = pathlib.Path(sys.argv[1])
for path in folder.glob("*.keras"):
    model = kc.load_model(path)
    np.save(path.with_suffix(".theirs.npy"), side_by_side(model(model.encoder.transform(new_rows()))))
model = kc.load_model(folder / "start.keras")
model.fit(*mixed_table(), 128, verbose=0, shuffle=False)
model.save(folder / "trained.keras")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Models and their predictions, for TensorFlow to open."""
    return tmp_path_factory.mktemp("models")


def keep(model, path):
    model.save(path.with_suffix(".keras"))
    np.save(path.with_suffix(".ours.npy"), side_by_side(predict(model, new_rows())))


@every_model
def test_a_model_starts_from_the_fm_and_trains_every_weight(name, mixed_fm, folder):
    X, y = mixed_table()
    model, transfer = build(name, mixed_fm.encoder), kc.callbacks.FMWeightTransfer(mixed_fm)
    model.fit(X, labels_for(name, y), epochs=0, callbacks=[transfer])
    copied = table_of(mixed_fm)[:, 1 - model.parts.lookup.field_bias :][:, : table_of(model).shape[1]]
    assert_array_equal(table_of(model)[:, : copied.shape[1]], copied)

    before = [weight.numpy() for weight in model.trainable_weights]
    losses = model.fit(X, labels_for(name, y), 256, 8, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    assert not [
        weight.path for weight, start in zip(model.trainable_weights, before) if (weight.numpy() == start).all()
    ]
    keep(model, folder / name)


def test_tensorflow_scores_those_files_alike_and_takes_the_same_steps(folder):
    X, y = mixed_table()
    model = kc.models.DeepFM(kc.FieldEncoder(kinds()).fit(X), 4, (8,), unknown_rate=0, batch_norm=True)
    model.compile(kc.optimizers.RowAdam(0.01, kernel_decay=0.1, global_clipnorm=0.1))
    vectors = dict(enumerate(np.random.normal(2, 0.5, (12, 4))))  # so long that many logits pass 16
    kc.embeddings.load(model, "item", vectors, freeze=True)
    for _ in range(2):
        keep(model, folder / "start")
        model.fit(X, y, 128, verbose=0, shuffle=False)
    python("-c", ON_TENSORFLOW, folder, env=os.environ | {"KERAS_BACKEND": "tensorflow"}, cwd=ROOT / "tests")

    for path in folder.glob("*.ours.npy"):
        assert_allclose(np.load(str(path).replace(".ours", ".theirs")), np.load(path), atol=1e-5, err_msg=path.name)
    trained = kc.load_model(folder / "trained.keras")
    for theirs, ours in zip(trained.weights + trained.optimizer.variables, model.weights + model.optimizer.variables):
        assert_allclose(theirs.numpy(), ours.numpy(), rtol=1e-3, atol=1e-5, err_msg=ours.path)


@pytest.mark.filterwarnings("ignore:.*is `training_only`")
@pytest.mark.parametrize("path", sorted(SAVED.glob("*/zoo/*.keras")), ids=lambda p: f"{p.parts[-3]} {p.stem}")
def test_a_model_of_a_release_scores_as_it_did(path):
    expected = json.loads((path.parents[1] / "predictions.json").read_text())[path.stem]
    assert_allclose(side_by_side(predict(kc.load_model(path), new_rows())), expected, atol=1e-5)


def test_the_classifier_resumes_explains_and_exports(clicks, tmp_path, monkeypatch):
    (X, y), save = clicks, Checkpoint.save

    def save_then_stop(self, name, facts, weights):
        save(self, name, facts, weights)
        if name.startswith("network"):
            raise KeyboardInterrupt

    classifier = kc.CTRClassifier(**QUICK | ONE_START, checkpoint=tmp_path / "checkpoint")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_then_stop)
        classifier.fit(X[:5000], y[:5000])
    p = classifier.fit(X[:5000], y[:5000]).predict_proba(X[5000:])[:, 1]
    linear = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression()).fit(X[:5000], y[:5000])
    assert log_loss(y[5000:], p) < log_loss(y[5000:], linear.predict_proba(X[5000:]))
    scores = classifier.model_.evaluate(X[5000:], y[5000:], verbose=0, return_dict=True)
    assert scores == pytest.approx({"loss": log_loss(y[5000:], p), "auc": roc_auc_score(y[5000:], p)}, abs=1e-3)
    assert_allclose(expit(kc.explain.contributions(classifier, X[5000:5002]).sum(axis=1)), p[:2], atol=1e-5)

    classifier.save(tmp_path / "model")
    assert_allclose(served(tmp_path / "model" / "saved_model", X[5000:])[:, 0], p, atol=1e-5)
    origin = json.loads((tmp_path / "model" / "saved_model" / "origin.json").read_text())
    assert origin["id"] == classifier.model_.get_origin()["id"]


def test_classes_of_a_notebook_are_exported(tmp_path):
    @dataclasses.dataclass(eq=False)
    class Cents(Field):
        __module__, size = "__main__", 12

        def encode(self, read):
            return (2 + read.numbers(self.name) % 1 * 10 // 1).astype(np.int32)

    @keras.saving.register_keras_serializable("notebook")
    def bent(x):
        return x * keras.ops.sigmoid(x)

    class Mine(kc.models.CTRModel):
        __module__ = "__main__"

        def __init__(self, encoder, activation, **options):
            super().__init__(encoder, lambda w, v: keras.layers.Dense(1, activation)(v[:, 0]), 3, **options)

    X = {"price": [1.99, 2.5, 3.0]}
    model = Mine(kc.FieldEncoder({"price": Cents()}).fit(X), bent, stddev=1.0)
    model.export(tmp_path / "model.onnx", format="onnx", raw=True)
    found = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"price": np.array(X["price"], str)})[0]
    assert_allclose(found, predict(model, X), atol=1e-5)


def test_an_export_that_is_refused_says_why(mixed_fm, tmp_path):
    with pytest.raises(ValueError, match="Column 'page' is Hashed"):
        mixed_fm.export(tmp_path / "model.onnx", format="onnx", raw=True)
    assert not list(tmp_path.iterdir())


class Batches(keras.utils.PyDataset):
    def __init__(self, batches):
        super().__init__()
        self.batches = batches

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        return self.batches[index]


def as_tf_data(batches):
    signature = {"ids": tf.TensorSpec([None, 2], tf.int32)}, tf.TensorSpec([None])
    return tf.data.Dataset.from_generator(batches.__iter__, output_signature=signature)


def as_loader(batches):
    from torch.utils.data import DataLoader

    return DataLoader(batches, batch_size=None)


@pytest.fixture(scope="module")
def small(clicks):
    """A model, the state that it starts from, and four batches."""
    X, y = clicks[0][["device", "slot"]][:256], clicks[1][:256]
    model = kc.models.FM(kc.FieldEncoder().fit(X), 2, unknown_rate=0)
    model.fit(X, y, 64, verbose=0)
    batches = [(model.encoder.transform(X[start : start + 64]), y[start : start + 64]) for start in range(0, 256, 64)]
    variables = model.weights + model.optimizer.variables
    start = model.read_variables(variables)
    return model, lambda: model.write_variables(variables, start), (X, y), batches


@pytest.mark.parametrize("source", [Batches, iter, as_tf_data, as_loader])
def test_batches_of_a_user_train_as_a_table_does_and_a_bad_one_loses_nothing(source, small):
    model, reset, table, batches = small
    reset()
    model.fit(*table, 64, verbose=0, shuffle=False)
    expected = predict(model, table[0])
    reset()
    model.fit(source([(x, 2 * y - 1) for x, y in batches]), verbose=0, shuffle=False)
    assert_allclose(model.predict(source(batches), verbose=0), expected, atol=1e-6)

    x, y = batches[0]
    for bad, message in [((x, 5 * y), "Labels must be binary"), (({"ids": x["ids"] + 99}, y), "has ids from 0 to")]:
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
            model.evaluate(source([*batches, bad]), verbose=0)
    with pytest.raises(ValueError, match="has ids from 0 to"):
        model.train_on_batch(*bad)
    assert_allclose(predict(model, table[0]), expected, atol=1e-6)


def test_ctrl_c_leaves_the_model_as_it_was_after_a_whole_step(small):
    model, reset, (X, _), batches = small

    def interrupted():
        yield from batches[:3]
        signal.raise_signal(signal.SIGINT)
        yield from batches

    reset()
    with pytest.raises(KeyboardInterrupt):
        model.fit(interrupted(), verbose=0)
    steps, found = int(model.optimizer.iterations) - 4, predict(model, X)
    reset()
    model.fit(iter([*batches[:3], *batches][:steps]), verbose=0)
    assert steps in (3, 4)
    assert_allclose(found, predict(model, X), atol=1e-6)


@pytest.mark.parametrize("has_avx512", [False, True] if BACKEND == "torch" else [None])
def test_a_large_batch_has_the_gradients_of_the_step_of_keras(clicks, monkeypatch, has_avx512):
    """PyTorch takes other ways to large products. Adam's first mean is a tenth of the gradient."""
    if has_avx512 is not None:
        monkeypatch.setattr("keras_ctr.backend.torch.cpu._HAS_AVX512", has_avx512)
    X, y = (part[:4096] for part in clicks)
    model = kc.models.FNN(kc.FieldEncoder().fit(X), 8, (64, 32), unknown_rate=0, stddev=0.3)
    model.fit(X, y, epochs=0)
    twin = copy.deepcopy(model)
    twin.compile(keras.optimizers.SGD(1.0))
    start = [weight.numpy() for weight in model.trainable_weights]
    for each in (model, twin):
        each.train_on_batch(each.encoder.transform(X), y)
    means = [variable for variable in model.optimizer.variables if variable.name.endswith("_mean")]
    for mean, before, after in zip(means, start[1:], twin.trainable_weights[1:], strict=True):
        assert_allclose(mean.numpy() / 0.1, before - after.numpy(), atol=1e-6, err_msg=after.path)


@pytest.mark.parametrize("shape", [(30, 1), (150_000, 1), (40_000, 11)])
def test_a_write_changes_its_rows_and_no_others(shape):
    rng = np.random.default_rng(0)
    expected, values = rng.random((2, *shape), np.float32)
    rows = rng.permutation(len(expected))[len(expected) // 4 :].astype(np.int32)
    table = keras.Variable(expected.copy())
    kernels.write(table, keras.ops.array(rows), keras.ops.array(values.T[:, : len(rows)].copy()).T)
    expected[rows] = values[: len(rows)]
    assert_array_equal(table.numpy(), expected)


@pytest.mark.skipif(BACKEND != "torch", reason="only PyTorch has a gradient of ours for the lookup")
def test_the_lookup_has_a_second_derivative():
    import torch

    table = torch.ones(3, 2, requires_grad=True)
    (first,) = torch.autograd.grad(tensors.take(table, [2, 0, 2]).pow(3).sum(), table, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), table)
    assert second.tolist() == [[6, 6], [0, 0], [12, 12]]


def test_several_workers_are_refused(mixed_fm, monkeypatch, capsys):
    with (
        tf.distribute.OneDeviceStrategy("CPU:0").scope(),
        pytest.raises(ValueError, match="needs KERAS_BACKEND=tensorflow"),
    ):
        kc.models.FM(mixed_fm.encoder)
    monkeypatch.setenv("TF_CONFIG", "{}")
    assert main(["train", "log.csv", "--label", "y", "--out", "model"]) == 1
    assert "several workers" in capsys.readouterr().err
