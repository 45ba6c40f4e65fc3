"""Temporary files that live as long as the object that needs them."""

import shutil
import tempfile
import weakref
from pathlib import Path


def folder_for(owner: object) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="keras_ctr_"))
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    return folder
