"""Writes the tiny files that pin a format version. Run it at the commit that is released: write.py FOLDER [MODEL …]"""

import inspect
import json
import pickle
import shutil
import sys
from pathlib import Path

import keras
import numpy as np
from support import kinds, mixed_table, new_rows, predict

import keras_ctr as kc
from keras_ctr.models.multi_task import MultiTaskModel
from keras_ctr_cli import main

FLAT_COLUMNS = ["user id", "item", "价格", 7, "genres"]


def small(name, encoder):
    model = getattr(kc.models, name)
    sizes = {"hidden_units": (8,), "second_units": (8,), "gate_units": 2, "head_dim": 2, "cin_units": (2, 2)}
    taken = inspect.signature(model).parameters
    if issubclass(model, MultiTaskModel):
        kinds = {"click": "binary", "buy": "binary" if name == "ESMM" else "regression"}
        return model(encoder, kinds, 2, (4,), stddev=0.5, **({} if name == "ESMM" else {"tower_units": (2,)}))
    return model(encoder, 2, stddev=0.5, **{key: value for key, value in sizes.items() if key in taken})


def write_models(folder, X, y):
    encoder = kc.FieldEncoder(kinds(), training_only=["A/B.C"]).fit(X)
    (folder / "encoder.pickle").write_bytes(pickle.dumps(encoder))
    (folder / "zoo").mkdir(exist_ok=True)
    for name in sys.argv[2:] or sorted(set(kc.models.__all__) - {"CTRModel"}):
        model = small(name, encoder)
        labels = {"click": y, "buy": y * (X["item"] > 5)} if model.task.shape else y
        model.fit(X, labels, batch_size=128, verbose=0)
        kc.calibrate(model, X, labels)
        model.save(folder / "zoo" / f"{name}.keras")
        if name == "FNN":
            model.save_weights(folder / "FNN.weights.h5")
        yield name, np.hstack(keras.tree.flatten(predict(model, new_rows())))


def write_classifier(folder, X, y):
    X = X.assign(count=(1e4 ** np.linspace(0, 1, len(X))).astype(int))
    options = {"model_params": {"embedding_dim": 2, "hidden_units": (4,)}, "max_epochs": 2, "random_state": 0}
    classifier = kc.CTRClassifier(encoder=kc.FieldEncoder(kinds()), l2=(1e-4, 1e-4, 0.002), **options)
    classifier.fit(X, np.where(y, "yes", "no"))
    (folder / "classifier.pickle").write_bytes(pickle.dumps(classifier))
    return classifier.predict_proba(new_rows().assign(count=range(0, 2400, 100)))[:, 1:]


def write_regressor(folder, X, y):
    regressor = kc.CTRRegressor("fm", max_epochs=2, random_state=0, model_params={"embedding_dim": 2})
    regressor.fit(X[FLAT_COLUMNS[:2]], 1000 * y + X["item"]).save(folder / "regressor")
    shutil.rmtree(folder / "regressor" / "saved_model")
    return regressor.predict(new_rows())


def later_kinds():
    """Columns of the kinds that format 2 brought."""
    rng = np.random.default_rng(0)
    X = {"title": [" ".join(words) for words in rng.choice(list("abcdef"), (200, 7))], "content": rng.random((200, 3))}
    return X | {"seconds": 1_700_000_000 + rng.integers(10**6, size=200), "id": rng.integers(20, size=200)}


def write_later_kinds(folder, y):
    X, fields = later_kinds(), {"pair": kc.fields.Cross(["id", "seconds"])}
    model = small("FNN", kc.FieldEncoder(fields, statistics=True).fit(X, y[:200]))
    assert model.encoder.summary()["kind"].tolist() == ["Text", "Vector", "Timestamp", "IdAndNumber", "Cross"]
    model.save(folder / "kinds.keras")
    return predict(model, X)[:24]


def write_command_folder(folder, X, y):
    log = folder / "log.csv"
    X[FLAT_COLUMNS].assign(y=np.where(y, "yes", "no")).to_csv(log, index=False)
    options = ["--label", "y", "--model", "fm", "--seed", "0", "--max-epochs", "2", "--negative-sample-rate", "0.5"]
    shutil.rmtree(folder / "trained", ignore_errors=True)
    assert main(["train", str(log), "--out", str(folder / "trained"), *options]) == 0
    log.unlink()
    return predict(kc.load_model(folder / "trained" / "model.keras"), new_rows())


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    folder, (X, y) = Path(sys.argv[1]), mixed_table()
    folder.mkdir(exist_ok=True)
    predictions = dict(write_models(folder, X, y))
    predictions["classifier"] = write_classifier(folder, X, y)
    predictions["regressor"] = write_regressor(folder, X, y)
    predictions["kinds"] = write_later_kinds(folder, y)
    predictions["trained"] = write_command_folder(folder, X, y)
    (folder / "predictions.json").write_text(json.dumps({name: p.tolist() for name, p in predictions.items()}) + "\n")
