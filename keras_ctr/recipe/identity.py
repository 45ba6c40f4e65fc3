"""What tells one job from another, so that a checkpoint is resumed only by the job that wrote it."""

from __future__ import annotations

import hashlib
import json
from typing import Any

import keras

from keras_ctr.models import CTRModel

_NUMBERED = ("name", "shared_object_id")  # by how many layers and objects the process has made


def of_architecture(model: CTRModel) -> str:
    """A digest of its class, arguments, layers and optimizer, whatever function made it."""
    config = {key: value for key, value in model.get_config().items() if key not in ("encoder", "name")}
    config["arguments"] |= config.pop("suggested")
    layers = [(type(layer).__name__, [weight.shape for weight in layer.weights]) for layer in model.layers]
    described = [type(model).__qualname__, config, layers, keras.saving.serialize_keras_object(model.optimizer)]
    plain = json.loads(json.dumps(described, default=repr, sort_keys=True))
    return hashlib.sha256(_text(plain).encode()).hexdigest()


def _text(data: Any) -> str:
    """As `json.dumps`, with a gap for each numbered entry. Checkpoints on disk hold the digest of just this form."""
    if isinstance(data, list):
        return f"[{', '.join(map(_text, data))}]"
    if isinstance(data, dict):
        entries = ("" if key in _NUMBERED else f"{json.dumps(key)}: {_text(value)}" for key, value in data.items())
        return f"{{{', '.join(entries)}}}"
    return json.dumps(data)


def of_weights(model: CTRModel) -> str:
    hashed = hashlib.sha256()
    for weights in model.get_weights():
        hashed.update(weights.tobytes())
    return hashed.hexdigest()
