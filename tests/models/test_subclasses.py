"""A user's subclass saves and loads with no `get_config`, however it passes its arguments on."""

import json

import keras
import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose, assert_array_equal

import keras_ctr as kc
from keras_ctr._legacy.formats import SETTINGS


def logit(w, v):
    return ops.sum(w, axis=1) + kc.layers.to_logit(kc.layers.mlp(v, (4,)))


class OtherNames(kc.models.CTRModel):
    def __init__(self, fitted, embedding_dim=2, **options):
        super().__init__(fitted, logit, embedding_dim, **options)


class Fixing(kc.models.CTRModel):
    def __init__(self, encoder, l2=0.5, **kwargs):
        super().__init__(encoder, logit, 2, l2=2 * l2, embedding_dropout=0.2, name="fixed", **kwargs)


class Changing(kc.models.FNN):
    def __init__(self, encoder, hidden_units, **kwargs):
        hidden_units.append(3)
        kwargs["unknown_rate"] = 2 * kwargs.get("unknown_rate", 0.1)
        super().__init__(encoder, 2, hidden_units, **kwargs)


class Forwarding(kc.models.FNN):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)


@pytest.mark.parametrize(
    "make",
    [
        lambda encoder: OtherNames(fitted=encoder, l2=0.25),
        lambda encoder: Fixing(encoder, 0.125),
        lambda encoder: Changing(encoder, [5]),
        lambda encoder: Forwarding(encoder, 3, (5,), dropout=0.1),
    ],
    ids=["other names", "fixing", "changing", "forwarding"],
)
def test_it_comes_back_as_it_was(make, clicks, tmp_path):
    model = loaded = make(kc.FieldEncoder().fit(clicks[0][:200]))
    for _ in range(2):
        loaded.save(tmp_path / "model.keras")
        loaded = kc.load_model(tmp_path / "model.keras")
    encoded = model.encoder.transform(clicks[0][:20])
    assert_array_equal(loaded(encoded), model(encoded))
    assert (loaded.name, loaded.penalty) == (model.name, model.penalty)
    assert loaded.parts.lookup.unknown_rate == model.parts.lookup.unknown_rate
    assert [type(layer) for layer in loaded.layers] == [type(layer) for layer in model.layers]


def test_a_config_of_format_version_1_with_another_name_for_kwargs_loads(clicks):
    config = json.loads(json.dumps(OtherNames(kc.FieldEncoder().fit(clicks[0][:200]), l2=0.25).get_config()))
    settings = config.pop("settings")
    config["arguments"] |= {name: settings[name] for name in SETTINGS} | {"options": {"l2": 0.25}}
    del config["positional"]
    assert OtherNames.from_config(config).penalty.vector == 0.25


def test_the_parts_are_the_models_own_layers(mixed_fnn):
    parts = mixed_fnn.parts
    inner = [layer for layer in parts.network.layers if not isinstance(layer, keras.layers.InputLayer)]
    assert {parts.lookup, *inner, parts.head} <= set(mixed_fnn.layers)
    encoded = {key: np.zeros((2, x.shape[1] or 1), x.dtype) for key, x in mixed_fnn.input.items()}
    assert_array_equal(parts.head(parts.network(list(parts.lookup(encoded)))), mixed_fnn(encoded))


class Towers(kc.models.CTRModel):
    def __init__(self, encoder, right="item", **kwargs):
        def product(w, v):
            return ops.sum(self.lookup.field("user", v) * self.lookup.field(right, v), axis=1, keepdims=True)

        super().__init__(encoder, product, 3, stddev=1.0, **kwargs)


def test_a_logit_takes_a_fields_vector_by_name(tmp_path):
    X = {"price": [0.5, 1.5], "item": ["tea", "cup"], "user": ["ann", "bob"]}
    model = Towers(kc.FieldEncoder().fit(X))
    users, items = (kc.embeddings.get(model, name).loc[X[name]].to_numpy() for name in ("user", "item"))
    model.save(tmp_path / "model.keras")
    for each in (model, kc.load_model(tmp_path / "model.keras")):
        assert_allclose(each.predict_logits(each.encoder.transform(X)), (users * items).sum(axis=1), atol=1e-6)
    with pytest.raises(ValueError, match="no field 'sku'.*'item'"):
        Towers(model.encoder, "sku")
