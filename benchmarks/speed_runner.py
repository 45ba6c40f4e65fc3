"""Times one library on one model, in that library's own environment, and prints the result as JSON.

Usage: speed_runner.py LIBRARY MODEL VOCABULARY STEPS
"""

import json
import os
import resource
import sys
import tempfile
import time
import types

import numpy as np
from workload import BATCH, HIDDEN, NAMES, VOCABULARIES, K, draw, full_encoder

EPOCHS = 6


def time_fit(model, x, y, callback_class):
    """The seconds of the fastest epoch after the first, which other users of the machine disturbed least."""
    times = []

    class Timer(callback_class):
        def on_epoch_begin(self, epoch, logs=None):
            self.start = time.perf_counter()

        def on_epoch_end(self, epoch, logs=None):
            times.append(time.perf_counter() - self.start)

    model.fit(x, y, batch_size=BATCH, epochs=EPOCHS, verbose=0, callbacks=[Timer()])
    return min(times[1:])


def switch_off_update_check(package):
    """DeepCTR asks PyPI for its newest version on import, from a module that holds nothing else."""
    sys.modules[f"{package}.utils"] = types.SimpleNamespace(check_version=lambda version: None)


def ours(name, sizes, ids, y):
    import keras
    import pandas as pd

    import keras_ctr as kc

    encoder = full_encoder(sizes)
    x = encoder.transform(pd.DataFrame(ids, columns=NAMES))
    model = kc.models.FM(encoder, K) if name == "FM" else kc.models.FNN(encoder, K, HIDDEN)
    seconds = time_fit(model, x, y, keras.callbacks.Callback)
    held = sum(4 * np.prod(variable.shape, dtype=int) for variable in model.weights + model.optimizer.variables)
    return {"seconds": seconds, "state_gb": held / 1e9}


def ours_on_jax(*workload):
    os.environ["KERAS_BACKEND"] = "jax"
    return ours(*workload)


def ours_on_torch(*workload):
    os.environ["KERAS_BACKEND"] = "torch"
    return ours(*workload)


def dense_layers(name, sizes, ids, y):
    """The limit: FNN's dense layers in a bare loop, with the gradient that a table would need, as a graph or XLA."""
    import keras
    import tensorflow as tf

    z, labels = tf.random.normal((BATCH, 1 + len(sizes) * (K + 1))), tf.constant(y[:BATCH, None])
    model = keras.Sequential([*(keras.layers.Dense(units, "tanh") for units in HIDDEN), keras.layers.Dense(1)])
    model.build(z.shape)
    optimizer = keras.optimizers.Adam()

    def step(z):
        with tf.GradientTape() as tape:
            tape.watch(z)
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, model(z)))
        to_table, *gradients = tape.gradient(loss, [z, *model.trainable_weights])
        optimizer.apply(gradients, model.trainable_weights)
        return to_table

    def epoch(function):
        start = time.perf_counter()
        for _ in range(len(y) // BATCH):
            function(z).numpy()
        return time.perf_counter() - start

    functions = [tf.function(step, jit_compile=xla) for xla in (False, True)]
    return {"seconds": min(epoch(function) for function in functions for _ in range(EPOCHS))}


def stock_keras(name, sizes, ids, y):
    import keras
    from keras import ops

    inputs = keras.Input((len(sizes),), dtype="int32")
    z = keras.layers.Embedding(int(sizes.sum()), K + 1)(inputs)
    if name == "FM":
        pairs = ops.square(ops.sum(z[..., 1:], axis=1)) - ops.sum(ops.square(z[..., 1:]), axis=1)
        output = ops.sigmoid(ops.sum(z[..., :1], axis=1) + 0.5 * ops.sum(pairs, axis=1, keepdims=True))
    else:
        hidden = [keras.layers.Dense(units, "tanh") for units in HIDDEN]
        output = keras.Sequential([keras.layers.Flatten(), *hidden, keras.layers.Dense(1, "sigmoid")])(z)
    model = keras.Model(inputs, output)
    model.compile("adam", "binary_crossentropy")
    return {"seconds": time_fit(model, (ids + sizes.cumsum() - sizes).astype("int32"), y, keras.callbacks.Callback)}


def deepctr(name, sizes, ids, y):
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    switch_off_update_check("deepctr")
    import tensorflow as tf
    from deepctr.feature_column import SparseFeat
    from deepctr.models import FNN, DeepFM

    columns = [SparseFeat(column, int(size), K) for column, size in zip(NAMES, sizes)]
    build, hidden = (DeepFM, ()) if name == "FM" else (FNN, HIDDEN)
    model = build(columns, columns, dnn_hidden_units=hidden, l2_reg_embedding=0, l2_reg_linear=0)
    model.compile("adam", "binary_crossentropy")
    return {"seconds": time_fit(model, dict(zip(NAMES, ids.T)), y, tf.keras.callbacks.Callback)}


def deepctr_torch(name, sizes, ids, y):
    switch_off_update_check("deepctr_torch")
    from deepctr_torch.callbacks import History
    from deepctr_torch.inputs import SparseFeat
    from deepctr_torch.models import WDL, DeepFM

    columns = [SparseFeat(column, int(size), K) for column, size in zip(NAMES, sizes)]
    build, linear, hidden = (DeepFM, columns, ()) if name == "FM" else (WDL, [], HIDDEN)
    model = build(linear, columns, dnn_hidden_units=hidden, l2_reg_embedding=0, l2_reg_linear=0)
    model.compile("adam", "binary_crossentropy")
    return {"seconds": time_fit(model, dict(zip(NAMES, ids.T)), y, History)}


def xlearn(name, sizes, ids, y):
    """xLearn has no callbacks: an epoch is the difference between a long run and a short one."""
    os.environ.setdefault("USER", "benchmark")
    import xlearn as xl

    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "train.libsvm")
        np.savetxt(path, np.column_stack([y, ids + sizes.cumsum() - sizes]), "%d" + " %d:1" * len(sizes))

        def run(epochs):
            model = xl.create_fm()
            model.setTrain(path)
            model.setQuiet()
            start = time.perf_counter()
            model.fit({"task": "binary", "k": K, "epoch": epochs, "nthread": os.cpu_count()}, path + ".model")
            return time.perf_counter() - start

        run(1)  # caches the parsed file
        return {"seconds": (run(11) - run(1)) / 10}


if __name__ == "__main__":
    library, name, vocabulary, steps = sys.argv[1:]
    sizes = VOCABULARIES[vocabulary]
    ids, y = draw(sizes, int(steps) * BATCH)
    result = globals()[library](name, sizes, ids, y)
    result["rows_per_second"] = len(y) / result.pop("seconds")
    result["peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print("\nRESULT", json.dumps(result), flush=True)
