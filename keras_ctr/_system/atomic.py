"""Output that appears whole or not at all."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a path to write a file or a folder to. It takes the place of `path` only if the block ends well."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", suffix=".partial", dir=path.parent) as scratch:
        draft, earlier = Path(scratch, path.name), Path(scratch, f"{path.name}.earlier")
        yield draft
        for written in (draft, *draft.rglob("*")):
            if written.is_file():
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
        if draft.is_dir() and path.is_dir():  # a folder cannot be renamed over another
            path.rename(earlier)
        try:
            draft.replace(path)
        except BaseException:
            if earlier.exists():
                earlier.rename(path)
            raise
