"""What all file formats share: chunks, labels and weights."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
from tqdm import tqdm

from keras_ctr._system import scratch
from keras_ctr.fields.base import Field
from keras_ctr.io.frames import from_arrow
from keras_ctr.io.tables import Table, matching
from keras_ctr.parsing.errors import BadValueError, refuse
from keras_ctr.parsing.numbers import GAP, NO_NUMBER, read_numbers
from keras_ctr.parsing.tokens import TEXT, factorize, matches, to_numbers

CHUNK_BYTES = 24 << 20

T = TypeVar("T")


def regrouped(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Joins small tables into chunks that are worth a pass through the encoder."""
    waiting, size = list[pa.Table](), 0
    for table in tables:
        if waiting and (size >= CHUNK_BYTES or table.schema != waiting[0].schema):
            yield pa.concat_tables(waiting)
            waiting, size = [], 0
        waiting.append(table)
        size += table.get_total_buffer_size()
    if waiting:
        yield pa.concat_tables(waiting)


def joint_header(paths: Sequence[Path], headers: Sequence[Sequence[str]]) -> list[str]:
    """The columns of all files. A later file may bring a new column; one that drops a column is refused."""

    def in_order_of_time(index: int) -> list[str]:
        return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", str(paths[index]))]

    def first_loss(order: Iterable[int]) -> tuple[int, int] | None:
        return next(((a, b) for a, b in itertools.pairwise(order) if set(headers[a]) - set(headers[b])), None)

    if (loss := first_loss(range(len(paths)))) and first_loss(sorted(range(len(paths)), key=in_order_of_time)):
        before, after = loss
        odd = sorted(set(headers[before]) ^ set(headers[after]))
        raise ValueError(f"{paths[after]} and {paths[before]} differ in the columns {odd}.")
    known = set(headers[0])
    return [*headers[0], *(name for name in max(headers, key=len) if name not in known)]


def completed(table: pa.Table, columns: Sequence[str], partition: Mapping[str, str]) -> pa.Table:
    """`table` with exactly these columns. One that it lacks has the partition's value, or is missing."""
    stored = dict(zip(table.column_names, table.columns, strict=True))
    filled = {n: pa.repeat(pa.scalar(partition.get(n), pa.string()), len(table)) for n in columns if n not in stored}
    return pa.table({name: stored[name] if name in stored else filled[name] for name in columns})


