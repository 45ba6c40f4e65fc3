"""Opening a saved model, with errors that say what is wrong with the file."""

import json
import os
import zipfile
import zlib
from pathlib import Path

import keras

from keras_ctr.fields import schema
from keras_ctr.models.base import CTRModel

_ZIP_SIGNATURE = b"PK"
_DAMAGE = (zipfile.BadZipFile, zlib.error)


def load_model(path: str | os.PathLike[str]) -> CTRModel:
    """`keras.saving.load_model`, after checking that the file is whole, is ours, and is not of a newer format version.

    Args:
        path: A `.keras` file. The class of a model or a field of your own must have been imported.
    """
    if Path(path).is_dir():
        raise ValueError(
            f"{path} is a folder. Name the .keras file, or use kc.load. A SavedModel opens with tf.saved_model.load."
        )
    if not _starts_as_archive(Path(path)):
        raise ValueError(f"{path} is not a Keras model file.")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
            version = _format_version(archive)
    except _DAMAGE:
        raise ValueError(f"{path} is cut off or damaged.") from None
    if version is None:
        raise ValueError(f"{path} is not a keras_ctr model.")
    schema.check_version(version, str(path))
    return keras.saving.load_model(path)


def is_replaceable(path: Path) -> bool:
    """Whether the file is a model of ours, or an archive that is cut off and of no use to anyone."""
    if not zipfile.is_zipfile(path):
        return _starts_as_archive(path)
    try:
        with zipfile.ZipFile(path) as archive:
            return _format_version(archive) is not None
    except _DAMAGE:
        return False


def _starts_as_archive(path: Path) -> bool:
    with path.open("rb") as file:
        return _ZIP_SIGNATURE.startswith(file.read(2))


def _format_version(archive: zipfile.ZipFile) -> int | None:
    try:
        return json.loads(archive.read("config.json"))["config"]["encoder"]["format_version"]
    except (KeyError, TypeError, ValueError):
        return None
