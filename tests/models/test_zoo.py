"""The contract of every model in `kc.models`. A new model is picked up by its name there."""

import re
from functools import partial

import h5py
import keras
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from support import mixed_table, new_rows, predict, served, table_of
from zoo import build, every_model, labels_for, side_by_side

import keras_ctr as kc
from keras_ctr.layers.lookup.field_embedding import embedding_of

pytestmark = pytest.mark.slow


def gradients(model, X, y):
    with tf.GradientTape() as tape:
        outputs = keras.tree.flatten(model(model.encoder.transform(X), training=True))
        loss = sum(keras.losses.binary_crossentropy(y[:, None], output) for output in outputs)
    return tape.gradient(loss, model.trainable_weights)


def auc_on_a_planted_interaction(name, amount=1, **options):
    X = pd.DataFrame(np.random.randint(6, size=(4096, 3)), columns=["a", "b", "noise"])
    y = (X["a"] + X["b"]) % 2
    model = build(name, kc.FieldEncoder().fit(X), learning_rate=0.02, stddev=0.1, **options)
    model.fit(X[:3072], labels_for(name, amount * y[:3072]), batch_size=128, epochs=6, verbose=0)
    assert model._sparse_step
    return roc_auc_score(y[3072:], side_by_side(model(model.encoder.transform(X[3072:])))[:, 0])


@every_model
def test_it_learns_a_planted_interaction_in_clicks_unless_it_is_linear(name):
    auc = auc_on_a_planted_interaction(name)
    assert auc < 0.6 if name == "LR" else auc > 0.95


@pytest.mark.parametrize("name", ["FM", "FNN", "DeepFM"])
def test_it_learns_a_planted_interaction_in_large_amounts(name):
    """Only the head depends on the task, so pairs, a network and their sum stand for all."""
    assert auc_on_a_planted_interaction(name, 1e6, task="regression") > 0.95


@every_model
@pytest.mark.parametrize("columns", [["item"], ["价格", "other"]], ids=["one field", "numbers only"])
def test_it_takes_the_smallest_tables(name, columns):
    X, y = mixed_table(64)
    X = X.assign(other=np.random.rand(64))[columns]
    model = build(name, kc.FieldEncoder().fit(X))
    assert np.isfinite(model.fit(X, labels_for(name, y), batch_size=64, epochs=2, verbose=0).history["loss"]).all()
    graph = tf.function(lambda: gradients(model, X, y), autograph=False).get_concrete_function().graph
    products = [op for op in graph.get_operations() if re.search("MatMul|Einsum|Softmax", op.type)]
    assert not [op.name for op in products for tensor in (*op.inputs, *op.outputs) if 0 in tensor.shape]


@every_model
def test_it_takes_all_kinds_and_the_transfer_and_is_the_same_everywhere(name, mixed_fm, tmp_path, xla):
    (X, y), new = mixed_table(), new_rows()
    model, transfer = build(name, mixed_fm.encoder), kc.callbacks.FMWeightTransfer(mixed_fm)
    model.fit(X, labels_for(name, y), epochs=0, verbose=0, callbacks=[transfer])
    copied = table_of(mixed_fm)[:, 1 - embedding_of(model).field_bias :][:, : table_of(model).shape[1]]
    assert_array_equal(table_of(model)[:, : copied.shape[1]], copied)

    model.fit(X, labels_for(name, y), batch_size=256, verbose=0, callbacks=[transfer])
    for weight, gradient in zip(model.trainable_weights, gradients(model, X, y), strict=True):
        assert gradient is not None and np.any(tf.convert_to_tensor(gradient)), weight.path

    expected, encoded = model.task.named(predict(model, new)), model.encoder.transform(new)
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "model.onnx", format="onnx")
    model.export(tmp_path / "export")
    found = [
        keras.saving.load_model(tmp_path / "model.keras")(encoded),
        onnxruntime.InferenceSession(tmp_path / "model.onnx").run(sorted(expected), encoded),
        served(tmp_path / "export", new),
    ]
    for outputs in found:
        assert_allclose(side_by_side(outputs), side_by_side(expected), atol=1e-5)


@pytest.mark.parametrize(
    "name, option", [("MaskNet", {"normalize_vectors": False}), ("FwFM", {"strength_initializer": "glorot_normal"})]
)
def test_the_published_variants_differ_from_the_default_and_survive_saving(name, option, mixed_fm, tmp_path):
    encoded, predictions = mixed_fm.encoder.transform(new_rows()), []
    for options in ({}, option):
        keras.utils.set_random_seed(0)
        model = build(name, mixed_fm.encoder, stddev=0.3, **options)
        predictions.append(model(encoded))
    model.save(tmp_path / "model.keras")
    assert not np.allclose(*predictions, atol=1e-3)
    assert_allclose(keras.saving.load_model(tmp_path / "model.keras")(encoded), predictions[1], atol=1e-6)


def test_afm_with_even_attention_starts_as_the_fm(mixed_fm):
    afm = build("AFM", mixed_fm.encoder)
    afm.fit(*mixed_table(), epochs=0, callbacks=[kc.callbacks.FMWeightTransfer(mixed_fm)])
    (attention,) = (layer for layer in afm.layers if isinstance(layer, kc.layers.AttentionalInteraction))
    attention.h.assign(0 * attention.h)
    assert_allclose(predict(afm, new_rows()), predict(mixed_fm, new_rows()), atol=1e-5)


