"""Output that appears whole or not at all, and takes the place of nothing but earlier output."""

import contextlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]


def local(path: PathLike) -> Path:
    if re.match(r"[A-Za-z][\w+.-]+:/", os.fspath(path)):  # a URI; `Path` leaves one slash of "gs://"
        raise ValueError(f"{path} is not a local path. Write to a local one, and copy the result from there.")
    return Path(path)


def require_ours(path: PathLike, is_ours: Callable[[Path], bool], what: str) -> None:
    """Refuses a file or a folder that holds anything, unless `is_ours` knows it for earlier output."""
    path = local(path)
    filled = any(path.iterdir()) if path.is_dir() else path.is_file() and path.stat().st_size > 0
    try:
        replaceable = not filled or is_ours(path)
    except (OSError, ValueError):
        replaceable = False
    if not replaceable:
        raise FileExistsError(f"{path} exists and is no {what}, so it is not replaced. Remove it, or name another.")


def require_no_input(path: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuses a path that is one of `inputs`, or lies in one of them, under whatever name."""
    path = local(path).resolve()
    places = [place for place in (path, *path.parents) if place.exists()]
    if any(os.path.exists(given) and place.samefile(given) for given in inputs for place in places):
        raise ValueError(f"{path} is one of the input files, so it is not replaced.")


def opening(path: Path) -> bytes:
    """The first megabyte of a file, which `is_ours` can parse at once however large the file is."""
    with path.open("rb") as file:
        return file.read(1 << 20)


def has_keys(path: Path, *keys: str) -> bool:
    """Whether the file is a JSON object with these keys."""
    try:
        data = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return False
    return isinstance(data, dict) and data.keys() >= set(keys)


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a path to write a file or a folder to. It reaches `path` only if the block ends well.

    A folder that exists keeps every file that the new one lacks. A pipe or a device is written to, not replaced.
    """
    path = local(path)
    if path.exists() and not (path.is_file() or path.is_dir()):
        with tempfile.TemporaryDirectory() as scratch:
            draft = Path(scratch, path.name)
            yield draft
            with draft.open("rb") as source, path.open("wb") as stream:
                shutil.copyfileobj(source, stream)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    beside = path if path.is_dir() else path.parent  # a folder may be all that can be written to, or a mount point
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", suffix=".partial", dir=beside) as scratch:
        draft = Path(scratch, path.name)
        yield draft
        files = [file for file in (draft, *draft.rglob("*")) if file.is_file()]
        for written in files:
            with written.open("rb+") as file:
                os.fsync(file.fileno())
        if draft.is_dir() and path.is_dir():
            _merge({file: path / file.relative_to(draft) for file in files})
            return
        if path.is_file() and draft.is_file():
            shutil.copymode(path, draft)
        draft.replace(path)


def _merge(targets: dict[Path, Path]) -> None:
    """Moves each file to its target. If one cannot be moved, all targets are put back as they were."""
    if folders := [target for target in targets.values() if target.is_dir()]:
        raise IsADirectoryError(f"{folders[0]} is a folder, so a file cannot take its place.")
    with contextlib.ExitStack() as undo:
        for file, target in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.exists():
                earlier = target.replace(file.with_name(f"{file.name}.earlier"))
                undo.callback(os.replace, earlier, target)
            file.replace(target)
            undo.callback(target.unlink)
        undo.pop_all()
