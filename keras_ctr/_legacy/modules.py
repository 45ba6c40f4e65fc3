"""The modules that earlier pickles name, and where their classes are now."""

import importlib
import sys

_MOVED = {
    "fields.cells": "statistics.cells",
    "fields.outcomes": "statistics.outcomes",
    "fields.statistics": "statistics.features",
}


def register() -> None:
    for old, new in _MOVED.items():
        sys.modules[f"keras_ctr.{old}"] = importlib.import_module(f"keras_ctr.{new}")
