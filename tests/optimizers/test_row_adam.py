import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from support import BACKEND, kinds, mixed_table, predict, table_of

import keras_ctr as kc
from keras_ctr.layers.lookup.field_embedding import embedding_of
from keras_ctr.optimizers import RowAdam


class Rule:
    """The rule in RowAdam's docstring, in NumPy, with every row decayed at every step."""

    def __init__(self, table, strengths, beta=0.999, epsilon=1e-7):
        self.table, self.strengths, self.beta, self.epsilon = table.astype(float), strengths, beta, epsilon
        self.squares, self.last, self.t = np.full((len(table), 2), 1e-8), np.zeros(len(table)), 0

    def step(self, ids, gradients, rate):
        self.t += 1

        def c(n):
            return (1 - self.beta**n) / (1 - self.beta**self.t)

        for part, columns in enumerate((slice(1), slice(1, None))):
            x, s, strength = self.table[:, columns], self.squares[:, part], self.strengths[:, part]
            for row in set(ids):
                g, n = gradients[ids == row, columns].sum(axis=0), self.t - self.last[row]
                s[row] = (1 - c(n)) * s[row] + c(n) * np.mean((2 * strength[row] * x[row]) ** 2) + c(1) * np.mean(g**2)
                x[row] -= rate * g / (np.sqrt(s[row]) + self.epsilon)
            x *= np.exp(-2 * strength * rate / (np.sqrt(s) + self.epsilon))[:, None]
        self.last[ids] = self.t


def sparse(values, ids, rows):
    """The gradient of a gather, as the backend gives it to a model of the user's."""
    if BACKEND == "tensorflow":
        return tf.IndexedSlices(tf.convert_to_tensor(values), tf.convert_to_tensor(ids))
    return keras.ops.segment_sum(*map(keras.ops.convert_to_tensor, (values, ids)), rows)


def follow(steps, draw_ids, learning_rate, rng, **options):
    layer, optimizer = kc.layers.FieldEmbedding([12], 3, stddev=0.5), RowAdam(learning_rate, **options)
    layer.l2.assign(rng.uniform(0, 2e-4, (12, 2)))
    rule = Rule(layer.table.numpy(), layer.l2.numpy())
    optimizer.build([layer.table])

    def apply(ids, values):
        optimizer.apply([sparse(values, ids, 12)], [layer.table])

    apply = tf.function(apply) if BACKEND == "tensorflow" else apply
    for step in range(steps):
        ids, gradients = draw_ids(step), rng.normal(0, 0.01, (6, 4)).astype("float32")
        rate = float(optimizer.learning_rate)
        apply(ids, gradients)
        if clip := options.get("clipnorm"):
            gradients = gradients * clip / np.linalg.norm([gradients[ids == row].sum(axis=0) for row in set(ids)])
        rule.step(ids, gradients, rate)
    optimizer.settle()
    assert_allclose(layer.table.numpy(), rule.table, rtol=2e-3, atol=2e-5)


@pytest.mark.slow
def test_rows_unseen_for_a_thousand_steps_catch_up_under_a_schedule(either_way):
    rng = np.random.default_rng(0)
    schedule = keras.optimizers.schedules.CosineDecay(0.002, 1100, alpha=0.1)
    follow(1030, lambda step: rng.integers(3 if 10 <= step < 1010 else 11, size=6), schedule, rng)


@settings(max_examples=5)
@given(st.integers(0, 1000), st.sampled_from([{}, {"clipnorm": 0.001}]))
@pytest.mark.slow
def test_repeated_ids_are_summed_before_clipping_and_stepping(seed, options):
    rng = np.random.default_rng(seed)
    follow(8, lambda step: rng.integers(4, size=6), 0.01, rng, **options)


@pytest.mark.slow
def test_fit_follows_the_rule(clicks, either_way):
    X, y = (part[:256] for part in clicks)
    model = kc.models.FM(kc.FieldEncoder().fit(X), 3, unknown_rate=0, stddev=0.3, frequency_l2=0.01)
    model.layers[-1].trainable = False
    embedding = embedding_of(model)
    rule, rows = (
        Rule(table_of(model), embedding.l2.numpy()),
        model.encoder.transform(X)["ids"] + embedding.layout.offsets,
    )
    rates = keras.callbacks.LearningRateScheduler(lambda epoch: 0.01 / (1 + epoch))
    model.fit(X, y, 32, 2, verbose=0, shuffle=False, callbacks=[rates])
    for epoch in range(2):
        for ids, labels in zip(rows.reshape(8, 32, -1), y.reshape(8, 32)):
            w, v = rule.table[ids, 0], rule.table[ids, 1:]
            others = v.sum(axis=1, keepdims=True) - v
            error = expit(model.layers[-1].bias.numpy() + w.sum(axis=1) + (v * others).sum(axis=(1, 2)) / 2) - labels
            gradients = error[:, None, None] / 32 * np.concatenate([np.ones((*w.shape, 1)), others], axis=2)
            rule.step(ids.ravel(), gradients.reshape(-1, 4), 0.01 / (1 + epoch))
    assert_allclose(table_of(model), rule.table, atol=2e-4)


