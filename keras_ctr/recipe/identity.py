"""What tells one job from another, so that a checkpoint is resumed only by the job that wrote it."""

from __future__ import annotations

import hashlib
import json
from typing import Any

import keras

from keras_ctr.models import CTRModel

_NUMBERED = ("name", "shared_object_id")  # by how many layers and objects the process has made


def description(model: CTRModel) -> list[Any]:
    """Its class, arguments, layers and optimizer, whatever function made it."""
    config = {key: value for key, value in model.get_config().items() if key not in ("encoder", "name")}
    layers = [(type(layer).__name__, [weight.shape for weight in layer.weights]) for layer in model.layers]
    return [type(model).__qualname__, config, layers, keras.saving.serialize_keras_object(model.optimizer)]


def digest(description: list[Any]) -> str:
    plain = json.loads(json.dumps(description, default=repr), object_hook=_unnumbered)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def _unnumbered(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if key not in _NUMBERED}


def of_weights(model: CTRModel) -> str:
    hashed = hashlib.sha256()
    for weights in model.get_weights():
        hashed.update(weights.tobytes())
    return hashed.hexdigest()
