"""`fit`, `evaluate` and `predict` on what users bring."""

import logging
import warnings

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, roc_auc_score
from support import mixed_table, new_rows, predict, python, table_of

import keras_ctr as kc


def fm_for(X, **options):
    keras.utils.set_random_seed(0)
    return kc.models.FM(kc.FieldEncoder().fit(X), 4, **options)


def test_a_table_its_encoding_and_a_dataset_predict_alike(mixed_fnn):
    X = new_rows()
    expected, encoded = predict(mixed_fnn, X), mixed_fnn.encoder.transform(X)
    assert expected.shape == (len(X), 1) and np.isfinite(expected).all()
    for x in (
        encoded,
        dict(reversed(encoded.items())),
        tf.data.Dataset.from_tensor_slices(encoded).batch(5),
        X.to_numpy(),
    ):
        assert_allclose(predict(mixed_fnn, x), expected, atol=1e-6)
    assert_allclose(predict(mixed_fnn, X[3:4]), expected[3:4], atol=1e-6)
    assert predict(mixed_fnn, X[:0]).shape == (0, 1)


def test_evaluate_agrees_with_scikit_learn(mixed_fnn):
    X, y = mixed_table(seed=2)
    scores, p = mixed_fnn.evaluate(X, y, verbose=0, return_dict=True), predict(mixed_fnn, X)
    assert scores == pytest.approx({"loss": log_loss(y, p), "auc": roc_auc_score(y, p)}, abs=1e-3)


@pytest.mark.slow
def test_labels_in_any_form_give_the_same_model(clicks):
    X, y = (part[:256] for part in clicks)
    tables = []
    for labels in (y, 2 * y - 1, pd.Series(y > 0, index=np.arange(256)[::-1])):
        model = fm_for(X)
        model.fit(X, labels, batch_size=64, verbose=0)
        tables.append(table_of(model))
    assert_array_equal(tables[0], tables[1])
    assert_array_equal(tables[0], tables[2])


@pytest.mark.parametrize(
    "y, message",
    [
        ([1, 2, 3, 5], "found 1, 2, 3, 5"),
        ([-1, 0, 1, 1], "found -1, 0, 1"),
        ([1, 1, 1, 1], "only one class"),
        ([0, 1, None, 1], "missing.*row 2"),
        ([0, 1, 1], "3 labels for 4 rows"),
    ],
)
def test_bad_labels_show_what_was_found(y, message):
    X = pd.DataFrame({"a": list("abab")})
    with pytest.raises(ValueError, match=message):
        fm_for(X).fit(X, y, verbose=0)


def test_a_dataset_trains_and_its_labels_are_checked(clicks):
    X, y = (part[:512] for part in clicks)
    model = fm_for(X)
    dataset = tf.data.Dataset.from_tensor_slices((model.encoder.transform(X), y)).batch(128)
    losses = model.fit(dataset, epochs=3, validation_data=dataset, verbose=0).history["val_loss"]
    assert losses[-1] < losses[0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="Labels must be binary"):
        model.fit(dataset.map(lambda x, y: (x, 5 * y)), verbose=0)


@pytest.mark.slow
def test_inputs_of_unknown_rank_train_as_others_do(clicks):
    X, y = (part[:64] for part in clicks)
    tables = []
    for shape in (None, (None, X.shape[1])):
        model = fm_for(X)
        batch = model.encoder.transform(X), y
        signature = {"ids": tf.TensorSpec(shape, tf.int32)}, tf.TensorSpec([None])
        model.fit(tf.data.Dataset.from_generator([batch].__iter__, output_signature=signature), verbose=0)
        tables.append(table_of(model))
    assert_array_equal(*tables)


@pytest.mark.slow
def test_no_step_counts_after_the_last_batch_of_a_dataset_of_unknown_length(clicks):
    """The order of a graph's operations differs from one model to the next, so several are tried."""
    X, y = (part[:64] for part in clicks)
    for _ in range(8):
        model = fm_for(X)
        batches = tf.data.Dataset.from_tensors((model.encoder.transform(X), y)).filter(lambda *_: True)
        model.fit(batches, epochs=2, verbose=0)
        assert model.optimizer.iterations == 2


@pytest.mark.slow
def test_the_unknown_row_is_trained_though_no_value_is_rare():
    X = pd.DataFrame({"a": list("ab") * 512})
    model = fm_for(X)
    model.fit(X, X["a"] == "a", batch_size=128, verbose=0)
    assert table_of(model)[0, 0] != 0


