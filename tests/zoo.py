"""Small models of every architecture."""

import inspect

import keras
import numpy as np
import pytest

import keras_ctr as kc
from keras_ctr.models.multi_task import MultiTaskModel

every_model = pytest.mark.parametrize("name", [name for name in kc.models.__all__ if name != "CTRModel"])


def is_multi(name):
    return issubclass(getattr(kc.models, name), MultiTaskModel)


def build(name, encoder, **options):
    model = getattr(kc.models, name)
    small = {"hidden_units": (32, 16)} if "hidden_units" in inspect.signature(model).parameters else {}
    return model(
        encoder, embedding_dim=4, **small | ({"tasks": ["a click", "buy"]} if is_multi(name) else {}) | options
    )


def labels_for(name, y):
    return {"a click": y, "buy": y * (np.arange(len(y)) % 2)} if is_multi(name) else y


def side_by_side(outputs):
    return np.hstack(keras.tree.flatten(outputs))
