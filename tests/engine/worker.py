"""A training job for test_distribute.py. Usage: worker.py single|mirrored|cluster RESULT_FILE"""

import json
import sys

import keras
import numpy as np
import tensorflow as tf

import keras_ctr as kc

mode, result = sys.argv[1:]
if mode == "mirrored":
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategies = {
    "mirrored": lambda: tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]),
    "cluster": tf.distribute.MultiWorkerMirroredStrategy,
}
strategy = strategies.get(mode, tf.distribute.get_strategy)()
index = strategy.cluster_resolver.task_id if mode == "cluster" else 0

keras.utils.set_random_seed(0)
X, y, _ = kc.datasets.make_clicks(40_960)
train, test = (X[:30_720], y[:30_720]), (X[30_720:], y[30_720:])
encoder = kc.FieldEncoder().fit(train[0])
with strategy.scope():
    fm, fnn = kc.models.FM(encoder, 4, frequency_l2=0.03), kc.models.FNN(encoder, 4, (8,), batch_norm=True)
# Unshuffled, the replicas' batches add up to those of one process, so no luck of the draw hides a difference.
fm.fit(*train, 1024, 4, verbose=0, shuffle=False)
history = fnn.fit(*train, 1024, 2, 0, [kc.callbacks.FMWeightTransfer(fm)], validation_data=test, shuffle=False).history
facts = {"val_auc": history["val_auc"][-1], "fm_auc": kc.report(test[1], fm.predict(test[0], verbose=0)).metrics["auc"]}
if not index:  # needs no other worker
    facts["auc"] = kc.report(test[1], fnn.predict(test[0], verbose=0)).metrics["auc"]
    fnn.save(result + ".keras")
    fnn.export(result + ".export")

with strategy.scope():
    several = kc.models.LR(encoder)
    several.compile(kc.optimizers.RowAdam(0.01, loss_scale_factor=8.0), steps_per_execution=3)
several.fit(*train, 4096, verbose=0)
facts["steps"] = int(several.optimizer.iterations.numpy())

labels = {"click": train[1], "spend": np.where(train[1], 1e3 + 1e3 * (train[0]["slot"] == train[0]["slot"][0]), np.nan)}
with strategy.scope():
    tasks = kc.models.SharedBottom(encoder, {"click": "binary", "spend": "regression"}, 4, (), (), learning_rate=0.05)
tasks.fit(train[0], labels, 1024, verbose=0, shuffle=False)
facts["spend_r2"] = 1 - np.nanvar(tasks.predict(train[0], verbose=0)["spend"][:, 0] - labels["spend"]) / np.nanvar(
    labels["spend"]
)

# Each worker brings rows of its own, and one has far fewer.
fm.fit(*(part[: 100 if index else 3000] for part in train), 512, verbose=0)
copies = [[copy.numpy() for copy in strategy.experimental_local_results(w.value)] for w in fm.weights + fnn.weights]
facts["copies_equal"] = all(np.array_equal(weight[0], weight[-1]) for weight in copies)
np.save(result + ".npy", np.concatenate([weight[0].ravel() for weight in copies]))

# What a step hands to the all-reduce, for two sizes of the table.
facts["reduced_bytes"], reduced = [], tf.Variable(0)
for buckets in (1000, 1_000_000):
    with strategy.scope():
        model = kc.models.FM(kc.FieldEncoder({"user": kc.fields.Hashed(buckets)}).fit(X), 4)
    reduce = model.optimizer._all_reduce_sum_gradients

    def counting(pairs, reduce=reduce):
        pairs = reduce(pairs)
        tensors = tf.nest.flatten([(g.values, g.indices) if isinstance(g, tf.IndexedSlices) else g for g, _ in pairs])
        reduced.assign(4 * tf.add_n([tf.size(tensor) for tensor in tensors]))
        return pairs

    model.optimizer._all_reduce_sum_gradients = counting
    model.fit(X[:256], y[:256], 256, verbose=0, shuffle=False)
    facts["reduced_bytes"].append(int(reduced))
with open(result, "w") as file:
    json.dump(facts, file)
