"""CSV and TSV. Arrow parses them, with every cell as text; the `csv` module reads headers and finds faulty lines."""

import codecs
import copy
import csv
import functools
import io
import itertools
import re
import tempfile
import warnings
from collections.abc import Collection, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from keras_ctr.exceptions import DataWarning
from keras_ctr.fields.base import Field
from keras_ctr.io import header, notation
from keras_ctr.io.files import Files, Parsed, completed, joint_header
from keras_ctr.io.paths import MAX_LINE_BYTES, Part, open_bytes, reading
from keras_ctr.io.tables import check_columns

_OPENING_LINES = 50
_TOTAL = "(?i)(grand )?totals?:?|sum"
_NAMES = "give the columns' names (`names=`, --names)"
_STAND_IN = "\x1f"  # for a delimiter of several characters, which neither parser takes
_QUOTING = (
    "If quotes are plain text here, say so (`quoting=False`, --no-quoting); "
    "if they are escaped, name how (`escape=`, --escape)."
)


class Dialect(NamedTuple):
    """How the files are written, as far as the user or their names say."""

    names: Sequence[Hashable] | None
    delimiter: str | None
    likely_delimiter: str
    quoting: bool | None
    escape: str | None
    encoding: str


class _File:
    """One file: its delimiter, its header, and its rows."""

    def __init__(self, path: Path, dialect: Dialect, label: str | None) -> None:
        self.path, self.dialect, self.encoding = path, dialect, dialect.encoding
        names = [str(name) for name in dialect.names or ()]
        self.long_delimiter = dialect.delimiter if len(dialect.delimiter or "") > 1 else None
        self.quoting = not self.long_delimiter if dialect.quoting is None else dialect.quoting
        lines = list(itertools.islice(filter(str.strip, self._lines()), _OPENING_LINES))
        if not lines:
            raise ValueError(f"{path} is empty.")
        self.delimiter = _STAND_IN if self.long_delimiter else dialect.delimiter or ""
        self.delimiter = self.delimiter or header.delimiter_of(lines, dialect.likely_delimiter, len(names))
        if not dialect.delimiter and all(line.count("::") >= max(lines[0].count("::"), 2) for line in lines):
            raise self._fault(1, f'"::" stands between the cells. Say so (`delimiter=`, --delimiter), and {_NAMES}.')
        check_columns(re.sub('"[^"]*"', "", lines[0]).split(self.delimiter), str(path))
        self.titles, self.rows = int(bool(re.match('"?sep=', lines[0]))), 0
        self.opening = list(itertools.islice(self.records(), _OPENING_LINES))
        if not self.opening:
            raise ValueError(f"{path} is empty.")
        rows = [[cell.strip() for cell in cells] for _, cells in self.opening]
        titles = (rows.index(names) if names in rows else 0) if names else header.titles_in(rows, label)
        self.titles, self.opening, rows = self.titles + titles, self.opening[titles:], rows[titles:]
        self.first_line = self.opening[0][0]
        self.header = names or [cell or f"Unnamed: {index}" for index, cell in enumerate(rows[0])]
        self.header_rows = int(not names or rows[0] == names)
        check_columns(self.header, str(path))
        if not names:
            self._check_header(rows, label)

    def _fault(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.path}, line {line:,}: {problem}")

    def _warn(self, doubt: str) -> None:
        warnings.warn(f"{self.path}: {doubt}", DataWarning, stacklevel=3)

    def _lines(self) -> Iterator[str]:
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        with io.TextIOWrapper(open_bytes(self.path), encoding, "surrogateescape", newline="") as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES + 1), ""), 1):
                if len(line) > MAX_LINE_BYTES:
                    raise self._fault(number, f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes.")
                if re.search("[\0\udc80-\udcff]", line):
                    advice = "Save the file as UTF-8, or name its encoding (`encoding=`, --encoding)."
                    raise self._fault(number, f"this is not text in the encoding {self.encoding}. {advice}")
                yield line.replace(self.long_delimiter, _STAND_IN) if self.long_delimiter else line

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """The rows below the titles that are not blank, the header included, each with the line on which it starts."""
        return itertools.islice(self._all_records(), self.titles, None)

    def _all_records(self) -> Iterator[tuple[int, list[str]]]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        quoting: Any = csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE
        parse = functools.partial(csv.reader, delimiter=self.delimiter, escapechar=self.dialect.escape, quoting=quoting)
        lines, again = itertools.tee(self._lines())
        reader, line = parse(lines), 1
        try:
            for cells in reader:
                own = list(itertools.islice(again, reader.line_num + 1 - line))
                if any(_has_doubtful_quotes(cell.encode()) for cell in cells):
                    list(parse(own, strict=True))  # elsewhere, "Best" offer is read, as Arrow reads it
                if len(own) > 1 and self._swallows_rows(cells):
                    problem = f"a quote opens here and takes in whole rows, up to line {reader.line_num:,}."
                    raise self._fault(line, f"{problem} {_QUOTING} If it is one cell, pass `quoting=True`.")
                if cells == [""] or any(cell.strip() for cell in cells):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise self._fault(line, f"a quote is not closed where its cell ends ({error}). {_QUOTING}") from None

    def _swallows_rows(self, cells: list[str]) -> bool:
        """Whether the lines of a record would each be a whole row without quotes, as many writers of TSV mean them."""
        if self.dialect.quoting or self.delimiter != "\t" or not any("\t" in cell for cell in cells):
            return False
        return len({line.count("\t") for line in re.split("\r?\n", "\t".join(cells)) if line}) == 1

    def _check_header(self, rows: list[list[str]], label: str | None) -> None:
        if len(rows) > 1 and re.fullmatch(r"[-+]?[\d.]+( [\d.]+)?( \d+:\S+)+", rows[0][0]):
            advice = "Name the format (`format=`, --format)."
            raise self._fault(self.first_line, f"this looks like libFM, LIBSVM, libffm or yzx. {advice}")
        if not header.names(rows, label) and header.looks_like_data(rows):
            raise self._fault(self.first_line, f"this looks like data. If the file has no header, {_NAMES}.")

    def tables(self) -> Iterator[pa.Table]:
        """Parses the rows, and counts them."""
        names = [str(index) for index in range(len(self.header))]
        empty = pa.table(dict.fromkeys(names, pa.array([], pa.string())))
        yield empty
        if len(self.opening) <= self.header_rows:
            return
        skipped = self.opening[self.header_rows][0] - 1
        encoding = "utf-8" if self.long_delimiter else self.encoding
        read = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=MAX_LINE_BYTES, skip_rows=skipped, column_names=names, encoding=encoding
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter,
            quote_char=self.quoting and '"',
            escape_char=self.dialect.escape or False,
            newlines_in_values=True,
            invalid_row_handler=_skip_blank,
        )
        convert = pyarrow.csv.ConvertOptions(column_types=empty.schema)
        blank, verified, last = 0, False, empty
        try:
            for batch in pyarrow.csv.open_csv(self._stream(), read, parse, convert):
                if not verified and self._suspect(batch):
                    verified = self._verify()
                filled = self._filled(batch)
                self.rows, blank = self.rows + int(np.count_nonzero(filled)), blank + int(np.count_nonzero(~filled))
                if filled.any():
                    yield (last := pa.table(batch if filled.all() else batch.filter(filled)))
        except (pa.ArrowInvalid, UnicodeError) as error:
            self._verify()
            raise ValueError(f"{self.path} cannot be read: {error}") from None
        if blank:
            self._warn(f"skipped {blank:,} rows in which every cell is empty.")
        if len(last) and re.fullmatch(_TOTAL, word := last[0][-1].as_py()) and last[0].to_pylist().count(word) == 1:
            self._warn(f"the last row starts with {word!r}. If it holds sums, remove it.")

    def _stream(self) -> Any:
        if not self.long_delimiter:
            return open_bytes(self.path)
        rewritten = tempfile.TemporaryFile()  # noqa: SIM115  (Arrow reads it after this returns)
        rewritten.writelines(line.encode() for line in self._lines())
        rewritten.seek(0)
        return rewritten

    def _filled(self, batch: pa.RecordBatch) -> np.ndarray:
        filled = np.full(len(batch), len(self.header) == 1)
        for column in batch.columns:
            if filled.all():
                break
            filled |= pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy(zero_copy_only=False)
        return filled

    def _suspect(self, batch: pa.RecordBatch) -> bool:
        """Whether Arrow may have let a fault pass: a stray or escaped quote, a long line, or a second header."""
        texts = [bytes(column.buffers()[2] or b"") for column in batch.columns]
        longest = sum(pc.max(pc.binary_length(column)).as_py() or 0 for column in batch.columns)
        repeated = self.header[-1].encode() in texts[-1] and pc.any(pc.equal(batch[-1], self.header[-1])).as_py()
        return (
            any(b"\0" in text or _has_doubtful_quotes(text) for text in texts) or longest > MAX_LINE_BYTES or repeated
        )

    def _verify(self) -> bool:
        for line, cells in itertools.islice(self.records(), self.header_rows, None):
            if len(cells) != len(self.header):
                expected = f"the header on line {self.first_line} has" if self.header_rows else "the names number"
                raise self._fault(line, f"the row has {len(cells):,} cells, but {expected} {len(self.header):,}.")
            if len(cells) > 1 and cells[1:] == self.header[1:] and not cells[-1].isdecimal():
                raise self._fault(line, "the header is repeated among the rows.")
        return True


