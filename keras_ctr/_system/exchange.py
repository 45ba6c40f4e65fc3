"""Changing several files of a folder so that others see all of the changes or none."""

import contextlib
import ctypes
import errno
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_CURRENT_FOLDER, _EXCHANGE = -100, 2  # AT_FDCWD, and RENAME_EXCHANGE on Linux or RENAME_SWAP on macOS


@contextlib.contextmanager
def aside(folder: Path) -> Iterator[Path]:
    """Yields where the `folder` is, while a twin with links to its files stands in for it. Do not write into those.

    Where the system cannot exchange two folders in one step, as at a mount point, the folder stays where it is.
    """
    twin = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        shutil.copytree(folder, twin, True, shutil.ignore_patterns(".*.partial"), copy_function=os.link)
        _exchange(folder, twin)
        place = twin
    except OSError:
        place = folder
    try:
        yield place
    finally:
        if place is twin:
            _exchange(folder, twin)
        shutil.rmtree(twin, ignore_errors=True)


def _exchange(first: Path, second: Path) -> None:
    library: Any = None if sys.platform == "win32" else ctypes.CDLL(None, use_errno=True)
    one, other = os.fsencode(first), os.fsencode(second)
    if hasattr(library, "renameat2"):
        failed = library.renameat2(_CURRENT_FOLDER, one, _CURRENT_FOLDER, other, _EXCHANGE)
    elif hasattr(library, "renamex_np"):
        failed = library.renamex_np(one, other, _EXCHANGE)
    else:
        raise OSError(errno.ENOSYS, "This system cannot exchange two folders.")
    if failed:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(first))
