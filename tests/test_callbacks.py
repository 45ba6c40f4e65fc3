import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from support import kinds, mixed_table, table_of

import keras_ctr as kc
from keras_ctr.callbacks import FMWeightTransfer

X, y = mixed_table()


def start(model, fm, scale=1.0):
    """Runs the callback as `fit` does, and no step."""
    model.fit(X, y, epochs=0, verbose=0, callbacks=[FMWeightTransfer(fm, scale)])


@pytest.mark.parametrize("scale", [1.0, 0.25])
def test_the_copy_is_exact_and_leaves_the_fm_alone(mixed_fm, scale):
    before, fnn = mixed_fm.get_weights(), kc.models.FNN(mixed_fm.encoder, 4, (8,))
    start(fnn, mixed_fm, scale)
    (concat,) = (layer for layer in fnn.layers if isinstance(layer, kc.layers.BiasedFieldConcat))
    assert_array_equal(table_of(fnn), scale * table_of(mixed_fm))
    assert_allclose(concat.w0.numpy(), scale * mixed_fm.layers[-1].bias.numpy())
    assert_equal(mixed_fm.get_weights(), before)


def test_the_plain_form_takes_only_the_vectors(mixed_fm):
    plain = kc.models.FNN(mixed_fm.encoder, 4, (8,), "relu", field_bias=False)
    start(plain, mixed_fm)
    assert_array_equal(table_of(plain), table_of(mixed_fm)[:, 1:])


def test_it_copies_once_through_reloads_and_recompiles(mixed_fm, mixed_fnn, tmp_path):
    mixed_fnn.save(tmp_path / "m.keras")
    mixed_fnn.save_weights(tmp_path / "m.weights.h5")
    loaded, refilled = keras.saving.load_model(tmp_path / "m.keras"), kc.models.FNN(mixed_fm.encoder, 4, (8,))
    refilled.load_weights(tmp_path / "m.weights.h5")
    loaded.compile("sgd")
    assert not np.allclose(table_of(mixed_fnn), table_of(mixed_fm))
    for model in (loaded, refilled):
        start(model, mixed_fm)
        assert_array_equal(table_of(model), table_of(mixed_fnn))


@pytest.mark.slow
def test_two_fits_equal_one_long_one(mixed_fm):
    tables = []
    for fits in ([2], [1, 1]):
        keras.utils.set_random_seed(0)
        fnn = kc.models.FNN(mixed_fm.encoder, 4, (8,))
        for epochs in fits:
            fnn.fit(X, y, 256, epochs, verbose=0, shuffle=False, callbacks=[FMWeightTransfer(mixed_fm)])
        tables.append(table_of(fnn))
    assert_allclose(*tables, atol=1e-6)


@pytest.mark.slow
def test_a_model_trained_from_random_weights_is_refused(mixed_fm):
    fnn = kc.models.FNN(mixed_fm.encoder, 4, (8,))
    fnn.fit(X, y, batch_size=512, verbose=0)
    with pytest.raises(ValueError, match="already trained"):
        start(fnn, mixed_fm)


def test_another_width_or_vocabulary_names_the_field(mixed_fm):
    with pytest.raises(ValueError, match="embedding_dim=4.*embedding_dim=5.*'user id'"):
        start(kc.models.FNN(mixed_fm.encoder, 5), mixed_fm)
    renamed = kc.FieldEncoder(kinds()).fit(X.assign(genres=X["genres"].str.upper()))
    with pytest.raises(ValueError, match="'genres' has another vocabulary"):
        start(kc.models.FNN(renamed, 4), mixed_fm)


@pytest.mark.slow
def test_the_default_fm_does_not_learn_a_column_of_noise_by_heart():
    rng = np.random.default_rng(0)
    X, y = {"id": rng.integers(1000, size=4096).astype(str), "site": rng.integers(5, size=4096)}, rng.random(4096) < 0.3
    scores = []
    for fixed in (False, True):
        fm = kc.models.FM(kc.FieldEncoder().fit(X), 4)
        if fixed:
            fm.regularize(fm.penalty)
        fm.fit(X, y, batch_size=256, epochs=8, verbose=0)
        scores.append(np.abs(table_of(fm)[2:900, 0]).mean())
    assert scores[0] < scores[1] / 20


@pytest.mark.slow
def test_an_exact_copy_of_an_fm_that_knows_its_rows_by_heart_says_what_to_write(recwarn):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": rng.integers(500, size=4096).astype(str), "site": rng.integers(5, size=4096)})
    (X, other_X), (y, other_y) = (rows[:2048], rows[2048:]), rng.random((2, 2048)) < 0.3
    fm = kc.models.FM(kc.FieldEncoder().fit(X), 4, l2=0, linear_l2=0, frequency_l2=0)
    fm.fit(X, y, batch_size=256, epochs=8, verbose=0)
    before, fnn = fm.get_weights(), kc.models.FNN(fm.encoder, 4, (8,))
    with pytest.warns(kc.exceptions.ModelWarning, match=r"memorised.*FMWeightTransfer\(fm, scale=0.1\)"):
        fnn.fit(X, y, epochs=0, callbacks=[FMWeightTransfer(fm)])
    assert_equal(fm.get_weights(), before)

    fnn.fit(X, y, epochs=0, callbacks=[FMWeightTransfer(fm)])  # it copies nothing
    kc.models.FNN(fm.encoder, 4, (8,)).fit(X, y, epochs=0, callbacks=[FMWeightTransfer(fm, scale=0.1)])
    kc.models.FNN(fm.encoder, 4, (8,)).fit(other_X, other_y, epochs=0, callbacks=[FMWeightTransfer(fm)])
    assert not [warning for warning in recwarn if "memorised" in str(warning.message)]


@pytest.mark.slow
def test_rare_values_whose_gain_holds_on_validation_rows_are_not_called_memorised(recwarn):
    rng = np.random.default_rng(0)
    ids = rng.integers(500, size=5120)
    X, y = pd.DataFrame({"id": ids.astype(str)}), rng.random(5120) < np.where(ids % 2, 0.9, 0.1)
    fm = kc.models.FM(kc.FieldEncoder().fit(X[:4096]), 4)
    fm.fit(X[:4096], y[:4096], batch_size=256, epochs=4, verbose=0)

    def start(validation_labels):
        options = {"validation_data": (X[4096:], validation_labels), "callbacks": [FMWeightTransfer(fm)]}
        kc.models.FNN(fm.encoder, 4, (8,)).fit(X[:4096], y[:4096], epochs=0, **options)

    start(y[4096:])
    assert not [warning for warning in recwarn if "memorised" in str(warning.message)]
    with pytest.warns(kc.exceptions.ModelWarning, match="memorised"):
        start(rng.permutation(y[4096:]))
