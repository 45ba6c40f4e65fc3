"""Weights that a layer has gained since format version 1."""

from collections.abc import Mapping
from typing import Any

import numpy as np

LOOKUP = {"5": 0.0}  # `own_pairs`: format version 1 counted the pairs of a list by every field's vector


def with_later_weights(store: Mapping[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """A layer's saved variables. A file that lacks its last ones gets the values under which it scores as it did."""
    saved = {key: store[key] for key in store.keys() if key.isdecimal()}  # noqa: SIM118  (a store is no dict)
    return {key: np.float32(value) for key, value in earlier.items()} | saved
