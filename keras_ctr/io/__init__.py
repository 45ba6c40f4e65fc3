"""Files on disk, read as one table."""

from __future__ import annotations

import glob
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path

from keras_ctr.io.delimited import DelimitedFiles
from keras_ctr.io.files import Files
from keras_ctr.io.parquet import ParquetFiles
from keras_ctr.io.sparse import SparseFiles

__all__ = ["read"]

PathLike = str | os.PathLike[str]

FORMATS = ("csv", "tsv", "parquet", "libfm", "libsvm", "libffm")
_SUFFIXES = {name: name for name in FORMATS} | {"tab": "tsv", "pq": "parquet", "fm": "libfm", "svm": "libsvm"}
_SUFFIXES |= {"ffm": "libffm", "svmlight": "libsvm"}


def read(
    paths: PathLike | Iterable[PathLike],
    label: Hashable | None = None,
    weight: Hashable | None = None,
    names: Sequence[Hashable] | None = None,
    format: str | None = None,
    field_map: PathLike | Mapping[int, Hashable] | None = None,
    encoding: str = "utf-8",
    progress: bool = True,
) -> Files:
    """Opens files as one table, for `FieldEncoder.fit`, `CTRClassifier` and a model's `fit`, `evaluate` and `predict`.

    Text is parsed once, on first use, into the temporary folder (`TMPDIR`), and streamed from there.

    Args:
        paths: A file, a glob or a folder, or a list of them. Text may be compressed (.gz, .bz2, .zst).
        label: The column of labels, which is then no field. The libFM family has its labels built in.
        weight: The column of sample weights, which is then no field.
        names: The columns' names, for CSV and TSV with no header.
        format: "csv", "tsv", "parquet", "libfm", "libsvm" or "libffm". By default, as the file's name says.
        field_map: For the libFM family, the field of each index: `{index: field}`, or a file with lines of the
            form `field:value<TAB>index`.
        encoding: Of CSV and TSV.
        progress: Whether passes that take over two seconds show a bar, on standard error.
    """
    found = [file for path in ([paths] if isinstance(paths, str | os.PathLike) else paths) for file in _expand(path)]
    if not found:
        raise ValueError("No files were given.")
    formats = {format.lower() if format else _format_of(path): path for path, _ in found}
    if len(formats) > 1 and set(formats) != {"csv", "tsv"}:
        raise ValueError(f"The files have different formats: {', '.join(map(str, formats.values()))}.")
    format, files = next(iter(formats)), [path for path, _ in found]
    if format not in FORMATS:
        raise ValueError(f"`format` must be one of {', '.join(FORMATS)}. Received: format={format!r}")
    if names is not None and format not in ("csv", "tsv"):
        raise ValueError(f"`names` is for CSV and TSV, but {files[0]} is read as {format}.")
    if format.startswith("lib"):
        if weight is not None:
            raise ValueError(f"{files[0]} is read as {format}, which has no column of weights.")
        return SparseFiles(files, format, field_map, progress)
    if field_map is not None:
        raise ValueError(f"`field_map` is for libFM, LIBSVM and libffm, but {files[0]} is read as {format}.")
    if format == "parquet":
        return ParquetFiles(files, [folders for _, folders in found], label, weight, progress)
    return DelimitedFiles(files, label, weight, names, "\t" if format == "tsv" else ",", encoding, progress)


def _expand(path: PathLike) -> list[tuple[Path, tuple[str, ...]]]:
    """The files that `path` stands for, in order of name, each with the folders between `path` and it."""
    path = Path(path).expanduser()
    if path.is_dir():
        inside = [file.relative_to(path).parts for file in sorted(path.rglob("*")) if file.is_file()]
        # As in Spark and Hadoop, names such as _SUCCESS and .part-0.crc hold no rows.
        found = [(path.joinpath(*p), p[:-1]) for p in inside if not any(n[0] in "._" and "=" not in n for n in p)]
    elif path.exists():
        found = [(path, ())]
    else:
        found = [file for match in sorted(glob.glob(str(path), recursive=True)) for file in _expand(match)]
    if not found:
        raise FileNotFoundError(f"Found no data file at {path}.")
    return list(dict(found).items())


def _format_of(path: Path) -> str:
    known = [_SUFFIXES[word] for word in path.name.lower().split(".")[1:] if word in _SUFFIXES]
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".zip", ".json", ".jsonl", ".md"):
        raise ValueError(f"{path} is in none of the formats that can be read: {', '.join(FORMATS)}.")
    return known[-1] if known else "csv"
