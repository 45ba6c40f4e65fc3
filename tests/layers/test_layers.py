"""Each layer against its paper's formula, written as plain loops over one example."""

from itertools import combinations

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from support import BACKEND, RUN_ERROR

import keras_ctr as kc
from keras_ctr import layers
from keras_ctr.layers.dropout import Dropout, VectorDropout

F, K = 4, 3
PAIRS = list(combinations(range(F), 2))


def relu(x):
    return np.maximum(x, 0)


def normal(*shape):
    return np.random.normal(size=shape).astype("float32")


def check(layer, inputs, formula):
    """Draws all weights at random, and hands them to `formula` after one example's inputs."""
    arguments = inputs if len(inputs) > 1 else inputs[0]
    layer(arguments)
    layer.set_weights([np.abs(normal(*w.shape)) if "variance" in w.name else normal(*w.shape) for w in layer.weights])
    expected = np.array([formula(*example, *layer.get_weights()) for example in zip(*inputs)])
    assert_allclose(layer(arguments), expected, rtol=1e-3, atol=1e-4)

    twin = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
    twin(arguments)
    twin.set_weights(layer.get_weights())
    assert_allclose(twin(arguments), layer(arguments))


@given(st.integers(1, 6), st.integers(1, 5))
def test_fm_interaction(fields, width):
    check(layers.FMInteraction(), [normal(3, fields, width)], lambda v: [sum(a @ b for a, b in combinations(v, 2))])


def test_biased_field_concat():
    def formula(w, v, w0):
        return [*w0, *(number for i in range(F) for number in (*w[i], *v[i]))]

    check(layers.BiasedFieldConcat(), [normal(3, F, 1), normal(3, F, K)], formula)


def afm(v, kernel, bias, h):
    products = [v[i] * v[j] for i, j in PAIRS]
    attention = softmax([h[:, 0] @ relu(product @ kernel + bias) for product in products])
    return sum(a * product for a, product in zip(attention, products))


def cin(v, *kernels):
    x, pooled = v, []
    for kernel in kernels:
        w = kernel.reshape(len(x), F, -1)
        x = [sum(w[i, j, h] * x[i] * v[j] for i in range(len(x)) for j in range(F)) for h in range(w.shape[2])]
        pooled += [row.sum() for row in x]
    return pooled


def autoint(v, query, key, value, residual):
    def head(i, part):
        attention = softmax([(v[i] @ query[:, part]) @ (v[j] @ key[:, part]) for j in range(F)])
        return sum(attention[j] * (v[j] @ value[:, part]) for j in range(F))

    return [relu(np.concatenate([head(i, slice(5)), head(i, slice(5, 10))]) + v[i] @ residual) for i in range(F)]


def senet(v, squeeze, excite):
    weights = relu(relu(np.array([vector.mean() for vector in v]) @ squeeze) @ excite)
    return [weights[i] * v[i] for i in range(F)]


ON_FIELDS = {
    "inner": (layers.InnerProducts, lambda v: [v[i] @ v[j] for i, j in PAIRS]),
    "nfm": (layers.BiInteraction, lambda v: sum(v[i] * v[j] for i, j in PAIRS)),
    "fwfm": (layers.FieldWeightedInteraction, lambda v, r: [sum(r[i, j] * v[i] @ v[j] for i, j in PAIRS)]),
    "afm": (lambda: layers.AttentionalInteraction(5), afm),
    "cin": (lambda: layers.CompressedInteraction((5, 2, 3)), cin),
    "autoint": (lambda: layers.FieldAttention(2, 5), autoint),
    "senet": (lambda: layers.SqueezeExcitation(2), senet),
    "all": (lambda: layers.BilinearInteraction("all"), lambda v, w: [v[i] @ w[0] * v[j] for i, j in PAIRS]),
    "field": (lambda: layers.BilinearInteraction("field"), lambda v, w: [v[i] @ w[i] * v[j] for i, j in PAIRS]),
    "pair": (
        lambda: layers.BilinearInteraction("pair"),
        lambda v, w: [v[i] @ w[n] * v[j] for n, (i, j) in enumerate(PAIRS)],
    ),
}


@pytest.mark.parametrize("name", ON_FIELDS)
def test_layers_on_fields(name):
    make, formula = ON_FIELDS[name]
    check(make(), [normal(5, F, K)], formula)


def test_field_aware_interaction():
    def formula(v):
        return [sum(v[i, j * K : (j + 1) * K] @ v[j, i * K : (i + 1) * K] for i, j in PAIRS)]

    check(layers.FieldAwareInteraction(), [normal(5, F, F * K)], formula)


