"""`save` and `kc.load`."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import QUICK

import keras_ctr as kc
from keras_ctr_cli import main


@pytest.mark.slow
def test_a_classifier_comes_back_whole_and_learns_on_alike(clicks, tmp_path):
    frame = clicks[0].assign(outcome=np.where(clicks[1], "clicked", "ignored"))
    options = QUICK | {"max_epochs": 1, "positive": "clicked", "negative_sample_rate": 0.5, "ignore": ["user"]}
    classifier = kc.CTRClassifier("fm", **options).fit(frame[:3000], "outcome", validation_data=frame[5000:])
    assert {"user", "outcome"}.isdisjoint(classifier.model_.encoder.summary().index)
    classifier.save(tmp_path / "model")
    loaded = kc.load(tmp_path / "model")
    assert loaded.get_params() == classifier.get_params() | {"ignore": ("user",)}
    for name in ("classes_", "feature_names_in_", "choices_", "validation_metrics_"):
        np.testing.assert_equal(getattr(loaded, name), getattr(classifier, name))
    pd.testing.assert_frame_equal(loaded.trials_, classifier.trials_)
    assert set(zipfile.ZipFile(tmp_path / "model" / "model.keras").namelist()) == {
        *("config.json", "metadata.json", "model.weights.h5")
    }

    frame.to_csv(tmp_path / "log.csv", index=False)
    assert main(["predict", str(tmp_path / "model"), str(tmp_path / "log.csv"), "--out", str(tmp_path / "p.csv")]) == 0
    assert_allclose(pd.read_csv(tmp_path / "p.csv")["probability"], classifier.predict_proba(frame)[:, 0], atol=1e-5)
    updated = [each.partial_fit(frame[3000:5000], "outcome").predict_proba(frame) for each in (classifier, loaded)]
    assert_allclose(*updated, atol=1e-5)
    assert (kc.serving.publish(loaded, tmp_path / "served") / "saved_model.pb").exists()

    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "metrics.json").write_text(json.dumps({"mine": 1}))
    with pytest.raises(FileExistsError, match="metrics.json"):
        classifier.save(tmp_path / "theirs")
    with pytest.raises(FileNotFoundError, match="has no model.keras"):
        kc.load(tmp_path / "theirs")
