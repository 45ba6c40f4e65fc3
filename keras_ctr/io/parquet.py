"""Parquet, including folders as Spark writes them."""

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from keras_ctr.io.files import Files, completed, joint_header, regrouped
from keras_ctr.io.frames import plain
from keras_ctr.io.paths import Part
from keras_ctr.io.tables import check_columns

_BATCH_CELLS = 500_000
_INSTANT = pa.timestamp("ns", "UTC")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def _instants_of_spark(file: pq.ParquetFile) -> set[str]:
    """The columns of times that Spark wrote in UTC, in a type that does not say so."""
    is_sparks = b"org.apache.spark.version" in (file.metadata.metadata or {})
    return {column.path for column in file.schema if is_sparks and column.physical_type == "INT96"}


class ParquetFiles(Files):
    def __init__(self, parts: list[Part], label: object, weight: Hashable | None, progress: bool) -> None:
        super().__init__([part.path for part in parts], label, weight, progress)
        self._parts, self._lengths, headers = parts, [], []
        for path, partition in parts:
            with _opened(path) as file:
                stored = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
                self._lengths.append(file.metadata.num_rows)
            headers.append(stored + [name for name in partition if name not in stored])
            check_columns(headers[-1], str(path))
        self.take_header(joint_header(self.paths, headers))

    def __len__(self) -> int:
        return sum(self._lengths)

    def chunks(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return regrouped(self._batches(columns))

    def _batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for (path, partition), length in zip(self._parts, self._lengths, strict=True):
            with _opened(path) as file:
                names = set(file.schema_arrow.names)
                stored = [name for name in columns if name in names] or file.schema_arrow.names[:1]
                batches = file.iter_batches(max(_BATCH_CELLS // len(columns), 1), columns=stored)
                instants = _instants_of_spark(file)
                for batch in batches if length else [file.schema_arrow.empty_table()]:
                    found = {n: batch[n].cast(_INSTANT) if n in instants else plain(batch[n]) for n in stored}
                    yield completed(pa.table(found), columns, partition)

    def locate(self, row: int) -> str:
        index = int(np.searchsorted(np.cumsum(self._lengths), row, side="right"))
        return f"{self.paths[index]}, row {row - sum(self._lengths[:index]) + 1:,}: "
