"""Options of Keras and of the models that must take effect, or be refused."""

import copy
import multiprocessing
import os
import types

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from support import predict, python, table_of

import keras_ctr as kc
from keras_ctr.backend import cluster
from keras_ctr.optimizers import RowAdam


def trained(X, y, compiled=None, batch_size=64, **options):
    keras.utils.set_random_seed(0)
    model = kc.models.FM(kc.FieldEncoder().fit(X), 2, unknown_rate=0, frequency_l2=0.01)
    if compiled:
        model.compile(**compiled)
    model.fit(X, y, batch_size, verbose=0, shuffle=False, **options)
    return model


@pytest.fixture
def few(clicks):
    return clicks[0][["device", "slot"]][:256], clicks[1][:256]


@pytest.mark.slow
def test_class_weights_by_text_and_balanced(few):
    rate = few[1].mean()
    for given, meant in [({"1": 5}, {1: 5}), ("balanced", {0: 0.5 / (1 - rate), 1: 0.5 / rate})]:
        expected = table_of(trained(*few, sample_weight=[meant.get(label, 1) for label in few[1]]))
        assert_allclose(table_of(trained(*few, class_weight=given)), expected, atol=1e-6)
    with pytest.raises(ValueError, match="'yes'"):
        trained(*few, class_weight={"yes": 2})


@pytest.mark.parametrize("options, size", [({"gradient_accumulation_steps": 2}, 32), ({"loss_scale_factor": 64.0}, 64)])
@pytest.mark.slow
def test_accumulated_and_scaled_gradients_give_the_plain_steps(options, size, few, either_way):
    expected = table_of(trained(*few, {"optimizer": RowAdam(0.01)}))
    found = table_of(trained(*few, {"optimizer": RowAdam(0.01, **options)}, size))
    used = np.abs(expected[:, 0]) > 0
    assert_allclose(found[used], expected[used], atol=1e-4)


@pytest.mark.slow
def test_jit_compile_false_holds_also_after_a_copy(few, xla):
    for jit_compile in (False, "auto"):
        model = copy.deepcopy(trained(*few, {"jit_compile": jit_compile}, epochs=0))
        model.fit(*few, verbose=0)
        batch = model.encoder.transform(few[0]), few[1].astype("float32")
        graph = tf.function(model.train_step).get_concrete_function(batch).graph.as_graph_def()
        assert ("_XlaMustCompile" in str(graph)) == bool(jit_compile)
    assert model._sparse_step.scratch.dtype != tf.int32  # which would stay on the host of a GPU


@pytest.mark.parametrize("steps", [None, 3])
def test_keras_is_given_a_dataset_that_ends(steps, few, monkeypatch):
    """MLflow's autolog wraps `keras.Model.fit`, and reads all of it."""
    fit, lengths = keras.Model.fit, []

    def reading(model, x, **options):
        lengths.append(len(list(x.take(100))))
        return fit(model, x, **options)

    monkeypatch.setattr(keras.Model, "fit", reading)
    model = trained(*few, epochs=5, steps_per_epoch=steps)
    assert lengths[0] <= 6 and model.optimizer.iterations.numpy() == 5 * (steps or 4)


def test_a_forked_child_says_why_it_cannot_predict(mixed_fm):
    def child():
        with pytest.raises(RuntimeError, match="spawn"):
            mixed_fm.predict({})

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0


def test_an_evaluator_is_not_the_chief():
    assert not cluster.is_chief(types.SimpleNamespace(cluster_resolver=types.SimpleNamespace(task_type="evaluator")))
    assert cluster.is_chief(tf.distribute.get_strategy())


