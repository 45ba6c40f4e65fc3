"""A private name of Keras or TensorFlow may be renamed in any of their releases."""

import json

import keras
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import predict, python

import keras_ctr as kc
from keras_ctr._system import compat

# Renames within those libraries as they are imported, so that they work as they did.
RENAME = """
import sys, types
from importlib.machinery import SourceFileLoader

NAME, get_code = sys.argv[1], SourceFileLoader.get_code
changed = []

def renamed(part):
    if isinstance(part, types.CodeType):
        return part.replace(co_names=renamed(part.co_names), co_consts=renamed(part.co_consts))
    if isinstance(part, tuple):
        return tuple(map(renamed, part))
    if isinstance(part, str) and part == NAME:
        changed.append(part)
        return part + "_renamed"
    return part

def get_renamed_code(loader, module):
    code = get_code(loader, module)
    is_theirs = module.partition(".")[0] in ("keras", "tensorflow")
    return renamed(code) if is_theirs and NAME.encode() in loader.get_data(loader.path) else code

SourceFileLoader.get_code = get_renamed_code
"""
JOBS = """
import keras, keras_ctr as kc, tensorflow as tf
X, y, _ = kc.datasets.make_clicks(128, click_rate=0.3)

def fit(clipnorm=None, callbacks=None):
    keras.utils.set_random_seed(0)
    encoder = kc.FieldEncoder({"user": kc.fields.Hashed(120_000)}).fit(X)  # a table large enough for XLA
    model = kc.models.FM(encoder, 2, stddev=0.3, unknown_rate=0)
    model.compile(kc.optimizers.RowAdam(0.05, global_clipnorm=clipnorm))
    model.fit(X, y, 32, verbose=0, callbacks=callbacks)
    return model.get_table()[::97].tolist() + model.get_table()[:99].tolist()

def clip():
    return fit(clipnorm=0.01)

def stop():
    return fit(callbacks=[keras.callbacks.EarlyStopping("auc")])

def distribute():
    with tf.distribute.OneDeviceStrategy("CPU:0").scope():
        return fit()
"""
REPORT = """
import json
found = {"predictions": kc.load_model(sys.argv[2]).predict(X, verbose=0).tolist()}
for job in sys.argv[3:]:
    try:
        found[job] = globals()[job]()
    except (ImportError, ValueError) as error:
        found[job] = str(error)
assert changed
print(json.dumps(found))
"""
# For each name, the kinds of training that must give what they gave, and those that must be refused in these words.
NAMES = {
    "_backend_update_step": (["fit", "clip"], {}),
    "_clip_gradients": (["fit"], {"clip": "Clipping a sparse gradient needs Optimizer._clip_gradients"}),
    "_direction": (["fit"], {"stop": "Pass `mode='max'`"}),
    "_maybe_symbolic_build": (["fit"], {"distribute": "under a strategy needs Model._maybe_symbolic_build"}),
    "_symbolic_build": (["fit"], {"distribute": "under a strategy needs Model._symbolic_build"}),
    "_call_flat": (["fit"], {}),
    "EagerTensor": (["fit"], {}),
    "optimization_barrier": (["fit"], {}),
}


@pytest.fixture(scope="module")
def as_it_was(tmp_path_factory):
    """A saved model, and what it and the jobs give with no name changed."""
    jobs, path = {}, tmp_path_factory.mktemp("compat") / "model.keras"
    exec(JOBS, jobs)
    model = kc.models.FNN(kc.FieldEncoder().fit(jobs["X"]), 2, (4,), batch_norm=True)
    model.fit(jobs["X"], jobs["y"], verbose=0)
    model.save(path)
    return path, {"predictions": predict(model, jobs["X"]), "fit": jobs["fit"](), "clip": jobs["clip"]()}


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_renamed_name_stops_only_what_cannot_do_without_it(name, as_it_was):
    (path, expected), (working, refused) = as_it_was, NAMES[name]
    found = json.loads(python("-c", RENAME + JOBS + REPORT, name, path, *working, *refused).stdout)
    assert_array_equal(found["predictions"], expected["predictions"])
    for job in working:
        assert_allclose(found[job], expected[job], atol=1e-5)
    for job, message in refused.items():
        assert message in found[job]


def test_layers_are_found_at_any_depth():
    class Holder(keras.Layer):
        def __init__(self):
            super().__init__()
            self.alone, self.by_name = keras.layers.Dropout(0.1), {"inner": keras.layers.Dropout(0.2)}

        def call(self, x):
            return self.by_name["inner"](self.alone(x))

    shared = keras.layers.Dropout(0.3)
    model = keras.Sequential([keras.Input((1,)), shared, keras.Sequential([Holder(), shared])])
    assert sorted(layer.rate for layer in compat.layers_of(model, keras.layers.Dropout)) == [0.1, 0.2, 0.3]


@pytest.mark.parametrize("metric, higher_is_better", [(kc.metrics.AUC, True), (kc.metrics.NormalizedEntropy, False)])
def test_early_stopping_knows_which_way_a_metric_improves(metric, higher_is_better, clicks):
    X, y = (part[:256] for part in clicks)
    model = kc.models.LR(kc.FieldEncoder().fit(X))
    model.compile(metrics=[metric()])
    stop = keras.callbacks.EarlyStopping(metric().name, patience=9)
    values = model.fit(X, y, epochs=3, verbose=0, callbacks=[stop]).history[metric().name]
    assert stop.best == (max if higher_is_better else min)(values) != values[0]