def _has_doubtful_quotes(text: bytes) -> bool:
    return b"\n" in text or b"\r" in text or (b"\\" in text and b'"' in text)


def _skip_blank(row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.strip(" " + header.DELIMITERS) else "skip"


class DelimitedFiles(Files):
    untyped = True
    _as_written: Collection[str] = ()  # the columns in which 3,7 is no number

    def __init__(
        self, parts: list[Part], label: object, weight: Hashable | None, dialect: Dialect, progress: bool
    ) -> None:
        super().__init__([part.path for part in parts], label, weight, progress)
        if isinstance(dialect.names, str):
            raise TypeError(f"`names` must be a list of names. Received: names={dialect.names!r}")
        dialect = dialect._replace(names=list(dialect.names or ()))  # an iterator would serve only the first file
        self._files, self._partitions, headers = [], [part.partition for part in parts], []
        for path, partition in parts:
            with reading(path):
                file = _File(path, dialect, next(iter(self.label_names), None))
            self._files.append(file)
            headers.append(file.header + [name for name in partition if name not in file.header])
        self.take_header(joint_header(self.paths, headers))

    def require(self, columns: Sequence[str]) -> None:
        try:
            super().require(columns)
        except ValueError as error:
            if set(columns) & set(self.header) or not self._files[0].header_rows:
                raise
            raise ValueError(f"{error} If it has no header, {_NAMES}.") from None

    @functools.cached_property
    def _parsed(self) -> Parsed:
        def tables() -> Iterator[pa.Table]:
            names = list(dict.fromkeys(map(self.stored_name, self.header)))
            for file, partition in zip(self._files, self._partitions, strict=True):
                file.rows = 0
                with reading(file.path):
                    yield from (completed(t.rename_columns(file.header), names, partition) for t in file.tables())

        return Parsed(tables(), self.bar("Parsing"))

    def __len__(self) -> int:
        return self._parsed.rows

    def chunks(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        marks = {name: mark for name, mark in self._decimal_marks.items() if name not in self._as_written}
        return (notation.with_plain_numbers(chunk, marks) for chunk in self._parsed.chunks(columns))

    @functools.cached_property
    def _decimal_marks(self) -> dict[str, str]:
        return notation.decimal_marks(self._parsed.chunks, all(file.delimiter != "," for file in self._files))

    def arranged(self, fields: Sequence[Field]) -> Files:
        names = {name for field in fields if self._decimal_marks and field.has_marks for name in field.inputs}
        if not names:
            return self
        twin = copy.copy(self)
        twin._as_written = names
        return twin

    def locate(self, row: int) -> str:
        for file in self._files:
            if row < file.rows:
                line, _ = next(itertools.islice(file.records(), row + file.header_rows, None))
                return f"{file.path}, line {line:,}: "
            row -= file.rows
        return ""
