import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import cosine_similarity
from support import mixed_table, new_rows

import keras_ctr as kc
from keras_ctr.layers.lookup.field_embedding import embedding_of

X, y = mixed_table()


def test_vectors_are_indexed_by_raw_value(mixed_fm):
    v = embedding_of(mixed_fm)(mixed_fm.encoder.transform(new_rows().assign(**{"user id": "007", "item": 5})))[1][0]
    assert_array_equal(kc.embeddings.get(mixed_fm, "user id").loc["007"], v[0])
    assert_array_equal(kc.embeddings.get(mixed_fm, "item").loc[5], v[1])
    with pytest.raises(ValueError, match="'page' is Hashed"):
        kc.embeddings.get(mixed_fm, "page")


def test_nearest_agrees_with_scikit_learn(mixed_fm):
    vectors = kc.embeddings.get(mixed_fm, "item")
    expected = pd.Series(cosine_similarity(vectors, vectors.loc[[5]])[:, 0], vectors.index).drop(5).nlargest(3)
    found = kc.embeddings.nearest(mixed_fm, "item", "5", k=3)
    assert list(found.index) == list(expected.index)
    assert_allclose(found, expected, atol=1e-6)
    with pytest.raises(ValueError, match="99.*unseen or rare"):
        kc.embeddings.nearest(mixed_fm, "item", 99)


@pytest.mark.slow
def test_frozen_vectors_stay_bit_for_bit_and_others_learn(mixed_fm, tmp_path):
    model, own = kc.models.FNN(mixed_fm.encoder, 4, (8,)), pd.DataFrame(np.random.rand(14, 4).astype("float32"))
    assert kc.embeddings.load(model, "item", own, freeze=True) == 12
    model.fit(X, y, 256, 3, verbose=0, callbacks=[kc.callbacks.FMWeightTransfer(mixed_fm)])
    model.save(tmp_path / "m.keras")
    model = kc.refresh.grow(keras.saving.load_model(tmp_path / "m.keras"), X)
    model.fit(X, y, 256, verbose=0)
    model.compile("adam")
    model.fit(X, y, 256, verbose=0)
    assert kc.embeddings.get(model, "item").sort_index().to_numpy().tobytes() == own[:12].to_numpy().tobytes()

    kc.embeddings.load(model, "item", own)
    model.fit(X, y, 256, verbose=0)
    assert (kc.embeddings.get(model, "item").sort_index().to_numpy() != own[:12].to_numpy()).all()


@pytest.mark.parametrize(
    "vectors, message",
    [
        ({1: [1, 2]}, "4 numbers, not 2"),
        ({1: [np.nan] * 4}, "of.*1.*not finite"),
        ({"x": [1] * 4}, "None of the values"),
    ],
)
def test_bad_vectors_are_refused(mixed_fm, vectors, message):
    with pytest.raises(ValueError, match=message):
        kc.embeddings.load(kc.models.FM(mixed_fm.encoder, 4), "item", vectors)
