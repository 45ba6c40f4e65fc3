"""Numbers as spreadsheets and reports write them, such as 1.234,5 and 0.25%, turned into plain ones."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from keras_ctr.parsing.numbers import GAP

_PERCENT = r"\p{Zs}?%"
_GROUP = r"[.\p{Zs}]"
_WITH_POINT = rf"[-+]?(\d+\.?\d*|\.\d+)({_PERCENT})?"
_WITH_COMMA = rf"[-+]?(0|[1-9]\d*|[1-9]\d{{0,2}}({_GROUP}\d{{3}})+)(,\d+)?([eE][-+]?\d+|{_PERCENT})?"
# Neither mark can part thousands in these.
_SURE_COMMA, _SURE_POINT = (rf"\d{mark}(\d\d?|\d{{4,}})(\D|$)|^[-+]?0{mark}\d|\d{{4}}{mark}\d" for mark in (",", r"\."))


class _Spellings(NamedTuple):
    """What holds for all cells of a column."""

    fits_point: bool = True
    fits_comma: bool = True
    has_sure_point: bool = False
    has_sure_comma: bool = False
    has_percent: bool = False

    def with_cells(self, column: pa.ChunkedArray) -> "_Spellings":
        if not (self.fits_point or self.fits_comma):
            return self
        cells = pc.utf8_trim_whitespace(pc.unique(column))

        def count(pattern: str) -> int:
            return pc.sum(pc.match_substring_regex(cells, pattern)).as_py() or 0

        present = len(cells) - cells.null_count
        return _Spellings(
            self.fits_point and count(f"^{_WITH_POINT}$|{GAP}") == present,
            self.fits_comma and count(f"^{_WITH_COMMA}$|{GAP}") == present,
            self.has_sure_point or count(_SURE_POINT) > 0,
            self.has_sure_comma or count(_SURE_COMMA) > 0 or count(rf"{_GROUP}\d{{3}},\d") > 0,
            self.has_percent or count("%") > 0,
        )


def _has_marks(table: pa.Table, marks: str) -> bool:
    """Whether some cell may have one of these characters. It is quick, and spares most files the rest."""
    texts = (bytes(chunk.buffers()[2] or b"") for column in table.columns for chunk in column.chunks)
    return any(mark.encode() in text for text in texts for mark in marks)


def decimal_marks(chunks: Callable[[], Iterable[pa.Table]], may_have_commas: bool) -> dict[str, str]:
    """For each column of numbers that has to be rewritten, its decimal mark. One column can tell that of the others."""
    if not any(_has_marks(chunk, "%," if may_have_commas else "%") for chunk in chunks()):
        return {}
    found: dict[str, _Spellings] = {}
    for chunk in chunks():
        found = {name: found.get(name, _Spellings()).with_cells(chunk[name]) for name in chunk.column_names}
    marks = {name: "." for name, column in found.items() if column.fits_point and column.has_percent}
    sure = [name for name, column in found.items() if may_have_commas and column.fits_comma and column.has_sure_comma]
    if sure and not any(column.fits_point and column.has_sure_point for column in found.values()):
        sure = [name for name, column in found.items() if column.fits_comma]
    return marks | dict.fromkeys(sure, ",")


def with_plain_numbers(chunk: pa.Table, marks: Mapping[str, str]) -> pa.Table:
    for name in marks.keys() & set(chunk.column_names):
        changes = [(rf"(\d){_GROUP}(\d)", r"\1\2"), (",", ".")] if marks[name] == "," else []
        changes.append((rf"{_PERCENT}\s*$", "e-2"))
        plain = functools.reduce(lambda cells, change: pc.replace_substring_regex(cells, *change), changes, chunk[name])
        chunk = chunk.set_column(chunk.column_names.index(name), name, plain)
    return chunk