def test_cross_network():
    def formula(x0, w1, w2, b1, b2):
        x1 = x0 * (x0 @ w1 + b1) + x0
        return x0 * (x1 @ w2 + b2) + x1

    check(layers.CrossNetwork(2), [normal(5, 6)], formula)


def test_mask_block():
    def formula(e, x, w1, b1, w2, b2, w, gain, bias):
        hidden = ((relu(e @ w1 + b1) @ w2 + b2) * x) @ w
        return relu((hidden - hidden.mean()) / np.sqrt(hidden.var() + 1e-5) * gain + bias)

    check(layers.MaskBlock(5, 2), [normal(5, 6), normal(5, 4)], formula)


def test_feature_gate():
    def formula(x, context, w1, b1, w2, b2):
        return 2 * expit(relu(context @ w1 + b1) @ w2 + b2) * x

    check(layers.FeatureGate(5), [normal(5, 6), normal(5, 2)], formula)


def test_bilinear_fusion():
    def formula(a, b, linear, w):
        return linear[:6, 0] @ a + linear[6:, 0] @ b + [a[:3] @ w[0] @ b[:2] + a[3:] @ w[1] @ b[2:]]

    check(layers.BilinearFusion(2), [normal(5, 6), normal(5, 4)], formula)


def dice(x, alpha, mean, variance):
    p = expit((x - mean) / np.sqrt(variance + 1e-8))
    return p * x + (1 - p) * alpha * x


def test_dice_uses_the_batch_in_training_and_its_averages_otherwise():
    layer, x = layers.Dice(), normal(50, 3)
    check(layer, [x], dice)
    assert_allclose(layer(x, training=True), dice(x, layer.alpha.numpy(), x.mean(0), x.var(0)), atol=1e-4)


def test_target_attention():
    def formula(c, history, weights, w, b, alpha, mean, variance, u, u0):
        scores = [dice(np.concatenate([e, c, e * c]) @ w + b, alpha, mean, variance) @ u + u0 for e in history]
        return sum(weight * score * e for weight, score, e in zip(weights, scores, history))

    check(layers.TargetAttention(5), [normal(5, K), normal(5, 6, K), relu(normal(5, 6))], formula)


def unit(x):
    return x / np.sqrt(np.mean(x**2) + 1e-6)


def steps_of(history, weights):
    """The age, vector and weight of each step that is no padding."""
    real = [(e, weight) for e, weight in zip(history, weights) if weight]
    return [(len(real) - place, e, weight) for place, (e, weight) in enumerate(real)]


def padded_weights():
    return np.float32([[0.5, 0.5, 0, 0], [0, 0, 0, 1], [2, 0, -1, 1], [1, 1, 1, 1]])


def test_history_attention():
    def formula(c, history, weights, likeness, recency):
        ages, vectors, weights = map(np.array, zip(*steps_of(history, weights)))
        cosines = vectors @ c / np.linalg.norm(vectors, axis=1) / np.linalg.norm(c)
        tilted = weights * np.exp(likeness * cosines) * ages**-recency
        return tilted @ vectors * np.abs(weights).sum() / np.abs(tilted).sum()

    check(layers.HistoryAttention(), [normal(4, K), normal(4, 4, K), padded_weights()], formula)


def test_history_transformer():
    layer, inputs = layers.HistoryTransformer(3, heads=2, head_dim=2), [normal(4, K), normal(4, 4, K), padded_weights()]
    assert_allclose(layer(inputs)[1], inputs[1])
    layer.set_weights([normal(*weight.shape) for weight in layer.weights])
    positions, query, key, value, mix, hidden, bias, back = layer.get_weights()
    for c, history, weights, new_c, new_history in zip(*inputs, *map(np.array, layer(inputs))):
        x = np.array([c + positions[0], *(e + positions[min(age, 3)] for age, e, _ in steps_of(history, weights))])
        n = np.array([unit(vector) for vector in x])
        heads = [softmax(n @ query[:, h] @ (n @ key[:, h]).T / 2**0.5, 1) @ n @ value[:, h] for h in ([0, 1], [2, 3])]
        s = x + np.hstack(heads) @ mix
        inner = np.array([unit(vector) for vector in s]) @ hidden + bias
        assert_allclose([new_c, *new_history[weights != 0]], s + np.maximum(inner, 0.2 * inner) @ back, 1e-3, 1e-3)


def test_aligned_steps_pair_by_age_or_fall_back_on_the_mean():
    weights, side_weights = np.float32([[1, 1, 0], [1, 1, 1]]), np.float32([[0, 1, 0, 1], [1, 1, 0, 0]])
    aligned = layers.AlignedSteps()([weights, side := normal(2, 4, K), side_weights])
    assert_allclose(aligned, [[side[0, 1], side[0, 3], np.zeros(K)], [side[1, :2].mean(0)] * 3], atol=1e-6)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5))
