"""`keras-ctr demo`: the main job on a simulated click log, where the best possible score is known."""

import tempfile
from argparse import Namespace
from pathlib import Path

import keras
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from keras_ctr.callbacks import FMWeightTransfer
from keras_ctr.datasets import make_clicks
from keras_ctr.encoder import FieldEncoder
from keras_ctr.models import FM, FNN, CTRModel


def run(arguments: Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _demonstrate(Path(arguments.out or scratch, "saved_model"), arguments.rows)


def _demonstrate(export: Path, rows: int) -> None:
    if rows < 1000:
        raise ValueError(f"The demo needs at least 1,000 rows. Received: {rows}")
    keras.utils.set_random_seed(0)
    X, y, truth = make_clicks(rows)
    train, validation, test = slice(rows * 7 // 10), slice(rows * 7 // 10, rows * 8 // 10), slice(rows * 8 // 10, None)
    encoder = FieldEncoder().fit(X[train])
    print(f"A simulated click log of {rows:,} rows.\n{encoder!r}\n")
    predictions = {}

    def fit(name: str, model: CTRModel, *callbacks: keras.callbacks.Callback) -> CTRModel:
        print(f"Training {name} …", flush=True)
        stop = keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True)
        held_out = (X[validation], y[validation])
        model.fit(X[train], y[train], epochs=20, validation_data=held_out, callbacks=[stop, *callbacks], verbose=0)
        predictions[name] = model.predict(X[test], verbose=0)
        return model

    fm = fit("FM", FM(encoder))
    fnn = fit("FNN from the FM", FNN(encoder), FMWeightTransfer(fm))
    fit("FNN from random weights", FNN(encoder))
    predictions["best possible"] = truth[test]
    scores = {name: (roc_auc_score(y[test], p), log_loss(y[test], p)) for name, p in predictions.items()}
    print("\n" + pd.DataFrame(scores, ["test AUC", "log loss"]).T.round(4).to_string())

    fnn.export(export)
    _serve(export, X[test].head(3).reset_index(drop=True))


def _serve(export: Path, raw: pd.DataFrame) -> None:
    import tensorflow as tf

    raw.loc[1, "user"], raw.loc[2, "site"] = "someone_new", ""
    served = tf.saved_model.load(str(export)).serve({name: tf.constant(raw[name].tolist()) for name in raw})
    print(f"\nThe export in {export} scores raw rows, unseen and missing values too:")
    print(raw.assign(probability=served.numpy()[:, 0]).to_string())