def test_din_finds_the_candidate_in_a_history_where_the_mean_cannot():
    rng, rows = np.random.default_rng(0), 24_576
    histories = rng.integers(300, size=(rows, 20))
    y = rng.integers(2, size=rows)
    X = pd.DataFrame({"item": np.where(y, histories[:, 7], rng.integers(300, size=rows)), "seen": list(histories)})
    encoder = kc.FieldEncoder({"seen": kc.fields.Sequence("item")}).fit(X)
    aucs = {}
    forms = {"default": kc.models.DIN, "paper": partial(kc.models.DIN, attention_units=36), "mean": kc.models.DNN}
    for name, form in forms.items():
        model = form(encoder, 8, (32,), learning_rate=0.02, stddev=0.5, frequency_l2=0)
        model.fit(X[:20_480], y[:20_480], batch_size=256, epochs=8, verbose=0)
        aucs[name] = roc_auc_score(y[20_480:], predict(model, X[20_480:]))
    assert aucs["default"] > 0.9 and aucs["paper"] > 0.9 and aucs["mean"] < 0.75, aucs


def with_random_weights(model):
    """Parts that start at zero would hide a mistake."""
    for weight in model.trainable_weights:
        weight.assign(np.random.normal(0, 0.3, weight.shape))
    return model


@pytest.mark.parametrize("name, options", [("DIN", {}), ("DIN", {"attention_units": 4}), ("BST", {})])
def test_padding_does_not_change_a_model_of_histories(name, options, mixed_fm):
    model = with_random_weights(build(name, mixed_fm.encoder, unknown_rate=0, **options))
    encoded = model.encoder.transform(new_rows())
    padded = {key: np.pad(array, [(0, 0), (0, 9 * key.startswith("bag"))]) for key, array in encoded.items()}
    for training in (False, True):
        assert_allclose(model(padded, training=training), model(encoded, training=training), atol=1e-5)


def test_din_sums_a_history_as_the_paper_does(mixed_fm):
    model = build("DIN", mixed_fm.encoder, stddev=1.0, attention_units=36)
    (attention,) = (layer for layer in model.layers if isinstance(layer, kc.layers.TargetAttention))
    _, v, [(history, weights)] = model.look_up(model.encoder.transform(new_rows()[:2].assign(history=[[3], [3] * 4])))
    once, four_times = attention([tf.stack([v[0, 1]] * 2), history, weights])
    assert_allclose(four_times, 4 * once, rtol=1e-5)


@pytest.mark.parametrize("name", ["DIN", "BST"])
def test_a_side_field_belongs_to_the_steps_of_its_history(name, tmp_path):
    X = {"item": ["a", "b"], "shelf": ["x", "y"], "seen": [["a", "b"]] * 2, "shelves": [["x", "y"]] * 2}
    fields = {"seen": kc.fields.Sequence("item"), "shelves": kc.fields.Sequence("shelf")}
    encoder = kc.FieldEncoder(fields).fit(X)
    model = with_random_weights(build(name, encoder, side_fields={"seen": ["shelves"]}))
    for layer in model.layers:  # with order out of play, only the pairs of item and shelf can matter
        for weight in (weight for weight in layer.weights if weight.name in ("recency", "positions")):
            weight.assign(0 * weight)
    model.save(tmp_path / "model.keras")
    loaded = kc.load_model(tmp_path / "model.keras")
    assert_allclose(
        predict(loaded, X | {"seen": [["b", "a"]] * 2, "shelves": [["y", "x"]] * 2}), predict(model, X), 1e-5
    )
    assert not np.allclose(predict(loaded, X | {"shelves": [["y", "x"]] * 2}), predict(model, X), atol=1e-6)
    with pytest.raises(ValueError, match="names 'shelf', but the Sequence fields are"):
        build(name, encoder, side_fields={"seen": ["shelf"]})


def test_ffm_pairs_the_values_of_a_list_once_and_by_their_own_field(tmp_path):
    X = {"tags": [["a", "b"]], "site": ["s"]}
    model = kc.models.FFM(
        kc.FieldEncoder({"tags": kc.fields.MultiValued(pooling="sum", interact=True)}).fit(X), 2, stddev=1.0
    )
    a, b, site = table_of(model)[[2, 3, 6], 1:].reshape(3, 2, 2)
    across = (a[1] + b[1]) @ site[0]
    assert_allclose(model.predict_logits(model.encoder.transform(X)), a[0] @ b[0] + across, atol=1e-5)

    model.save_weights(tmp_path / "m.weights.h5")
    with h5py.File(tmp_path / "m.weights.h5", "r+") as file:  # as in format version 1
        del file["layers/field_embedding/vars/5"], file["layers/field_embedding/vars/digests"]
    model.load_weights(tmp_path / "m.weights.h5")
    assert_allclose(model.predict_logits(model.encoder.transform(X)), (a * b).sum() + across, atol=1e-5)


@pytest.mark.parametrize("name", ["NFM", "FiBiNET"])
def test_weights_from_before_the_default_dropout_of_vectors_load(name, tmp_path):
    X = {"user": ["ann", "bob"], "item": [3, 7]}
    encoder, model = kc.FieldEncoder().fit(X), getattr(kc.models, name)
    earlier, default = model(encoder, 2, (4,), stddev=1.0, embedding_dropout=0), model(encoder, 2, (4,))
    earlier.save_weights(tmp_path / "m.weights.h5")
    default.load_weights(tmp_path / "m.weights.h5")
    assert_allclose(default.predict(X, verbose=0), earlier.predict(X, verbose=0))


@pytest.mark.parametrize("name", ["NFM", "AFM", "FwFM", "FFM"])
def test_a_model_of_pairs_says_that_one_list_leaves_it_none(name):
    with pytest.warns(UserWarning, match="only field is the list 'tags'"):
        build(name, kc.FieldEncoder().fit({"tags": [["a", "b"]]}))