def test_field_embedding_reads_one_table_with_offsets(sizes):
    def formula(ids, table, *_):
        return [table[sum(sizes[:field]) + id_] for field, id_ in enumerate(ids)]

    layer, ids = layers.FieldEmbedding(sizes, K), np.random.randint(sizes, size=(4, len(sizes)))
    layer.table.assign(normal(sum(sizes), 1 + K))
    assert_allclose(np.concatenate(layer(ids), axis=2), [formula(row, layer.table.numpy()) for row in ids])


def test_field_embedding_pools_lists_and_interpolates_numbers():
    X = {"tags": [["a", "b"], ["a", None], []], "price": [0.5, 1.5, 2.5]}
    encoder = kc.FieldEncoder().fit(X)
    layer = layers.FieldEmbedding(encoder, K)
    v = layer(encoder.transform(X | {"price": [0.5, 1.0, 99.0]}))[1]
    (_, missing, a, b), (_, _, low, middle, high) = np.split(layer.table.numpy()[:, 1:], [4])
    assert_allclose(v, [[(a + b) / 2, low], [a, (low + middle) / 2], [missing, high]], atol=1e-7)


@pytest.mark.parametrize("ids", [[[-1, 0]], [[3, 0]], [[0, 5]]])
def test_an_id_outside_its_field_is_refused(ids):
    layer = layers.FieldEmbedding([3, 5], K)
    with pytest.raises(ValueError, match="has ids from 0 to"):
        layer(np.array(ids))
    inputs = keras.Input((2,), dtype="int32")
    with pytest.raises(RUN_ERROR, match="has ids from 0 to" if BACKEND == "torch" else "outside its field"):
        keras.Model(inputs, layer(inputs)).predict(np.array(ids), verbose=0)


@pytest.mark.slow
def test_the_layers_make_a_users_own_model(tmp_path):
    ids = keras.Input((2,), dtype="int32")
    w, v = layers.FieldEmbedding([3, 5], K)(ids)
    z = keras.ops.concatenate([layers.BiasedFieldConcat()([w, v]), layers.FMInteraction()(v)], axis=1)
    model = keras.Model(ids, keras.layers.Dense(1, "sigmoid")(z))
    x = np.random.randint([3, 5], size=(256, 2))
    for optimizer in (keras.optimizers.Adam(0.05), kc.optimizers.RowAdam(0.05)):
        model.compile(optimizer, "binary_crossentropy", metrics=[kc.metrics.AUC()])
        assert model.fit(x, x[:, 0] == 1, epochs=3, verbose=0).history["auc"][-1] > 0.99
    model.save(tmp_path / "own.keras")
    assert_allclose(keras.saving.load_model(tmp_path / "own.keras")(x), model(x))


def test_a_saved_lookup_may_name_its_earlier_module():
    saved = keras.saving.serialize_keras_object(layers.FieldEmbedding([3, 5], K))
    layer = keras.saving.deserialize_keras_object(saved | {"module": "keras_ctr.layers.field_embedding"})
    assert isinstance(layer, layers.FieldEmbedding) and layer.table.shape == (8, 1 + K)


@pytest.mark.parametrize("rows, bound", [pytest.param(400, 0.01, marks=pytest.mark.tensorflow), (4000, 0.005)])
def test_dropout_drops_its_share_anew_at_each_call(rows, bound):
    layer, ones = Dropout(0.3), np.ones((rows, 250), "float32")
    first, second = (np.array(layer(ones, training=True)) for _ in range(2))
    assert_allclose([(first == 0).mean(), first.mean()], [0.3, 1], atol=0.01)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < bound
    assert_allclose(layer(ones), ones)


@pytest.mark.parametrize("rows, bound", [pytest.param(4000, 0.15, marks=pytest.mark.tensorflow), (16_000, 0.13)])
def test_dropout_of_vectors_leaves_the_weights_and_treats_every_place_alike(rows, bound):
    w, v = np.full((rows, 5, 1), 2, "float32"), np.ones((rows, 5, 16), "float32")
    weights, vectors = map(np.array, VectorDropout(0.15)([w, v], training=True))
    assert_allclose(weights, w)
    assert_allclose([(vectors == 0).mean(axis=(0, 1)), vectors.mean(axis=(0, 1))], [[0.15] * 16, [1] * 16], atol=0.015)
    correlations = np.corrcoef(vectors.reshape(rows, -1).T) - np.eye(80)
    assert np.abs(correlations).max() < bound
