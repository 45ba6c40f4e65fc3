"""Parquet, including folders as Spark writes them."""

from __future__ import annotations

import contextlib
import urllib.parse
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from keras_ctr.io.files import Files, regrouped
from keras_ctr.io.tables import check_columns

_BATCH_CELLS = 500_000


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def _partition(folders: Sequence[str]) -> dict[str, str]:
    """Folders such as `country=DE` hold a column that their files leave out."""
    pairs = [map(urllib.parse.unquote, name.split("=", 1)) for name in folders if "=" in name]
    return {name: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


class ParquetFiles(Files):
    def __init__(
        self,
        paths: list[Path],
        folders: list[tuple[str, ...]],
        label: Hashable | None,
        weight: Hashable | None,
        progress: bool,
    ) -> None:
        super().__init__(paths, label, weight, progress)
        self._partitions, self._lengths = [_partition(names) for names in folders], []
        for path, partition in zip(paths, self._partitions, strict=True):
            with _opened(path) as file:
                stored = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
                self._lengths.append(file.metadata.num_rows)
            header = stored + [name for name in partition if name not in stored]
            check_columns(header, str(path))
            self.header = self.header or header
            if odd := set(header) ^ set(self.header):
                raise ValueError(f"{path} and {paths[0]} differ in the columns {sorted(odd)}.")
        self.require(self.targets)

    def __len__(self) -> int:
        return sum(self._lengths)

    def chunks(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return regrouped(self._batches(columns))

    def _batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for path, partition, length in zip(self.paths, self._partitions, self._lengths, strict=True):
            with _opened(path) as file:
                stored = [name for name in columns if name in file.schema_arrow.names]
                batches = file.iter_batches(max(_BATCH_CELLS // len(columns), 1), columns=stored)
                for batch in batches if length else [file.schema_arrow.empty_table()]:
                    yield pa.table(
                        {n: _plain(batch[n]) if n in stored else pa.repeat(partition[n], len(batch)) for n in columns}
                    )

    def locate(self, row: int) -> str:
        index = int(np.searchsorted(np.cumsum(self._lengths), row, side="right"))
        return f"{self.paths[index]}, row {row - sum(self._lengths[:index]) + 1:,}: "


def _plain(column: pa.Array) -> pa.Array:
    if pa.types.is_null(column.type):
        return column.cast(pa.string())
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
