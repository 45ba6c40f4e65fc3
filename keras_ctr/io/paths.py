"""From a file, a glob or a folder to the files that hold rows, and their bytes."""

import contextlib
import functools
import glob
import io
import itertools
import lzma
import os
import urllib.parse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from keras_ctr.io import workbook

MAX_LINE_BYTES = 4 << 20

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
# Such folders keep the files of deleted rows, and only their own library knows which.
_MANAGED_TABLES = {
    "_delta_log": ("Delta", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    "metadata/*.metadata.json": ("Iceberg", "pyiceberg's table.scan().to_arrow()"),
    ".hoodie": ("Hudi", "Spark's Hudi reader"),
}


class Part(NamedTuple):
    """A file, and the columns that folders such as `country=DE` hold for it."""

    path: Path
    partition: dict[str, str]


def find(paths: Iterable[str | os.PathLike[str]]) -> list[Part]:
    """The files that `paths` stand for, each path's in order of name."""
    parts = [part for path in paths for part in _expand(Path(path).expanduser())]
    if not parts:
        raise ValueError("No files were given.")
    for folder in {folder for part in parts for folder in part.path.absolute().parents}:
        for marker, (name, way) in _MANAGED_TABLES.items():
            if any(folder.glob(marker)):
                raise ValueError(
                    f"{folder} is a {name} table, whose files also hold deleted rows. Read it with {way}, and pass "
                    "that table in place of the files."
                )
    # Spark and Hive leave parts of no bytes.
    return [part for part in parts if not part.path.is_file() or part.path.stat().st_size] or parts[:1]


def _expand(path: Path) -> list[Part]:
    if path.is_dir():
        parts = [Part(file, _partition(file.relative_to(path).parts[:-1])) for file in _walk(path)]
    elif path.exists():
        parts = [Part(path, {})]
    else:
        fixed = len(list(itertools.takewhile(lambda name: not glob.has_magic(name), path.parts)))
        matches = [Path(match) for match in sorted(glob.glob(str(path), recursive=True))]
        matches = [match for match in matches if not any(map(_is_bookkeeping, match.parts[fixed:]))] or [
            match for match in matches if path.name.startswith(("_", "."))
        ]
        files = [file for match in matches for file in (_walk(match) if match.is_dir() else [match])]
        parts = [Part(file, _partition(file.parts[fixed:-1])) for file in dict.fromkeys(files)]
    if not parts:
        raise FileNotFoundError(f"Found no data file at {path}.")
    return parts


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files in a folder, also through links, unless they lead back up."""
    if folder.resolve() in above:
        return
    for entry in sorted(entry for entry in folder.iterdir() if not _is_bookkeeping(entry.name)):
        if entry.is_dir():
            yield from _walk(entry, (*above, folder.resolve()))
        elif entry.is_file() or not entry.exists():  # a broken link is an error when it is read
            yield entry


def _is_bookkeeping(name: str) -> bool:
    """As in Spark and Hadoop, names such as _SUCCESS and .part-0.crc hold no rows. Nor does Excel's ~$lock."""
    return name.startswith((".", "_", "~$")) and "=" not in name and name != ".."


def _partition(folders: Iterable[str]) -> dict[str, str]:
    pairs = [map(urllib.parse.unquote, name.split("=", 1)) for name in folders if "=" in name]
    return {name: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


def open_bytes(path: Path) -> Any:
    """A stream of the file's bytes, decompressed as its name says."""
    if (suffix := path.suffix.lower()) == ".xlsx":
        return io.BytesIO(workbook.as_csv(path))
    return lzma.open(path) if suffix == ".xz" else pa.input_stream(path, _CODECS.get(suffix))


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file in an error of the disk, of decompression or of decoding."""
    try:
        yield
    except (OSError, EOFError, lzma.LZMAError, UnicodeError, LookupError) as error:
        raise ValueError(f"{path} cannot be read: {error}") from None


def numbered_lines(path: Path, errors: str = "strict") -> Iterator[tuple[int, str]]:
    """The lines of a UTF-8 file, counted from 1."""
    with reading(path), io.TextIOWrapper(open_bytes(path), "utf-8-sig", errors) as text:
        for number, line in enumerate(iter(functools.partial(text.readline, MAX_LINE_BYTES + 1), ""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise ValueError(f"{path}, line {number:,}: longer than the limit of {MAX_LINE_BYTES:,} bytes.")
            yield number, line
