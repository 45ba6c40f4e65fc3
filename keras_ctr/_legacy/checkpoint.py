"""Checkpoints that know their model by a digest of JSON text with gaps in it."""

from __future__ import annotations

import hashlib
import json
from typing import Any


def digest(description: list[Any]) -> str:
    """What such a checkpoint holds for the model of this `recipe.identity.description`."""
    name, config, *rest = description
    config = config | {"arguments": config["arguments"] | config["suggested"]}
    del config["suggested"]
    plain = json.loads(json.dumps([name, config, *rest], default=repr, sort_keys=True))
    return hashlib.sha256(_text(plain).encode()).hexdigest()


def _text(data: Any) -> str:
    """As `json.dumps`, but with nothing in the place of a name."""
    if isinstance(data, list):
        return f"[{', '.join(map(_text, data))}]"
    if isinstance(data, dict):
        entries = ("" if k in ("name", "shared_object_id") else f"{json.dumps(k)}: {_text(v)}" for k, v in data.items())
        return f"{{{', '.join(entries)}}}"
    return json.dumps(data)