def test_l2_follows_a_rare_click_rate_after_a_copy_or_loaded_vectors():
    X, y, _ = kc.datasets.make_clicks(2000, click_rate=0.01)
    plain, loaded = (kc.models.FM(kc.FieldEncoder().fit(X), 2) for _ in range(2))
    copied, before = copy.deepcopy(plain), plain.penalty
    kc.embeddings.load(loaded, "slot", {"slot_0": [1, 2]})
    for model in (plain, loaded, copied):
        model.fit(X, y, epochs=0)
    assert plain.penalty == loaded.penalty == copied.penalty and plain.penalty.frequency < before.frequency / 3


@pytest.mark.parametrize(
    "optimizer", [lambda: keras.optimizers.SGD(0.5), lambda: RowAdam(0.05)], ids=["SGD", "RowAdam"]
)
@pytest.mark.slow
def test_a_nested_model_trains_as_it_does_alone(optimizer, few):
    tables = []
    for nested in (False, True):
        keras.utils.set_random_seed(0)
        model = outer = kc.models.FM(kc.FieldEncoder().fit(few[0]), 2, unknown_rate=0, stddev=1.0, l2=0.2)
        start = table_of(model)
        if nested:
            inputs = {"ids": keras.Input((2,), dtype="int32", name="ids")}
            outer = keras.Model(inputs, model(inputs))
        outer.compile(optimizer(), "binary_crossentropy")
        outer.fit(tf.data.Dataset.from_tensors((model.encoder.transform(few[0]), few[1])), verbose=0, shuffle=False)
        tables.append(table_of(model))
    assert_allclose(*tables, atol=1e-5)
    assert (np.abs(tables[1][0, 1:]) < 0.9 * np.abs(start[0, 1:])).all()  # only L2 moves the unknown row


@pytest.mark.parametrize("name", ["DeepFM", "FNN", "LR"])
def test_a_shrunken_copy_keeps_the_base_rate(name):
    X, y, _ = kc.datasets.make_clicks(4000, click_rate=0.02)
    fm = trained(X, y, batch_size=1000)
    model = getattr(kc.models, name)(fm.encoder, 2)
    model.fit(X, y, epochs=0, callbacks=[kc.callbacks.FMWeightTransfer(fm, 0.03)])
    assert predict(model, X).mean() == pytest.approx(y.mean(), rel=0.2)


def test_ids_are_dropped_at_their_rates_and_often_together():
    layer = kc.layers.FieldEmbedding([2] * 4, 1, unknown_rate=[0.01, 0.01, 0.02, 0])
    dropped = layer.prepare({"ids": tf.ones((400_000, 4), tf.int32)}, training=True)["ids"].numpy() == 0
    assert_allclose(dropped.mean(axis=0), [0.01, 0.01, 0.02, 0], rtol=0.05)
    assert (dropped[:, 0] & dropped[:, 1]).sum() > 0.1 * dropped[:, 0].sum()


def test_a_dict_as_embedding_dim_is_explained(mixed_fm):
    with pytest.raises(ValueError, match="one whole number.*'item': 8"):
        kc.models.FFM(mixed_fm.encoder, {"item": 8})


BRANCHING = """
import keras, tensorflow as tf, keras_ctr as kc
X, y, _ = kc.datasets.make_clicks(200)
model = kc.models.LR(kc.FieldEncoder().fit(X))
warming = keras.optimizers.schedules.CosineDecay(0.01, 10, warmup_target=0.02, warmup_steps=3)
def in_python(labels, predictions):
    return tf.ensure_shape(tf.numpy_function(lambda p: p.mean(), [predictions], tf.float32), [])
model.compile(kc.optimizers.RowAdam(warming), metrics=[in_python])
model.fit(X, y, 50, verbose=0, validation_data=(X, y))
model.fit(X, y, 50, verbose=0, steps_per_epoch=3)
print(int(model.optimizer.iterations))
"""


@pytest.mark.slow
def test_a_step_with_branches_and_python_calls_ends_on_one_thread():
    one_thread = os.environ | {"TF_NUM_INTEROP_THREADS": "1"}
    assert python("-c", BRANCHING, env=one_thread, timeout=200).stdout.split() == ["7"]
