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


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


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
        self.header = joint_header(self.paths, headers)
        self.require(self.targets)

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
                for batch in batches if length else [file.schema_arrow.empty_table()]:
                    yield completed(pa.table({name: plain(batch[name]) for name in stored}), columns, partition)

    def locate(self, row: int) -> str:
        index = int(np.searchsorted(np.cumsum(self._lengths), row, side="right"))
        return f"{self.paths[index]}, row {row - sum(self._lengths[:index]) + 1:,}: "
