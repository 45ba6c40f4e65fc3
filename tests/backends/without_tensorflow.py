"""A user's program, for an environment that has no TensorFlow."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import keras_ctr as kc
from keras_ctr_cli import main

assert importlib.util.find_spec("tensorflow") is None

X, y, _ = kc.datasets.make_clicks(1000, click_rate=0.3)
X = X[["site", "slot"]].assign(title=np.where(y, "Große 优惠 today", "Старая новость"))
encoder = kc.FieldEncoder({"title": kc.fields.Text()}, statistics=False)
with pytest.warns(kc.exceptions.LeakWarning):
    classifier = kc.CTRClassifier("fm", encoder, max_epochs=4, random_state=0).fit(X, y)
expected = classifier.predict_proba(X)
assert classifier.score(X, y) > 0.99

with pytest.warns(kc.exceptions.ModelWarning, match="has no saved_model/, as exporting needs TensorFlow"):
    classifier.save("model")
assert_allclose(kc.load("model").predict_proba(X), expected, atol=1e-6)
X.to_csv("rows.csv")
assert main(["predict", "model", "rows.csv", "--out", "scores.csv"]) == 0
assert_allclose(np.loadtxt("scores.csv", skiprows=1), expected[:, 1], atol=1e-5)

for refused, purpose in [
    (lambda: classifier.model_.export("export"), "Exporting a model"),
    (lambda: classifier.save("other", onnx=True), "Exporting a model"),
    (lambda: kc.FieldEncoder({"site": kc.fields.Hashed()}).fit_transform(X), "A Hashed field"),
]:
    with pytest.raises(ImportError, match=f"^{purpose} needs TensorFlow, which is not installed.$"):
        refused()
assert not Path("export").exists() and not Path("other").exists()
