"""JSON Lines. Numbers are kept as they are written, since Arrow's reader would round long ids."""

import itertools
import json
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from keras_ctr.io.files import Files, Parsed, completed
from keras_ctr.io.paths import Part, numbered_lines
from keras_ctr.io.tables import check_columns

_BATCH_ROWS = 20_000
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in numbered_lines(path) if line.strip())


def _record(path: Path, number: int, line: str) -> dict[str, Any]:
    try:
        record = _DECODER.decode(line)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path}, line {number:,}: this is not JSON Lines ({getattr(error, 'msg', error)}).") from None
    if not isinstance(record, dict):
        raise ValueError(f"{path}, line {number:,}: JSON Lines has one object on each line.")
    return dict(_cells(record))


def _cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An object within an object gives columns such as `user.age`."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{name}.")
        elif isinstance(value, list):
            yield prefix + name, [None if item is None else str(item) for item in value]
        else:
            yield prefix + name, None if value is None else str(value)


def _column(cells: list[Any]) -> pa.Array:
    if not any(isinstance(cell, list) for cell in cells):
        return pa.array(cells, pa.string())
    return pa.array([[cell] if isinstance(cell, str) else cell for cell in cells], pa.list_(pa.string()))


class JsonFiles(Files):
    """A key that a record lacks is a missing value."""

    untyped = True

    def __init__(self, parts: list[Part], label: object, weight: Hashable | None, progress: bool) -> None:
        super().__init__([part.path for part in parts], label, weight, progress)
        self._parsed = Parsed(self._tables(parts), self.bar("Parsing"))
        if not self._parsed.rows:
            raise ValueError(f"{self.source} is empty.")
        self.take_header(self.header)

    def _tables(self, parts: list[Part]) -> Iterator[pa.Table]:
        records = (partition | _record(path, *line) for path, partition in parts for line in _lines(path))
        while batch := list(itertools.islice(records, _BATCH_ROWS)):
            self.header = list(dict.fromkeys(itertools.chain(self.header, *batch)))
            check_columns(self.header, self.source)
            yield pa.table({name: _column([record.get(name) for record in batch]) for name in self.header})

    def __len__(self) -> int:
        return self._parsed.rows

    def chunks(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return (completed(chunk, columns, {}) for chunk in self._parsed.chunks())

    def locate(self, row: int) -> str:
        places = (f"{path}, line {number:,}: " for path in self.paths for number, _ in _lines(path))
        return next(itertools.islice(places, row, None), "")
