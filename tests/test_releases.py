"""What a release saved opens whole, and scores as it did. `saved/write.py` wrote the files, at that release."""

import io
import json
import pickle
import zipfile

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved.write import FLAT_COLUMNS, later_kinds, small
from sklearn.metrics import roc_auc_score
from support import ROOT, mixed_table, new_rows, predict, served, with_newcomers

import keras_ctr as kc
from keras_ctr.fields.schema import FORMAT_VERSION
from keras_ctr_cli import main

SAVED = ROOT / "tests" / "saved"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="format {}".format)
def folder(request):
    return SAVED / f"format_{request.param}"


def expected(folder, name):
    return json.loads((folder / "predictions.json").read_text())[name]


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/zoo/*.keras")), ids=lambda p: f"{p.parts[-3]} {p.stem}")
def test_every_model(path):
    model = kc.load_model(path)
    outputs = keras.tree.flatten(model(model.encoder.transform(new_rows())))
    assert_allclose(np.hstack(outputs), expected(path.parents[1], path.stem), atol=1e-5)
    assert type(model).__name__ == path.stem and model.optimizer.iterations.numpy() == 4


def test_the_kinds_of_format_2():
    model = kc.load_model(SAVED / "format_2" / "kinds.keras")
    assert_allclose(predict(model, later_kinds())[:24], expected(SAVED / "format_2", "kinds"), atol=1e-5)


def test_the_folder_of_a_regressor():
    regressor = kc.load(SAVED / "format_2" / "regressor")
    assert_allclose(regressor.predict(new_rows()), expected(SAVED / "format_2", "regressor"), rtol=1e-5)


@pytest.mark.slow
def test_a_model_goes_on_training_and_exports(tmp_path):
    facts = json.loads((SAVED / "format_1" / "expected.json").read_text(encoding="utf-8"))
    model = kc.load_model(SAVED / "format_1" / "model.keras")
    assert_allclose(predict(model, facts["rows"]), facts["probabilities"], atol=1e-6)
    assert model.optimizer.iterations.numpy() == facts["steps"]
    assert np.isfinite(model.fit(*mixed_table(128), batch_size=128, verbose=0).history["loss"]).all()
    model.export(tmp_path / "export")
    assert_allclose(served(tmp_path / "export", new_rows()), predict(model, new_rows()), atol=1e-5)


def test_a_pickled_encoder_and_a_weights_file(folder):
    model = small("FNN", pickle.loads((folder / "encoder.pickle").read_bytes()))
    model.load_weights(folder / "FNN.weights.h5")
    assert_allclose(predict(model, new_rows()), expected(folder, "FNN"), atol=1e-5)


@pytest.mark.slow
def test_a_default_din_takes_the_weights_of_format_version_1(tmp_path):
    folder = SAVED / "format_1"
    model = small("DIN", pickle.loads((folder / "encoder.pickle").read_bytes()))
    model.fit(*mixed_table(128), batch_size=128, verbose=0)
    predict(model, new_rows())  # so that it has graphs of its earlier form
    model.load_weights(zipfile.ZipFile(folder / "zoo" / "DIN.keras").extract("model.weights.h5", tmp_path))
    assert_allclose(predict(model, new_rows()), expected(folder, "DIN"), atol=1e-5)
    assert model.optimizer.iterations.numpy() == 4

    whole = kc.load_model(folder / "zoo" / "DIN.keras")
    assert [weight.shape for weight in model.weights] == [weight.shape for weight in whole.weights]
    model.fit(*mixed_table(128), batch_size=128, verbose=0)
    assert not np.allclose(predict(model, new_rows()), expected(folder, "DIN"), atol=1e-5)
    model.save(tmp_path / "model.keras")
    assert_allclose(predict(kc.load_model(tmp_path / "model.keras"), new_rows()), predict(model, new_rows()), atol=1e-5)


def test_a_default_din_keeps_its_name_its_optimizer_and_what_is_frozen_with_such_weights():
    folder = SAVED / "format_1"
    model = small("DIN", pickle.loads((folder / "encoder.pickle").read_bytes()))
    model.name, model.parts.lookup.trainable = "mine", False
    model.compile(keras.optimizers.SGD())
    with pytest.warns(UserWarning, match="Skipping variable loading for optimizer"):
        model.load_weights(folder / "zoo" / "DIN.keras")
    assert_allclose(model(model.encoder.transform(new_rows())), expected(folder, "DIN"), atol=1e-5)
    assert model.name == "mine" and type(model.optimizer) is keras.optimizers.SGD and not model.parts.lookup.trainable


@pytest.mark.filterwarnings("ignore:Skipping nested container")
def test_a_default_din_stays_as_it_was_if_such_weights_do_not_fit():
    model = kc.models.DIN(pickle.loads((SAVED / "format_1" / "encoder.pickle").read_bytes()), 3, (8,))
    layers, config = model.layers, model.get_config()
    with pytest.raises(ValueError, match="could not be loaded"):
        model.load_weights(SAVED / "format_1" / "zoo" / "DIN.keras")
    assert model.layers == layers and model.get_config() == config


@pytest.mark.slow
def test_a_pickled_classifier(folder):
    classifier = pickle.loads((folder / "classifier.pickle").read_bytes())
    X = new_rows().assign(count=range(0, 2400, 100))
    assert_allclose(classifier.predict_proba(X)[:, 1:], expected(folder, "classifier"), atol=1e-5)
    assert list(classifier.classes_) == ["no", "yes"] and classifier.get_params()["max_epochs"] == 2
    X, y = with_newcomers(mixed_table(2000, seed=3)[0].assign(count=7), "user id")
    classifier.partial_fit(X[:1500], np.where(y[:1500], "yes", "no"))
    best = roc_auc_score(y[1500:], X["user id"][1500:] == "keen")
    assert roc_auc_score(y[1500:], classifier.predict_proba(X[1500:])[:, 1]) > best - 0.03
    assert classifier.kept_ == "updated"


def test_the_folder_of_the_command(folder, tmp_path, capsys):
    new_rows()[FLAT_COLUMNS].to_csv(tmp_path / "rows.csv")
    assert main(["predict", str(folder / "trained"), str(tmp_path / "rows.csv")]) == 0
    assert_allclose(pd.read_csv(io.StringIO(capsys.readouterr().out)), expected(folder, "trained"), atol=1e-5)
    classifier = kc.load(folder / "trained")
    assert_allclose(classifier.predict_proba(new_rows())[:, 1:], expected(folder, "trained"), atol=1e-5)
    assert list(classifier.classes_) == ["no", "yes"] and classifier.negative_sample_rate == 0.5
    assert "calibration_error" in classifier.validation_metrics_ and classifier.choices_["batch_size"]
    assert_allclose(served(folder / "trained" / "saved_model", new_rows()), expected(folder, "trained"), atol=1e-5)
