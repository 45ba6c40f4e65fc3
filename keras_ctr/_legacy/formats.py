"""What earlier format versions wrote otherwise."""

import importlib
import inspect
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

# Format version 1
PAGE_TITLE = "Click model report"  # all that marks a report's page as ours
ONNX_PRODUCER = "tf2onnx"
METRICS = ("auc", "log_loss", "normalized_entropy", "calibration_ratio", "calibration_error")  # of metrics.json
LOOKUP_WEIGHTS = {"5": 0.0}  # `own_pairs`: the pairs of a list were counted by every field's vector
SETTINGS = ("unknown_rate", "embedding_dropout", "linear_l2", "l2", "frequency_l2")

# Format version 2: the modules that its pickles name, and where their classes are now.
_MOVED = {"cells": "cells", "outcomes": "outcomes", "statistics": "features"}


def register_modules() -> None:
    for old, new in _MOVED.items():
        sys.modules[f"keras_ctr.fields.{old}"] = importlib.import_module(f"keras_ctr.statistics.{new}")


def with_later_weights(store: Mapping[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """A layer's saved variables. A file that lacks its last ones gets the values under which it scores as it did."""
    saved = {key: store[key] for key in store.keys() if key.isdecimal()}  # noqa: SIM118  (a store is no dict)
    return {key: np.float32(value) for key, value in earlier.items()} | saved


def upgraded_arguments(model_class: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    """Format version 1 mixed the settings into the arguments, and kept a `**kwargs` that had another name."""
    config = {"positional": [], "suggested": {}, **config}
    if "settings" in config:
        return config
    named, parameters = config["arguments"], inspect.signature(model_class.__init__).parameters
    left_out = {name for name in SETTINGS if name not in parameters}
    left_out |= {p.name for p in parameters.values() if p.kind is p.VAR_KEYWORD}
    return config | {
        "arguments": {name: value for name, value in named.items() if name not in left_out},
        "settings": {name: named[name] for name in SETTINGS} | {"follows_labels": False},
    }
