"""A model's arguments, as older files hold them."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

SETTINGS = ("unknown_rate", "embedding_dropout", "linear_l2", "l2", "frequency_l2")


def upgraded(model_class: Any, config: Mapping[str, Any]) -> dict[str, Any]:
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