def test_extreme_numbers_never_give_a_nan_loss():
    X = pd.DataFrame({"x": np.resize([1e12, -3.5, np.inf, -np.inf, np.nan, 1e308], 384), "same": 0.5, "none": np.nan})
    X["close"] = 1 + 1e-12 * np.arange(384)
    model = fm_for(X, learning_rate=0.05)
    history = model.fit(X, np.arange(384) > 200, batch_size=32, epochs=4, verbose=0).history
    assert np.isfinite(history["loss"]).all() and history["auc"][-1] > 0.95


@pytest.mark.slow
def test_integer_ids_and_counts_both_learn_with_no_override():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": rng.integers(100, size=12_288), "count": (1e6 ** rng.random(12_288)).astype(int)})
    logit = rng.normal(size=100)[X["id"]] + (np.log(X["count"]) - 7) / 3
    y = rng.logistic(size=len(X)) < logit
    model = fm_for(X[:8192])
    model.fit(X[:8192], y[:8192], epochs=5, verbose=0)
    assert roc_auc_score(y[8192:], predict(model, X[8192:])) > roc_auc_score(y[8192:], logit[8192:]) - 0.02


@pytest.mark.slow
def test_a_click_rate_of_a_thousandth():
    X, y, _ = kc.datasets.make_clicks(204_800, click_rate=0.001)
    model = fm_for(X)
    model.fit(X, y, batch_size=1024, epochs=2, verbose=0)
    p = predict(model, X)
    assert model.evaluate(X, y, verbose=0)[1] == pytest.approx(roc_auc_score(y, p), abs=0.002)
    assert p.mean() == pytest.approx(y.mean(), rel=0.15)
    assert np.isfinite(model.evaluate(X[:50], np.zeros(50), verbose=0)).all()


@pytest.mark.slow
def test_class_weights_are_sample_weights_and_a_split_validates(clicks):
    X, y = (part[:640] for part in clicks)
    tables = []
    for weights in ({"class_weight": {0: 1, 1: 3}}, {"sample_weight": 1 + 2 * y}):
        model = fm_for(X)
        assert "val_auc" in model.fit(X, y, batch_size=128, validation_split=0.2, verbose=0, **weights).history
        tables.append(table_of(model))
    assert_allclose(*tables, atol=1e-6)


@pytest.mark.parametrize("activation", ["gelu", "prelu", "dice"])
@pytest.mark.slow
def test_activations(activation, clicks, tmp_path):
    X, y = (part[:512] for part in clicks)
    model = kc.models.FNN(kc.FieldEncoder().fit(X), 4, (8, 8), activation, field_bias=False, learning_rate=0.02)
    losses = model.fit(X, y, batch_size=64, epochs=4, verbose=0).history["loss"]
    model.save(tmp_path / "m.keras")
    assert losses[-1] < losses[0]
    assert_allclose(predict(keras.saving.load_model(tmp_path / "m.keras"), X), predict(model, X))


@pytest.mark.slow
def test_many_models_in_one_process_warn_of_nothing(clicks, tmp_path, caplog):
    X, y = (part[:64] for part in clicks)
    tf.get_logger().addHandler(caplog.handler)
    with warnings.catch_warnings(record=True) as caught, caplog.at_level(logging.WARNING):
        warnings.simplefilter("always", UserWarning)
        for _ in range(6):
            model = fm_for(X)
            predict(model, X)
        model.save(tmp_path / "untrained.keras")
        assert list(keras.saving.load_model(tmp_path / "untrained.keras").fit(X, y, verbose=0).history) == [
            "auc",
            "loss",
        ]
    tf.get_logger().removeHandler(caplog.handler)
    assert not caplog.records and not [w for w in caught if w.category is UserWarning]


SEEDED = """
import socket
def refuse(*arguments): raise AssertionError("the network was touched")
socket.socket.connect = socket.getaddrinfo = refuse
import keras, keras_ctr as kc
keras.utils.set_random_seed(1)
X, y, _ = kc.datasets.make_clicks(512)
model = kc.models.FNN(kc.FieldEncoder().fit(X), 4, (8,), dropout=0.2)
model.fit(X, y, epochs=2, verbose=0)
print(model.predict(X, verbose=0).tobytes().hex())
"""


@pytest.mark.slow
def test_one_seed_gives_the_same_predictions_in_two_processes_without_a_network():
    assert python("-c", SEEDED).stdout == python("-c", SEEDED).stdout != ""
