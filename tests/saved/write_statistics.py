"""Writes the tiny files that pin label statistics, histories and used pickles: write_statistics.py FOLDER

Run it at the commit that is released. Everything is used before it is pickled, so that it holds what it has cached.
"""

import gzip
import pickle
import sys
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import simulated

import keras_ctr as kc

SMALL = {"embedding_dim": 2, "hidden_units": (4,)}
BRIEF = {"max_epochs": 2, "random_state": 0}
# A few rows and many rows may be encoded by different code.
SCORED_ROWS, MANY_ROWS = 40, 5000
USERS = ["user_1", "user_2", "visitor"]


def log(rows, seed):
    """Clicks that follow narrow ranges of the price, the month, single weeks, a shop and its size, and a cross."""
    effects, rng = np.random.default_rng(0).choice([-1.0, 1.0], (4, 400)), np.random.default_rng(seed)
    week, cents, shop = (rng.integers(size, size=rows) for size in (160, 130, 30))
    user, item = rng.integers(6, size=(2, rows))
    time = pd.Timestamp("2021-01-01") + pd.to_timedelta(7 * week, "D")
    seen = [rng.integers(6, size=length).tolist() for length in rng.integers(5, size=rows)]
    X = pd.DataFrame(
        {
            "time": time,
            "price": cents / 100 + 0.005,
            "shop": shop,
            "user": [f"user {number}" for number in user],
            "item": item,
            "shelf": item % 3,
            "seen": seen,
            "shelves": [[step % 3 for step in steps] for steps in seen],
            "tags": [rng.choice(list("xyz"), length).tolist() for length in rng.integers(3, size=rows)],
            "title": [" ".join(words) for words in rng.choice(list("abcd"), (rows, 3))],
            "content": rng.random((rows, 2)).tolist(),
        }
    )
    logit = 1.5 * effects[0, cents] + effects[1, time.month] + effects[2, week // 4] + 0.8 * effects[3, shop]
    logit += (shop - 15) / 5 + (-1) ** (user + item)
    return X, (rng.logistic(size=rows) < logit).astype(int)


def scored_rows():
    """New rows, of which one has unseen values and one has none."""
    X = log(SCORED_ROWS, seed=2)[0].astype({"shop": "Int64", "item": "Int64"})
    X.loc[0, ["time", "price", "shop", "user", "item"]] = [pd.Timestamp("2031-05-06 07:08"), 1e6, 99, "new", 99]
    X.loc[1, ["time", "price", "shop", "user", "item", "title"]] = None
    return X


def fields():
    return {
        "seen": kc.fields.Sequence("item", max_length=3),
        "shelves": kc.fields.Sequence("shelf", max_length=3),
        "title": kc.fields.Text(),
        "content": kc.fields.Vector(),
        "pair": kc.fields.Cross(["user", "price"]),
    }


def labels_for(name, X, y):
    amounts = 100.0 * y + X["shop"]
    by_name = {"classifier": np.where(y, "yes", "no"), "regressor": amounts}
    return (by_name | {"multi_task": pd.DataFrame({"click": y, "spend": amounts})})[name]


def scores_of(estimator, X):
    return estimator.predict_proba(X) if hasattr(estimator, "predict_proba") else np.asarray(estimator.predict(X))


def history_model(name, encoder):
    return getattr(kc.models, name)(encoder, **SMALL, side_fields={"seen": ["shelves"]}, stddev=0.5, learning_rate=0.05)


def own_model(encoder, arrays):
    """A user's plain Keras model on the lookup."""
    shapes = {key: (None,) if key.startswith("bag") else array.shape[1:] for key, array in arrays.items()}
    inputs = {key: keras.Input(shape, dtype=arrays[key].dtype, name=key) for key, shape in shapes.items()}
    w, v = kc.layers.FieldEmbedding(encoder, 2, unknown_rate=0.1, stddev=0.5)(inputs)
    logit = kc.layers.to_logit(kc.layers.mlp(kc.layers.BiasedFieldConcat()([w, v]), (4,), "dice"))
    model = keras.Model(inputs, keras.ops.sigmoid(logit + kc.layers.FMInteraction()(v)))
    model.compile(kc.optimizers.RowAdam(), "binary_crossentropy", metrics=[kc.metrics.AUC()])
    return model


def dump(value, path):
    path.write_bytes(gzip.compress(pickle.dumps(value), mtime=0))


def require_every_kind(encoder):
    sources = {type(source).__name__: source for source in encoder.statistics_.sources}
    assert sources["FineRank"].finer and sources["Spans"].spans and sources["Spans"].seasons
    assert {"Rank", "Cross"} <= set(sources) and "IdAndNumber" in set(encoder.summary()["kind"])
    assert any(" × " in name for name in encoder.statistics_.names)


def write_models(folder, X, y):
    encoder = kc.FieldEncoder(fields(), statistics=True)
    arrays = encoder.fit_transform(X, y)
    require_every_kind(encoder)
    encoded = encoder.transform(scored_rows())
    np.savez_compressed(folder / "encoded.npz", **encoded)
    for name in ("BST", "DIN"):
        model = history_model(name, encoder)
        model.fit(arrays, y, batch_size=256, verbose=0)
        if name == "BST":
            model.save(folder / "BST.keras")
        else:
            model.save_weights(folder / "DIN.weights.h5")
        yield name, model.predict(scored_rows(), verbose=0)

    model = own_model(encoder, arrays)
    model.fit(arrays, y, batch_size=256, verbose=0)
    model.save(folder / "own.keras")
    yield "own", model.predict(encoded, verbose=0)

    repr(encoder), encoder.fingerprint(), encoder.transform(log(MANY_ROWS, seed=3)[0])
    dump(encoder, folder / "encoder.pickle.gz")


def write_estimators(folder, X, y):
    flat = ["seen", "shelves", "shelf", "tags", "title", "content", "time", "price"]
    estimators = {
        "classifier": kc.CTRClassifier(encoder=kc.FieldEncoder(fields()), model_params=SMALL, **BRIEF),
        "regressor": kc.CTRRegressor(model_params=SMALL, ignore=flat, **BRIEF),
        "multi_task": kc.MultiTaskEstimator("sharedbottom", model_params=SMALL, ignore=flat, **BRIEF),
    }
    for name, estimator in estimators.items():
        estimator.fit(X, labels_for(name, X, y))
        scores_of(estimator, log(MANY_ROWS, seed=3)[0])
        yield name, scores_of(estimator, scored_rows())
        dump(estimator, folder / f"{name}.pickle.gz")
    require_every_kind(estimators["classifier"].model_.encoder)


def write_recommender(folder):
    events, items = simulated.purchases(users=300, items=40, shelf_size=10)
    ranker = kc.CTRClassifier(model_params=SMALL, max_epochs=8)
    recommender = kc.Recommender(time="time", ranker=ranker, random_state=0).fit(events, items=items)
    assert recommender.ranked_by_ == "ranker"
    recommender.recommend(USERS, k=3).to_json(folder / "recommended.json", orient="records")
    dump(recommender, folder / "recommender.pickle.gz")


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    folder, (X, y) = Path(sys.argv[1]), log(3000, seed=4)
    folder.mkdir(exist_ok=True)
    predictions = dict([*write_models(folder, X, y), *write_estimators(folder, X, y)])
    np.savez_compressed(folder / "predictions.npz", **predictions)
    write_recommender(folder)
