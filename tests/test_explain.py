import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import new_rows, predict

import keras_ctr as kc


def test_importance_and_pairs_find_what_was_planted():
    X = pd.DataFrame(np.random.randint(4, size=(12_288, 3)), columns=["noise", "a", "b"])
    X["price"], X["tags"] = np.random.rand(len(X)), [[tag] for tag in np.random.randint(2, size=len(X))]
    y = np.random.logistic(size=len(X)) < 8 * (X["price"] - 0.5) + 2 * ((X["a"] + X["b"]) % 2) + X["tags"].str[0]
    model = kc.models.FM(kc.FieldEncoder().fit(X), 4)
    model.fit(X[:8192], y[:8192], epochs=10, verbose=0)
    importance = kc.explain.importance(model, X[8192:], y[8192:])
    assert (importance.index[0], importance.index[-1]) == ("price", "noise") and abs(importance["noise"]) < 0.003
    first, second = kc.explain.pairs(model, X).stack().nlargest(3).iloc[[0, 2]].items()
    assert set(first[0]) == {"a", "b"} and first[1] > 4 * second[1]


def test_the_breakdown_adds_up_to_the_prediction(mixed_fm, mixed_fnn):
    model, X = kc.refresh.grow(mixed_fm, new_rows()), new_rows()
    kc.calibrate(model, X, np.arange(len(X)) % 2, negative_sample_rate=0.5)
    for row in (X.iloc[0], X[1:2], X.iloc[2].to_dict()):
        terms = kc.explain.breakdown(model, row)
        assert len(terms) == 1 + 10 + 45 and "user id × item" in terms
        assert expit(terms.sum()) == pytest.approx(
            predict(model, row if isinstance(row, pd.DataFrame) else [dict(row)])[0, 0], abs=1e-6
        )
    with pytest.raises(TypeError, match="Only an FM"):
        kc.explain.breakdown(mixed_fnn, X[:1])
