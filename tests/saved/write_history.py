"""Writes the tiny files that pin a history's format: write_history.py FOLDER"""

import gzip
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import keras_ctr as kc

PAST, LATER = slice(0, 500), slice(500, 540)


def log():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"time": pd.date_range("2025-01-01", periods=540, freq="h")})
    X["user"], X["item"] = rng.choice(["ann", "bob", "cy"], len(X)), rng.integers(4, size=len(X))
    return X, (rng.random(len(X)) < 0.2 + 0.15 * X["item"]).astype(int)


if __name__ == "__main__":
    folder, (X, y) = Path(sys.argv[1]), log()
    folder.mkdir(exist_ok=True)
    history = kc.History("time", ["user", ("user", "item")], half_lives=["1D"], max_rows=100)
    classifier = kc.CTRClassifier("fm", history=history, label_delay="2D", max_epochs=1, random_state=0)
    classifier.set_params(model_params={"embedding_dim": 2}).fit(X[PAST], y[PAST])
    (folder / "history.zip").write_bytes(classifier.fitted_history_.to_bytes())
    (folder / "classifier.pickle.gz").write_bytes(gzip.compress(pickle.dumps(classifier), mtime=0))
    classifier.observe(X[LATER], y[LATER])
    columns = classifier.fitted_history_.transform(X[LATER])[classifier.fitted_history_.columns_]
    np.savez_compressed(folder / "expected.npz", columns=columns, scores=classifier.predict_proba(X[LATER]))
