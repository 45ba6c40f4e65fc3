"""Milliseconds a request: the export on raw strings, against a SavedModel of the same FNN on ready ids."""

import json
import tempfile
import time

import numpy as np
import pandas as pd
import tensorflow as tf
from workload import HIDDEN, NAMES, SIZES, K, draw, full_encoder

import keras_ctr as kc

REQUESTS = 1000


def milliseconds(function, argument):
    start = time.perf_counter()
    function(argument).numpy()
    return 1000 * (time.perf_counter() - start)


def main(folder):
    model, on_ids = kc.models.FNN(full_encoder(SIZES), K, HIDDEN), tf.Module()
    model.export(f"{folder}/strings")
    on_ids.weights = [weight.value for weight in model.weights]
    on_ids.serve = tf.function(model, [{"ids": tf.TensorSpec([None, len(SIZES)], tf.int32)}])
    tf.saved_model.save(on_ids, f"{folder}/ids")
    loaded, results = {name: tf.saved_model.load(f"{folder}/{name}") for name in ("strings", "ids")}, {}
    for rows in (1, 1000):
        times = {"strings": [], "ids": []}
        for seed in range(REQUESTS // 20):
            frame = pd.DataFrame(draw(SIZES, rows, seed)[0], columns=NAMES)
            request = {
                "strings": {name: tf.constant(frame[name].astype(str).tolist()) for name in NAMES},
                "ids": {"ids": tf.constant(model.encoder.transform(frame)["ids"])},
            }
            for name in [*times] * 20:
                times[name].append(milliseconds(loaded[name].serve, request[name]))
        result = {f"{name}_p{q}": np.percentile(times[name][20:], q) for name in times for q in (50, 99)}
        results[f"{rows} rows"] = result | {"p50_ratio": result["strings_p50"] / result["ids_p50"]}
    return results


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print("RESULT", json.dumps(main(scratch)))
