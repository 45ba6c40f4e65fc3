"""Output that appears whole or not at all, and takes the place of nothing but earlier output."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from keras_ctr._system import exchange

PathLike = str | os.PathLike[str]

_SIGNATURE = "user.keras_ctr"  # an extended attribute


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


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sign(path: Path) -> None:
    """Records that we wrote a file whose format has no room to say so, if the file system has."""
    with contextlib.suppress(OSError, AttributeError):
        os.setxattr(path, _SIGNATURE, digest(path).encode())


def is_signed(path: Path) -> bool | None:
    """Whether the file is as it was when we signed it, or `None` if it has no signature."""
    with contextlib.suppress(OSError, AttributeError):
        return os.getxattr(path, _SIGNATURE).decode() == digest(path)
    return None


@contextlib.contextmanager
def replacing(path: PathLike, obsolete: Iterable[str] = ()) -> Iterator[Path]:
    """Yields a path to write a file or a folder to. It reaches `path` only if the block ends well.

    A folder that exists keeps every file that the new one lacks, except the `obsolete` ones. A pipe or a device is
    written to, not replaced.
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
        for written in filter(Path.is_file, (draft, *draft.rglob("*"))):
            with written.open("rb+") as file:
                os.fsync(file.fileno())
                if (target := path / written.relative_to(draft)).is_file():
                    shutil.copymode(target, written)
        if not (draft.is_dir() and path.is_dir()):
            draft.replace(path)
            return
        has_earlier = any((path / entry.name).exists() for entry in draft.iterdir())
        with exchange.aside(path) if has_earlier else contextlib.nullcontext(path) as folder:
            _merge(folder / draft.relative_to(path), folder, obsolete)


def _merge(draft: Path, folder: Path, obsolete: Iterable[str]) -> None:
    """Moves the draft's files into the folder. If one cannot be moved, all are put back as they were."""
    names = [file.relative_to(draft) for file in draft.rglob("*") if file.is_file()]
    if in_the_way := [name for name in names if (folder / name).is_dir()]:
        raise IsADirectoryError(f"{folder / in_the_way[0]} is a folder, so a file cannot take its place.")
    with contextlib.ExitStack() as undo:
        for name in dict.fromkeys([*names, *map(Path, obsolete)]):
            file, target = draft / name, folder / name
            if target.exists():
                undo.callback(os.replace, target.replace(file.with_name(f"{file.name}.earlier")), target)
            if file.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                undo.callback(file.replace(target).unlink)
        undo.pop_all()
