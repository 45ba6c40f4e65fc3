"""A new kind is one `encode`, which serves training, requests and both exports."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from support import assert_agree, encoded_by_onnx, encoded_by_tensorflow, predict, served

import keras_ctr as kc
from keras_ctr.fields.base import MISSING, RESERVED, Field

PRICES = pd.DataFrame({"price": ["3.99", "12", None, "0.5", "NA", "7.95"]})


@dataclasses.dataclass(eq=False)
class Cents(Field):
    """The first digit after the point of a price."""

    size = RESERVED + 10

    def encode(self, read):
        prices = read.numbers(self.name)
        return np.where(np.isnan(prices), MISSING, RESERVED + prices % 1 * 10 // 1).astype(np.int32)


@dataclasses.dataclass(eq=False)
class Sine(Cents):
    def encode(self, read):
        return (RESERVED + 4 + 4 * np.sin(read.numbers(self.name))).astype(np.int32)


@dataclasses.dataclass(eq=False)
class Lower(kc.fields.Categorical):
    """Written for format version 2: it extends a kind of ours, on DataFrames and on tensors."""

    def factorize(self, frame):
        return super().factorize(frame.assign(**{self.name: frame[self.name].str.lower()}))

    def server(self, lookups):
        import tensorflow as tf

        serve = super().server(lookups)
        return lambda inputs: serve(inputs | {self.name: tf.strings.lower(inputs[self.name])})


def test_all_four_readers_give_the_same_ids():
    encoder = kc.FieldEncoder({"price": Cents()}).fit(PRICES)
    assert_array_equal(encoder.transform(PRICES)["ids"][:, 0], [11, 2, MISSING, 7, MISSING, 11])
    assert_agree(encoder, PRICES)


@pytest.mark.slow
def test_it_trains_saves_exports_drifts_and_explains(tmp_path):
    X = pd.DataFrame({"price": np.random.lognormal(3, size=2000).round(2), "site": np.random.choice(["a", "b"], 2000)})
    y = X["price"] % 1 >= 0.5
    model = kc.models.LR(kc.FieldEncoder({"price": Cents()}).fit(X))
    model.fit(X[:1500], y[:1500], epochs=2, verbose=0)
    X, y = X[1500:], y[1500:]
    expected = predict(model, X)
    assert roc_auc_score(y, expected) > 0.99

    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "export")
    assert_allclose(predict(kc.load_model(tmp_path / "model.keras"), X), expected, atol=1e-6)
    assert_allclose(served(tmp_path / "export", X), expected, atol=1e-5)
    assert not kc.drift(model, X)["drifted"].any()
    assert kc.drift(model, X.assign(price=X["price"] // 1))["drifted"]["price"]
    assert kc.explain.contributions(model, X[:20]).drop(columns="base").abs().mean().idxmax() == "price"


@pytest.mark.parametrize("encoded", [encoded_by_tensorflow, encoded_by_onnx])
def test_an_export_names_what_it_cannot_do(encoded):
    prices = PRICES[:2]
    with pytest.raises(ValueError, match="Column 'price' is Sine, which .* has nothing for np.sin"):
        encoded(kc.FieldEncoder({"price": Sine()}).fit(prices), prices)


def test_an_earlier_kind_that_extends_one_of_ours_still_works():
    X = pd.DataFrame({"city": ["Rome", "ROME", "Oslo"]})
    encoder = kc.FieldEncoder({"city": Lower()}).fit(X)
    assert_array_equal(encoder.transform(X)["ids"], [[2], [2], [3]])
    assert_array_equal(encoded_by_tensorflow(encoder, X)["ids"], [[2], [2], [3]])
    with pytest.raises(ValueError, match="nothing for code on a DataFrame"):
        encoded_by_onnx(encoder, X)
