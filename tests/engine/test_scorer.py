import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from support import predict

import keras_ctr as kc


def model_with(layer, X):
    class Own(kc.models.CTRModel):
        def __init__(self, encoder):
            super().__init__(encoder, lambda w, v: layer(kc.layers.FMInteraction()(v)), 2, stddev=0.5)

    return Own(kc.FieldEncoder().fit(X))


def test_one_trace_gives_predictions_logits_and_the_networks_output(clicks):
    calls, X = [], clicks[0][:5000]
    model = model_with(keras.layers.Lambda(lambda x: calls.append(x) or x, output_shape=(1,)), X)
    head, arrays = model.parts.head, model.encoder.transform(X)
    head.set_weights([np.array([0.3]), np.array(2.0), np.array(-1.0)])  # the bias, the slope and the shift
    expected = model(arrays).numpy().astype(float)
    calls.clear()
    assert_allclose(predict(model, X), expected, atol=1e-6)
    assert_allclose(predict(model, X[:1]), expected[:1], atol=1e-6)
    assert_allclose(model.predict_logits(arrays, calibrated=True), logit(expected[:, 0]), atol=0.01)
    outputs = model.network_outputs(arrays)
    assert_allclose(2 * (outputs + 0.3) - 1, logit(expected), atol=0.01)
    assert_allclose(model.predict_logits(arrays), outputs[:, 0] + 0.3, atol=1e-6)
    assert len(calls) == 1
    assert model.predict_logits({key: array[:0] for key, array in arrays.items()}).shape == (0,)
    with pytest.raises(ValueError, match="Expected inputs of shapes"):
        model.predict_logits({key: array[:, :1] for key, array in arrays.items()})


def test_a_model_that_runs_eagerly_is_never_traced(clicks):
    X, y = (part[:64] for part in clicks)
    model = model_with(keras.layers.Lambda(lambda x: x / np.abs(x.numpy()).max(), output_shape=(1,)), X)
    model.compile(run_eagerly=True)
    model.fit(X, y, verbose=0)
    assert np.abs(model.network_outputs(model.encoder.transform(X))).max() == pytest.approx(1)
