"""Files on disk, read as one table."""

import csv
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path

from keras_ctr._system.atomic import PathLike
from keras_ctr.io.delimited import DelimitedFiles, Dialect
from keras_ctr.io.files import Files
from keras_ctr.io.json_lines import JsonFiles
from keras_ctr.io.parquet import ParquetFiles
from keras_ctr.io.paths import find
from keras_ctr.io.sparse import SparseFiles

__all__ = ["read"]

_SPARSE = ("libfm", "libsvm", "libffm", "yzx")
FORMATS = ("csv", "tsv", "parquet", "jsonl", "xlsx", *_SPARSE)
_SUFFIXES = {name: name for name in FORMATS} | {"tab": "tsv", "pq": "parquet", "fm": "libfm", "svm": "libsvm"}
_SUFFIXES |= {"ffm": "libffm", "svmlight": "libsvm", "json": "jsonl", "ndjson": "jsonl"}
_QUOTED = (csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC, "minimal", "all")
_UNQUOTED = (csv.QUOTE_NONE, "none")


def read(
    paths: PathLike | Iterable[PathLike],
    label: Hashable | list[Hashable] | None = None,
    weight: Hashable | None = None,
    names: Sequence[Hashable] | None = None,
    format: str | None = None,
    field_map: PathLike | Mapping[int, Hashable] | None = None,
    encoding: str = "utf-8",
    progress: bool = True,
    *,
    delimiter: str | None = None,
    quoting: bool | int | str | None = None,
    escape: str | None = None,
) -> Files:
    """Opens files as one table, for `FieldEncoder.fit`, `CTRClassifier` and a model's `fit`, `evaluate` and `predict`.

    Text is parsed once, on first use, into the temporary folder (`TMPDIR`), and streamed from there.

    Args:
        paths: A file, a glob or a folder, or a list of them. Text may be compressed (.gz, .bz2, .xz, .zst).
        label: The column of labels, which is then no field, or a list of several. The libFM family has its own.
        weight: The column of sample weights, which is then no field.
        names: The columns' names, for CSV and TSV with no header.
        format: "csv", "tsv", "parquet", "jsonl", "xlsx", "libfm", "libsvm", "libffm" or "yzx". By default, the name's.
        field_map: For the libFM family, the field of each index: `{index: field}`, or a file with lines of the
            form `field:value<TAB>index`.
        encoding: Of CSV and TSV.
        progress: Whether passes that take over two seconds show a bar, on standard error.
        delimiter: Of CSV and TSV, such as ";" or "::". By default it is found from the first lines.
        quoting: Whether `"` encloses cells; `False` or `csv.QUOTE_NONE` makes it plain text.
        escape: The character before a quote within a cell, as Spark writes a backslash. By default quotes are doubled.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, "day_1.csv").write_text("site,clicked\\nnews,1\\nmail,0\\n")
        ...     files = read(folder, label="clicked")
        ...     len(files), files.columns
        (2, ['site'])
    """
    parts = find([paths] if isinstance(paths, str | os.PathLike) else paths)
    files = [part.path for part in parts]
    formats = {format.lower() if format else _format_of(path): path for path in files}
    if len(formats) > 1 and set(formats) != {"csv", "tsv"}:
        raise ValueError(f"The files have different formats: {', '.join(map(str, formats.values()))}.")
    format = next(iter(formats))
    if format not in FORMATS:
        raise ValueError(f"`format` must be one of {', '.join(FORMATS)}. Received: format={format!r}")
    for option, value in {"names": names, "delimiter": delimiter, "quoting": quoting, "escape": escape}.items():
        if value is not None and format not in ("csv", "tsv") and (option, format) != ("names", "xlsx"):
            raise ValueError(f"`{option}` is for CSV and TSV, but {files[0]} is read as {format}.")
    if format in _SPARSE:
        if weight is not None:
            raise ValueError(f"{files[0]} is read as {format}, which has no column of weights.")
        return SparseFiles(files, format, field_map, progress)
    if field_map is not None:
        raise ValueError(f"`field_map` is for libFM, LIBSVM and libffm, but {files[0]} is read as {format}.")
    if format == "parquet":
        return ParquetFiles(parts, label, weight, progress)
    if format == "jsonl":
        return JsonFiles(parts, label, weight, progress)
    if format == "xlsx":
        return DelimitedFiles(parts, label, weight, Dialect(names, ",", ",", True, None, "utf-8"), progress)
    if delimiter == "" or (escape is not None and len(escape) != 1):
        raise ValueError(
            f"`delimiter` must not be empty, and `escape` is one character. Received: {delimiter!r}, {escape!r}"
        )
    dialect = Dialect(names, delimiter, "\t" if format == "tsv" else ",", _is_quoted(quoting), escape, encoding)
    return DelimitedFiles(parts, label, weight, dialect, progress)


def _is_quoted(quoting: bool | int | str | None) -> bool | None:
    if quoting is None or isinstance(quoting, bool):
        return quoting
    if quoting not in _QUOTED + _UNQUOTED:
        raise ValueError(f"`quoting` must be True, False or a constant of the module csv. Received: {quoting!r}")
    return quoting in _QUOTED


def _format_of(path: Path) -> str:
    known = [_SUFFIXES[word] for word in path.name.lower().split(".")[1:] if word in _SUFFIXES]
    if path.suffix.lower() in (".xls", ".xlsm", ".xlsb", ".ods", ".zip", ".md"):
        raise ValueError(f"{path} is in none of the formats that can be read: {', '.join(FORMATS)}.")
    return known[-1] if known else "csv"
