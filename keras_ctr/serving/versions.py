"""Numbered versions, as TensorFlow Serving reads them."""

import os
from pathlib import Path
from typing import Any

from keras_ctr._system import atomic


def publish(model: Any, folder: str | os.PathLike[str]) -> Path:
    """Exports `model` as the next numbered version in `folder`, where TensorFlow Serving looks for it.

    The version appears whole or not at all. Returns its path.

    Args:
        model: A model, or a fitted estimator.
        folder: A local folder, which may hold earlier versions.
    """
    versions = [int(path.name) for path in atomic.local(folder).glob("*") if path.name.isdecimal()]
    path = Path(folder, str(max(versions, default=0) + 1))
    getattr(model, "model_", model).export(path)
    return path
