"""Opening a saved model, with errors that say what is wrong with the file."""

from __future__ import annotations

import json
import os
import zipfile
import zlib
from pathlib import Path

import keras

from keras_ctr.fields import schema
from keras_ctr.models.base import CTRModel


def load_model(path: str | os.PathLike[str]) -> CTRModel:
    """`keras.saving.load_model`, after checking that the file is whole, is ours, and is not from a newer release.

    Args:
        path: A `.keras` file. The class of a model or a field of your own must have been imported.
    """
    if Path(path).is_dir():
        raise ValueError(
            f"{path} is a folder. Name the .keras file, or use kc.load. A SavedModel opens with tf.saved_model.load."
        )
    with Path(path).open("rb") as file:
        if file.read(2) not in (b"PK", b"P", b""):
            raise ValueError(f"{path} is not a Keras model file.")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
            version = json.loads(archive.read("config.json"))["config"]["encoder"]["format_version"]
    except (zipfile.BadZipFile, zlib.error):
        raise ValueError(f"{path} is cut off or damaged.") from None
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{path} is not a keras_ctr model.") from None
    schema.check_version(version, str(path))
    return keras.saving.load_model(path)
