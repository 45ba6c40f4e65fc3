"""Weights that a layer has gained since release 1."""

from typing import Any

import numpy as np


def with_later_weights(store: Any, earlier: dict[str, Any]) -> dict[str, Any]:
    """A layer's saved variables. A file that lacks its last ones gets the values under which it scores as it did."""
    saved = {key: store[key] for key in store.keys() if key.isdecimal()}  # noqa: SIM118  (a store is no dict)
    return {key: np.float32(value) for key, value in earlier.items()} | saved
