"""NumPy's arithmetic gives the same numbers and types on the arrays of both exports."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import session_of

import keras_ctr as kc
from keras_ctr.serving.onnx.raw import encoder_model
from keras_ctr.serving.onnx.reader import OnnxReader
from keras_ctr.serving.saved_model.arrays import TensorArray

EDGES = np.array([-3.0, 0.0, 0.5, 7.0])
FORMULAS = {
    "floor division": lambda x: x // 7 + x % -3,
    "whole numbers": lambda x: x.astype(np.int64) // 3 * 2 + x.astype(np.int32) % 5,
    "single precision": lambda x: np.sqrt(abs(x.astype(np.float32))) * 0.5 - 1,
    "logarithms": lambda x: np.log1p(abs(x)) + np.exp(-(x**2)),
    "conditions": lambda x: np.where((x > 0) & ~(x >= 7) | (x != np.ceil(x)), x, -1),
    "search": lambda x: 10 * np.searchsorted(EDGES, x) + np.searchsorted(EDGES, x, "right"),
    "interpolation": lambda x: np.interp(x, EDGES, EDGES**2),
    "matrices": lambda x: np.sum(np.clip(np.stack([x, np.ones_like(x), -x], axis=1)[:, :2], -2, 2), axis=1),
}
numbers = st.lists(st.integers(-10_000, 10_000).map(lambda n: n / 4) | st.sampled_from(list(EDGES)), min_size=1)


def by_onnx(formula, x):
    reader = OnnxReader(kc.FieldEncoder({"x": kc.fields.Numeric()}).fit(pd.DataFrame({"x": x})))
    reader.outputs = {"y": formula(reader["x"])[:, None]}
    return session_of(encoder_model(reader).SerializeToString()).run(None, {"x": x})[0][:, 0]


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
@given(numbers.map(np.array))
def test_a_formula(formula, x):
    expected = formula(x)
    for found in (formula(TensorArray(tf.constant(x))).tensor.numpy(), by_onnx(formula, x)):
        assert_allclose(found, expected, rtol=1e-6, atol=1e-6, strict=True)
