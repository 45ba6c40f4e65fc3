"""A kind that is defined outside the package trains, saves and exports like any other."""

import dataclasses

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from support import predict, served

import keras_ctr as kc
from keras_ctr.fields.base import RESERVED, Field, fitted, floats
from keras_ctr.fields.forms import Form


@dataclasses.dataclass(eq=False)
class Length(Field):
    """A text's length, cut at its quartiles. It uses a form of the package."""

    edges: np.ndarray = fitted(load=floats)

    def prepare(self, sample):
        self.edges = np.quantile(sample[self.name].str.len(), [0.25, 0.5, 0.75])

    def count(self, frame):
        return np.bincount(self.encode(frame), minlength=RESERVED + 4)

    def encode(self, frame):
        return (RESERVED + np.searchsorted(self.edges, frame[self.name].str.len())).astype(np.int32)

    def server(self, lookups):
        return lambda inputs: (
            RESERVED + tf.searchsorted(self.edges, tf.cast(tf.strings.length(inputs[self.name]), tf.float64))
        )

    def describe(self):
        return "by length"


class Products(Form):
    """The product of two rows."""

    name = prefix = "product"
    joint = False

    def specs(self):
        return {self.key: tf.TensorSpec((None, 2), tf.int32)}

    def pack(self, values, stack):
        return {self.key: values[0]}

    def pool(self, values, inputs, pair_weights):
        return (1 + values[:, :1]) * (1 + values[:, 1:]) - 1


@dataclasses.dataclass(eq=False)
class Digits(Field):
    """A number below 100, by its two digits. It brings a form of its own."""

    form = Products
    dtype: str = fitted("float64")

    def count(self, frame):
        return np.bincount(self.encode(frame).ravel(), minlength=RESERVED + 20)

    def encode(self, frame):
        return (RESERVED + np.stack(np.divmod(frame[self.name], 10), axis=1) + [0, 10]).astype(np.int32)

    def server(self, lookups):
        def serve(inputs):
            number = tf.cast(inputs[self.name], tf.int32)
            return RESERVED + tf.stack([number // 10, 10 + number % 10], axis=1)

        return serve

    def describe(self):
        return "by digit"


@pytest.mark.parametrize("column, kind", [("query", Length), ("code", Digits)])
@pytest.mark.slow
def test_it_trains_saves_and_exports(column, kind, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"query": ["q" * n for n in rng.integers(1, 400, 2000)], "code": rng.integers(100, size=2000)})
    y = X["query"].str.len() > X["query"].str.len().median() if column == "query" else X["code"] % 2
    X = X[[column]].assign(site=rng.choice(["a", "b"], 2000))
    model = kc.models.FNN(kc.FieldEncoder({column: kind()}).fit(X), 4, (8,), learning_rate=0.02)
    model.fit(X[:1536], y[:1536], batch_size=128, epochs=3, verbose=0)
    X, y = X[1536:], y[1536:]
    expected = predict(model, X)
    assert roc_auc_score(y, expected) > 0.99 and kind.__name__ in repr(model.encoder)

    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "export")
    model.export(tmp_path / "model.onnx", format="onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_allclose(predict(kc.load_model(tmp_path / "model.keras"), X), expected, atol=1e-6)
    assert_allclose(served(tmp_path / "export", X), expected, atol=1e-5)
    assert_allclose(session.run(None, model.encoder.transform(X))[0], expected, atol=1e-5)
    assert kc.explain.importance(model, X, y, repeats=1).index[0] == column
