"""An Excel workbook, as the CSV of its first sheet."""

import functools
import warnings
import zipfile
from pathlib import Path

import pandas as pd

from keras_ctr.exceptions import DataWarning


def as_csv(path: Path) -> bytes:
    return _as_csv(path.resolve(), path.stat().st_mtime_ns)


@functools.lru_cache(1)  # a file is opened several times
def _as_csv(path: Path, changed: int) -> bytes:
    try:
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except ImportError:
        raise ImportError(f"Reading {path} needs the extra `excel` of keras_ctr.") from None
    except zipfile.BadZipFile:
        raise ValueError(f"{path} is cut off, or is no workbook.") from None
    filled = [name for name, sheet in sheets.items() if sheet.size]
    if len(filled) > 1:
        warnings.warn(f"{path}: of the sheets {filled}, only the first is read.", DataWarning, stacklevel=2)
    return sheets[filled[0]].to_csv(header=False, index=False, lineterminator="\n").encode() if filled else b""