class Parsed:
    """Parsed chunks in temporary files, which go when this object does."""

    def __init__(self, tables: Iterable[pa.Table], progress: tqdm[Any]) -> None:
        self._folder = scratch.folder_for(self)
        self._paths: list[Path] = []
        self.rows = 0
        with progress:
            for chunk in regrouped(tables):
                self._paths.append(self._folder / str(len(self._paths)))
                pyarrow.feather.write_feather(chunk.combine_chunks(), self._paths[-1], "lz4", chunksize=len(chunk) or 1)
                self.rows += len(chunk)
                progress.update(len(chunk))

    def chunks(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        return (pyarrow.feather.read_table(path, columns) for path in self._paths)


class Files(Table):
    """What `kc.read` returns. `len` gives its rows, `columns` the names of its fields, and `head` a look at it."""

    max_size = 1_000_000

    def __init__(self, paths: list[Path], label: Any, weight: Hashable | None, progress: bool) -> None:
        self.paths, self.progress = paths, progress
        self.label, self.weight = _named(label), None if weight is None else str(weight)
        self.source = str(paths[0]) + (f" (and {len(paths) - 1:,} more)" if len(paths) > 1 else "")
        self.header: list[str] = []
        self.stored_names: dict[str, str] = {}  # of the labels and the weights

    def take_header(self, header: list[str]) -> None:
        """The labels and the weights keep the user's names, which may be in another letter case."""
        self.stored_names = {name: matching(name, header) for name in self.targets}
        given = {stored: name for name, stored in self.stored_names.items()}
        self.header = [given.get(name, name) for name in header]
        self.require(self.targets)

    def stored_name(self, name: str) -> str:
        return self.stored_names.get(name, name)

    def chunks(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        raise NotImplementedError

    @property
    def label_names(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else list(self.label or ())

    @property
    def targets(self) -> list[str]:
        return self.label_names + ([] if self.weight is None else [self.weight])

    @property
    def columns(self) -> list[str]:
        targets = self.targets
        return [name for name in self.header if name not in targets]

    def require(self, columns: Sequence[str]) -> None:
        super().require([name for name in columns if not (name in self.targets and name in self.header)])

    def bar(self, task: str, rows: int | None = None) -> tqdm[Any]:
        shown = self.progress and bool(task)
        return tqdm(desc=task, total=rows, unit=" rows", unit_scale=True, delay=2, leave=False, disable=not shown)

    def map(self, function: Callable[[pd.DataFrame], T], columns: Sequence[str], task: str = "") -> Iterator[T]:
        self.require(columns)
        start, names = 0, {self.stored_name(name): name for name in columns}
        with self.bar(task, len(self)) as progress:
            for chunk in self.chunks(list(names)):
                try:
                    yield function(from_arrow(chunk.rename_columns([names.get(n, n) for n in chunk.column_names])))
                except BadValueError as error:
                    raise ValueError(f"{self.locate(start + error.row)}{error}") from None
                start += len(chunk)
                progress.update(len(chunk))

    def head(self, rows: int = 5) -> pd.DataFrame:
        return next(self.map(lambda chunk: chunk.head(rows), self.header))

    @property
    def label_source(self) -> str:
        return f"Column {self.label!r} of {self.source}: "

    def require_one_label(self) -> None:
        if self.label is None:
            raise ValueError(f"{self.source} was opened without labels: name their column (`label=`, --label).")
        super().require_one_label()

    def distinct_labels(self) -> np.ndarray:
        """The different labels, sorted: as booleans or numbers if they all are, and otherwise as text."""
        self.require_one_label()
        found: set[str] = set()
        for codes, tokens in self.map(self._label_tokens, self.targets):
            found.update(tokens.take(np.unique(codes)[:100]).to_pylist())
            if len(found) > 100:
                break
        return np.unique(_typed(sorted(found)))

    def labels_in(self, chunk: pd.DataFrame) -> Any:
        if isinstance(self.label, list):
            return {name: _with_gaps(chunk[name]) for name in self.label}
        codes, tokens = self._label_tokens(chunk)
        return _typed(tokens[:-1].to_pylist())[codes]

    def _label_tokens(self, chunk: pd.DataFrame) -> tuple[np.ndarray, pa.Array]:
        codes, tokens = factorize(chunk[self.label])
        if (weights := self.weights_in(chunk)) is not None:  # the rate of no impressions is 0 / 0, and never counts
            is_void = matches(tokens, GAP)[codes] & (weights == 0)
            if is_void.any():
                spelled = pd.Series(pd.arrays.ArrowExtensionArray(tokens.take(codes)))
                codes, tokens = factorize(spelled.mask(is_void, "0" if is_void.all() else spelled[is_void.argmin()]))
        refuse(chunk[self.label], matches(tokens, "^$")[codes], "but every row needs a label")
        return codes, tokens

    def weights_in(self, chunk: pd.DataFrame) -> np.ndarray | None:
        if self.weight is None:
            return None
        weights = read_numbers(chunk[self.weight])[0]
        refuse(chunk[self.weight], ~((weights >= 0) & (weights < 1e38)), "but a weight is a number from 0 up")
        return weights.astype(np.float32)

    def select(self, marks: np.ndarray) -> Table:
        return Selection(self, marks)

    def __repr__(self) -> str:
        return f"Files({self.source}, label={self.label!r})"


class Selection(Files):
    """The rows of `files` that `marks` is true for."""

    def __init__(self, files: Files, marks: np.ndarray) -> None:
        super().__init__(files.paths, files.label, files.weight, files.progress)
        self.files, self.marks = files, marks
        self.header, self.stored_names, self.untyped = files.header, files.stored_names, files.untyped

    def __len__(self) -> int:
        return int(self.marks.sum())

    def chunks(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        start = 0
        for chunk in self.files.chunks(columns):
            yield chunk.filter(self.marks[start : (start := start + len(chunk))])

    def distinct_labels(self) -> np.ndarray:
        return self.files.distinct_labels()

    def as_classes(self, labels: np.ndarray) -> np.ndarray:
        return self.files.as_classes(labels)

    def known_fields(self) -> dict[str, Field]:
        return self.files.known_fields()

    def arranged(self, fields: Sequence[Field]) -> Table:
        files = self.files.arranged(fields)
        return self if files is self.files else files.select(self.marks)

    def locate(self, row: int) -> str:
        return self.files.locate(int(np.flatnonzero(self.marks)[row]))


def _named(label: Any) -> Any:
    """`None`, one name, or a list of several."""
    if not isinstance(label, list | tuple):
        return None if label is None else str(label)
    names = [str(name) for name in label]
    if len(set(names)) < len(names):
        raise ValueError(f"`label` must name each column once. Received: {names}")
    return names if len(names) > 1 else next(iter(names), None)


def _with_gaps(column: pd.Series) -> np.ndarray:
    """One of several labels, with NaN where it is missing."""
    codes, tokens = factorize(column)
    present = ~matches(tokens, rf"{NO_NUMBER}|^\\N$")
    typed = _typed(tokens.filter(present).to_pylist())
    labels = np.full(len(tokens), np.nan, object if typed.dtype == object else float)
    labels[present] = typed
    return labels[codes]


def _typed(tokens: list[str]) -> np.ndarray:
    if set(tokens) <= {"False", "True"}:
        return np.array(tokens, str) == "True"
    numbers = to_numbers(pa.array(tokens, TEXT))
    if np.isnan(numbers).any():
        return np.array(tokens, object)
    return numbers.astype(int) if (np.abs(numbers) < 2**53).all() and (numbers % 1 == 0).all() else numbers
