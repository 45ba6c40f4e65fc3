"""What tells one job from another, so that a checkpoint is resumed only by the job that wrote it."""

from __future__ import annotations

import hashlib
import json
import re
from typing import Any

import keras

from keras_ctr.models import CTRModel


def of_model(model: CTRModel) -> str:
    """Its class, arguments and layers, whatever function made it."""
    config = {key: value for key, value in model.get_config().items() if key not in ("encoder", "name")}
    layers = [(type(layer).__name__, [weight.shape for weight in layer.weights]) for layer in model.layers]
    return _digest([type(model).__qualname__, config, layers, keras.saving.serialize_keras_object(model.optimizer)])


def of_weights(model: CTRModel) -> str:
    hashed = hashlib.sha256()
    for weights in model.get_weights():
        hashed.update(weights.tobytes())
    return hashed.hexdigest()


def _digest(data: Any) -> str:
    text = json.dumps(data, default=repr, sort_keys=True)
    # Keras numbers the names of layers and objects by how many the process has made.
    return hashlib.sha256(re.sub(r'"(name|shared_object_id)": [^,}]*', "", text).encode()).hexdigest()
