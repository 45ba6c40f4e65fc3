"""The files that `saved/write_statistics.py` wrote at commit 792df44: they score as they did, export and train on."""

import gzip
import pickle

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved.write_statistics import MANY_ROWS, USERS, history_model, labels_for, log, scored_rows, scores_of
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from support import ROOT, assert_agree, served, with_newcomers

import keras_ctr as kc

FOLDER = ROOT / "tests" / "saved" / "format_2_statistics"
ENCODED, EXPECTED = (dict(np.load(FOLDER / f"{name}.npz")) for name in ("encoded", "predictions"))
every_estimator = pytest.mark.parametrize("name", ["classifier", "regressor", "multi_task"])


def unpickled(name):
    return pickle.loads(gzip.decompress((FOLDER / f"{name}.pickle.gz").read_bytes()))


def assert_encodes_as_it_did(encoder):
    """A few rows and many rows may be encoded by different code."""
    few = scored_rows()
    for X in (few, pd.concat([few] * (MANY_ROWS // len(few)), ignore_index=True)):
        arrays = encoder.transform(X)
        assert set(arrays) == set(ENCODED)
        for key, array in ENCODED.items():
            assert_allclose(arrays[key][: len(few)], array, atol=1e-6, err_msg=key)
            assert arrays[key].dtype == array.dtype


def test_a_pickled_encoder_encodes_as_it_did_and_survives_another_round():
    encoder = unpickled("encoder")
    assert_encodes_as_it_did(encoder)
    assert_encodes_as_it_did(pickle.loads(pickle.dumps(encoder)))
    assert_encodes_as_it_did(kc.FieldEncoder.from_config(encoder.get_config()))
    assert all(word in repr(encoder) for word in ("IdAndNumber", "Cross", "user × item"))


@pytest.mark.slow
def test_the_exports_of_a_pickled_encoder_encode_as_it_does():
    assert_agree(unpickled("encoder"), scored_rows())


def test_bst():
    model = kc.load_model(FOLDER / "BST.keras")
    assert_encodes_as_it_did(model.encoder)
    assert_allclose(model(ENCODED), EXPECTED["BST"], atol=1e-5)
    assert model.optimizer.iterations.numpy() == 12


def test_a_default_din_takes_its_weights_file():
    model = history_model("DIN", unpickled("encoder"))
    model.load_weights(FOLDER / "DIN.weights.h5")
    assert_allclose(model(ENCODED), EXPECTED["DIN"], atol=1e-5)


@pytest.mark.slow
def test_a_users_own_keras_model_scores_as_it_did_and_trains_on():
    model, (X, y) = keras.saving.load_model(FOLDER / "own.keras"), log(512, seed=5)
    assert_allclose(model(ENCODED), EXPECTED["own"], atol=1e-5)
    losses = model.fit(unpickled("encoder").transform(X), y, batch_size=64, epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0] and model.optimizer.iterations.numpy() == 12 + 40


@every_estimator
def test_a_pickled_estimator_scores_as_it_did(name):
    estimator = unpickled(name)
    assert_allclose(scores_of(estimator, scored_rows()), EXPECTED[name], rtol=1e-5, atol=1e-5)
    assert estimator.choices_["batch_size"] and clone(estimator).get_params()["max_epochs"] == 2


@pytest.mark.slow
@every_estimator
def test_a_pickled_estimator_exports_and_learns_new_ids(name, tmp_path):
    estimator = unpickled(name)
    estimator.save(tmp_path / "folder")
    outputs = np.hstack(keras.tree.flatten(served(tmp_path / "folder" / "saved_model", scored_rows())))
    expected = EXPECTED[name][:, 1:] if name == "classifier" else EXPECTED[name].reshape(len(outputs), -1)
    assert_allclose(outputs, expected, rtol=1e-5, atol=1e-5)

    X, y = with_newcomers(log(2000, seed=5)[0], "user")
    estimator.partial_fit(X[:1500], labels_for(name, X[:1500], y[:1500]))
    scores = scores_of(estimator, X[1500:]).reshape(500, -1)
    best = roc_auc_score(y[1500:], X["user"][1500:] == "keen")
    assert estimator.kept_ == "updated" and roc_auc_score(y[1500:], scores[:, -1]) > best - 0.03


def test_a_pickled_recommender_recommends_as_it_did_and_takes_in_events():
    recommender, expected = unpickled("recommender"), pd.read_json(FOLDER / "recommended.json")
    found = recommender.recommend(USERS, k=3)
    assert_array_equal(found[["user", "item", "rank"]], expected[["user", "item", "rank"]])
    assert_allclose(found["score"], expected["score"], atol=1e-5)

    best = found["item"][0]
    recommender.update({"user": [USERS[0]], "item": [best], "time": [pd.Timestamp("2030-01-01")]})
    assert best not in set(recommender.recommend(USERS[0], k=3)["item"])