@pytest.mark.slow
@pytest.mark.tensorflow
def test_only_a_large_table_is_compiled(clicks):
    X, y = (part[:1024] for part in clicks)
    for buckets, compiled in ((1000, False), (200_000, True)):
        model = kc.models.FM(kc.FieldEncoder({"user": kc.fields.Hashed(buckets)}).fit(X), 3)
        model.fit(X, y, 256, verbose=0)
        assert model._sparse_step.use_xla == compiled


@pytest.mark.slow
@pytest.mark.tensorflow
def test_the_sparse_product_trains_every_kind_as_the_compiled_step_does(request):
    X, y = mixed_table()
    encoder, tables = kc.FieldEncoder(kinds(), statistics=True).fit(X, y), []
    for field in encoder.fields_:
        field.least_unknown_rate = 0  # the two draw other random numbers
    for compiled in (False, True):
        if compiled:
            request.getfixturevalue("xla")
        keras.utils.set_random_seed(0)
        model = kc.models.FM(encoder, 4, stddev=0.1, unknown_rate=0, learning_rate=0.002)
        start = table_of(model)
        model.fit(X, y, 128, verbose=0)
        assert model._sparse_step.use_xla == compiled
        tables.append(table_of(model) - start)
    assert np.abs(tables[0]).max() > 0.005
    assert_allclose(*tables, atol=1e-4)


def test_a_step_writes_only_the_touched_rows_and_ordinary_weights_get_adam(either_way):
    layer, ours, theirs = kc.layers.FieldEmbedding([9], 2), keras.Variable([1.0, 2.0]), keras.Variable([1.0, 2.0])
    layer.l2.assign(np.full((9, 2), 0.1))
    before, optimizer, adam = layer.table.numpy(), RowAdam(0.1), keras.optimizers.Adam(0.1)
    for gradient in keras.random.normal((3, 2)):
        optimizer.apply([sparse(np.ones((1, 3), "float32"), np.array([4]), 9), gradient], [layer.table, ours])
        adam.apply([gradient], [theirs])
    assert np.flatnonzero((layer.table.numpy() != before).any(axis=1)).tolist() == [4]
    assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-5)


@pytest.mark.slow
def test_training_resumes_from_a_file_as_if_it_had_not_stopped(clicks, tmp_path):
    X, y = (part[:512] for part in clicks)
    model = kc.models.FNN(kc.FieldEncoder().fit(X), 4, (8,), unknown_rate=0)
    model.fit(X, y, 64, verbose=0, shuffle=False, callbacks=[keras.callbacks.ModelCheckpoint(tmp_path / "m.keras")])
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    for each in (model, loaded):
        each.fit(X, y, 64, verbose=0, shuffle=False)
    assert_allclose(table_of(loaded), table_of(model), atol=1e-7)


@pytest.mark.slow
def test_callbacks_see_settled_weights(clicks):
    X, y = clicks
    model, held_out = kc.models.FM(kc.FieldEncoder().fit(X[:1024]), 4, learning_rate=0.1), (X[1024:], y[1024:])
    callbacks = [
        keras.callbacks.ReduceLROnPlateau(patience=1),
        keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True),
    ]
    history = model.fit(X[:1024], y[:1024], 64, 20, 0, callbacks, validation_data=held_out).history
    assert history["learning_rate"][-1] < 0.05
    assert model.evaluate(*held_out, verbose=0)[0] == pytest.approx(min(history["val_loss"]), abs=1e-6)


def test_a_frozen_table_stays_as_it_is(clicks):
    X, y = (part[:256] for part in clicks)
    model = kc.models.FNN(kc.FieldEncoder().fit(X), 4, (8,))
    embedding_of(model).trainable = False
    model.compile()
    before = table_of(model), model.layers[-2].get_weights()[0]
    model.fit(X, y, 64, verbose=0)
    assert_array_equal(table_of(model), before[0])
    assert not np.array_equal(model.layers[-2].get_weights()[0], before[1])


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "adam", "metrics": ["accuracy"]},
        {"optimizer": "adagrad", "loss": "mse"},
        {"steps_per_execution": 3},
        {"run_eagerly": True},
        {"jit_compile": False, "optimizer": "row_adam_clipped"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_other_ways_to_compile_learn(clicks, options, xla):
    X = clicks[0][:512]
    model = kc.models.FM(kc.FieldEncoder().fit(X), 4)
    model.compile(**options | ({"optimizer": RowAdam(0.01, global_clipnorm=0.1)} if "jit_compile" in options else {}))
    y = X["slot"] == "slot_0"
    model.fit(X, y, 128, 3, verbose=0)
    assert predict(model, X[y]).mean() > predict(model, X[~y]).mean()


def test_the_weight_decay_of_keras_reaches_the_rows_that_a_step_touches():
    X, y = {"ad": ["a", "b"] * 8}, [0, 1] * 8
    model = kc.models.FM(kc.FieldEncoder().fit(X), 3, stddev=1.0, l2=0, frequency_l2=0, unknown_rate=0)
    model.compile(RowAdam(0.1, weight_decay=5.0))
    before = table_of(model)
    model.fit(X, y, batch_size=16, verbose=0)
    assert_allclose(table_of(model)[:, 1:], before[:, 1:] / 2, rtol=1e-5)  # one field has no pairs, so no gradient
