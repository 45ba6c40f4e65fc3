"""Opening whatever was saved."""

import os
from pathlib import Path
from typing import Any

from keras_ctr.estimator import estimator_class, folder
from keras_ctr.models.file import load_model
from keras_ctr.recommender import Recommender

__all__ = ["load", "load_model"]


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator or the recommender that `save` or `keras-ctr` wrote, however long ago. It runs no code from it.

    Args:
        path: The folder, or a `.keras` file. The class of a model or a field of your own must have been imported.
    """
    if Path(path, folder.RECOMMENDER_FACTS).exists():
        return Recommender.load(path)
    if Path(path).is_dir() and not Path(path, folder.MODEL).exists():
        raise FileNotFoundError(
            f"{path} is no folder that `save` or `keras-ctr train` wrote: it has no {folder.MODEL}."
        )
    model, facts = folder.read(path)
    return estimator_class(model.task.kind).restored(model, facts)
