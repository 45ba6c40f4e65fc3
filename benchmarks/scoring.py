"""Milliseconds a request on raw rows: `predict_proba` and the raw ONNX file, beside CatBoost's `predict_proba`.

It needs `pip install catboost`. Both libraries train at their defaults on a sample of each table, with early stopping.
The models are kept in `out/benchmarks/scoring`, and `--train` stops once they are there.
"""

import argparse
import pickle
import time
from pathlib import Path

import catboost
import numpy as np
import onnxruntime
import pandas as pd
from tasks import TASKS

import keras_ctr as kc

FOLDER = Path(__file__).parents[1] / "out" / "benchmarks" / "scoring"
TRAINING_ROWS = 10_000
ROUNDS, REQUESTS_A_ROUND = 10, 20
ONLY_IDS = ("employee", "frappe")


def trained(name):
    """Our classifier, CatBoost's and the test rows. It leaves the ONNX file in `FOLDER`."""
    path = FOLDER / f"{name}.pickle"
    if not path.exists():
        (X, y), validation, (test, _) = TASKS[name]()
        X, y = X[:TRAINING_ROWS], y[:TRAINING_ROWS]
        categories = [column for column in X if name in ONLY_IDS or X[column].dtype.kind not in "if"]
        theirs = catboost.CatBoostClassifier(cat_features=categories, verbose=0, allow_writing_files=False)
        theirs.fit(X, y, eval_set=validation, early_stopping_rounds=50)
        FOLDER.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps((kc.CTRClassifier(random_state=0).fit(X, y), theirs, test)))
    ours, theirs, test = pickle.loads(path.read_bytes())
    if not path.with_suffix(".onnx").exists():
        ours.model_.export(path.with_suffix(".onnx"), format="onnx", raw=True)
    return ours, theirs, test


def arrays_for(session, frame):
    """The request as ONNX Runtime takes it."""
    return {
        given.name: frame[given.name].astype(str).to_numpy(object)
        if given.type == "tensor(string)"
        else frame[given.name].to_numpy(float)
        for given in session.get_inputs()
    }


def measure(name):
    ours, theirs, test = trained(name)
    session = onnxruntime.InferenceSession(FOLDER / f"{name}.onnx")
    scorers = {
        "catboost": lambda frame, arrays: theirs.predict_proba(frame),
        "python": lambda frame, arrays: ours.predict_proba(frame),
        "onnx": lambda frame, arrays: session.run(None, arrays),
    }
    rng, results = np.random.default_rng(0), {}
    for rows in (1, 500):
        times = {scorer: [] for scorer in scorers}
        for _ in range(ROUNDS):  # the scorers take turns, so that a busy moment falls on all of them
            frames = [test.sample(rows, random_state=rng) for _ in range(1 + REQUESTS_A_ROUND)]
            first, *requests = [(frame, arrays_for(session, frame)) for frame in frames]
            for scorer, score in scorers.items():
                time.sleep(0.05)  # the threads of the one before stop spinning
                score(*first)
                for request in requests:
                    start = time.perf_counter()
                    score(*request)
                    times[scorer].append(1000 * (time.perf_counter() - start))
        results[name, rows] = {(s, f"p{q}"): np.percentile(times[s], q) for s in scorers for q in (50, 99)}
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["flights", "employee", "bank"])
    parser.add_argument("--train", action="store_true")
    arguments = parser.parse_args()
    for table in arguments.tables:
        print(f"{table}: CatBoost has {trained(table)[1].tree_count_} trees", flush=True)
    if not arguments.train:
        measured = {key: row for table in arguments.tables for key, row in measure(table).items()}
        print(pd.DataFrame(measured).T.round(2).to_string())
