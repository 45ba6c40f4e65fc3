"""libFM, LIBSVM and libffm. Arrow parses them, since scikit-learn's reader refuses unsorted indices and libffm."""

import copy
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_ctr._system.atomic import PathLike
from keras_ctr.fields import Categorical, MultiValued
from keras_ctr.fields.base import Field
from keras_ctr.fields.lists import ListField
from keras_ctr.io.files import Files, Parsed
from keras_ctr.io.labels import is_click
from keras_ctr.io.paths import numbered_lines
from keras_ctr.io.tables import MAX_COLUMNS, Table, check_columns
from keras_ctr.parsing.items import MAX_LIST_LENGTH
from keras_ctr.parsing.tokens import NUMBER, matches

ALL, WEIGHTS = "features", "_weights"
_LINES_BYTES = 2 << 20
FieldMapSource = PathLike | Mapping[int, Hashable]


class FieldMap:
    """For each index, its field and the name of its value."""

    def __init__(self, source: FieldMapSource) -> None:
        if isinstance(source, Mapping):
            entries = [(str(field), str(index), int(index)) for index, field in source.items()]
        else:
            entries = []
            for number, line in numbered_lines(Path(source), "replace"):
                if match := re.fullmatch(r"([^:\t]+)(?::(.*))?\t(\d+)\s*", line):
                    entries.append((match[1], match[2] or match[3], int(match[3])))
                elif line.strip():
                    raise ValueError(f"{source}, line {number:,}: expected field:value<TAB>index, not {line[:80]!r}.")
        self.names = list(dict.fromkeys(field for field, _, _ in entries))
        check_columns(self.names, "The field map")
        self.fields = pa.array([field for field, _, _ in entries], pa.string()).dictionary_encode().indices
        self.values = pa.array([value for _, value, _ in entries], pa.string())
        self.indices = pa.array([index for _, _, index in entries], pa.int64())


class SparseFiles(Files):
    """Each entry belongs to a field: by the field map, by libffm's number, or else by its position in the row."""

    def __init__(self, paths: list[Path], format: str, field_map: FieldMapSource | None, progress: bool) -> None:
        super().__init__(paths, "label", None, progress)
        self.format, self._map = format, None if field_map is None else FieldMap(field_map)
        self._by_position = self._map is None and format != "libffm"
        self._lengths: set[int] = set()
        # For each field number: whether it occurs, and whether a row ever has more in it than one value of 1.
        self._used, self._weighted = np.zeros((2, MAX_COLUMNS), bool)
        self._parsed = Parsed(self._tables(), self.bar("Parsing"))
        if self._by_position and (len(self._lengths) != 1 or not 0 < max(self._lengths) <= MAX_COLUMNS):
            self._arrange({ALL: True})
        else:
            names = self._map.names if self._map else range(MAX_COLUMNS)
            self._arrange({str(names[n]): bool(self._weighted[n]) for n in np.flatnonzero(self._used)})

    def _arrange(self, is_list: dict[str, bool]) -> None:
        self._is_list = is_list
        self.header = ["label", *is_list, *(name + WEIGHTS for name in is_list if is_list[name])]

    def arranged(self, fields: Sequence[Field]) -> Table:
        twin, names = copy.copy(self), {field.name for field in fields}
        if self._by_position and ALL not in names and all(name.isdecimal() for name in names):
            if len(self._lengths) > 1 or max(map(int, names)) >= max(self._lengths, default=MAX_COLUMNS):
                raise ValueError(
                    f"The model reads one field for each position, up to position {max(map(int, names))}, but the rows "
                    f"of {self.source} have from {min(self._lengths)} to {max(self._lengths)} entries."
                )
        known = {ALL, *(self._map.names if self._map else filter(str.isdecimal, names))}
        twin._arrange({field.name: isinstance(field, ListField) for field in fields if field.name in known})
        return twin

    def as_classes(self, labels: np.ndarray) -> np.ndarray:
        return is_click(labels).astype(int)

    def head(self, rows: int = 5) -> pd.DataFrame:
        """With the labels as classes."""
        head = super().head(rows)
        return head.assign(label=self.as_classes(head["label"]).astype(head["label"].dtype))

    def distinct_labels(self) -> np.ndarray:
        chunks = self.map(lambda chunk: np.unique(self.as_classes(self.labels_in(chunk))), self.label_names)
        return np.unique(np.concatenate(list(chunks)))

    def known_fields(self) -> dict[str, Field]:
        return {
            name: MultiValued(pooling="sum", weights=name + WEIGHTS, interact=True, max_length=MAX_LIST_LENGTH)
            if is_list
            else Categorical()
            for name, is_list in self._is_list.items()
        }

    def _tables(self) -> Iterator[pa.Table]:
        for file, path in enumerate(self.paths):
            lines, size, first = list[str](), 0, 1
            for number, line in numbered_lines(path, "replace"):
                lines.append(line)
                if (size := size + len(line)) > _LINES_BYTES:
                    yield self._parse(lines, file, first)
                    lines, size, first = [], 0, number + 1
            yield self._parse(lines, file, first)

    def _parse(self, lines: list[str], file: int, first_line: int) -> pa.Table:
        text = pa.array(lines, pa.string())
        text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, "#.*", "") if self.format == "libfm" else text)
        numbers = first_line + np.flatnonzero(matches(text, "."))
        split = pc.ascii_split_whitespace(text.take(numbers - first_line))
        words, rows = pc.list_flatten(split), pc.list_parent_indices(split).to_numpy()

        def check(bad: np.ndarray, problem: str) -> None:
            if bad.any():
                word, line = words[bad.argmax()].as_py(), numbers[rows[bad.argmax()]]
                raise ValueError(f"{self.paths[file]}, line {line:,}: {word[:80]!r} {problem}.")

        is_label = (np.diff(rows, prepend=-1) > 0) & matches(words, NUMBER)
        labels = np.full(len(split), np.nan)
        labels[rows[is_label]] = words.filter(is_label).cast(pa.float64()).to_numpy()
        is_entry = ~is_label & ~matches(words, "^qid:")
        is_price = np.roll(is_label, 1) & is_entry & matches(words, NUMBER)
        if self.format == "yzx":
            is_entry &= ~is_price
        else:
            check(is_price, 'is a second number: in `y z index:value` files, the price paid. format="yzx" skips it')
        words, rows = words.filter(is_entry), rows[is_entry]

        shape = "field:index:value" if self.format == "libffm" else "index:value"
        pattern = "^" + r"\d{1,18}:" * shape.count(":") + NUMBER[1:]
        check(~matches(words, pattern), f"is not {shape}, as {self.format} has it")
        parts = pc.split_pattern(words, ":")
        *keys, values = (pc.list_element(parts, place) for place in range(shape.count(":") + 1))
        values, indices = values.cast(pa.float64()).to_numpy(), keys[-1].cast(pa.int64())
        check(~(np.abs(values) < 1e38), "has a value that is too large")
        offsets = np.searchsorted(rows, np.arange(len(split) + 1))
        positions = np.arange(len(rows)) - offsets[rows]
        check(positions >= MAX_LIST_LENGTH, f"is past the limit of {MAX_LIST_LENGTH:,} entries a row")
        tokens, fields = indices.cast(pa.string()), positions
        if self._map:
            places = pc.index_in(indices, self._map.indices)
            check(places.is_null().to_numpy(zero_copy_only=False), "has an index that the field map lacks")
            tokens, fields = self._map.values.take(places), self._map.fields.take(places).to_numpy()
        elif self.format == "libffm":
            fields = keys[0].cast(pa.int64()).to_numpy()
            check(fields >= MAX_COLUMNS, f"is past the limit of {MAX_COLUMNS:,} fields")

        self._lengths.update(np.diff(offsets).tolist())
        cells, counts = np.unique(rows * MAX_LIST_LENGTH + fields, return_counts=True)
        weighted = np.append(cells[counts > 1] % MAX_LIST_LENGTH, fields[values != 1])
        self._used[fields[fields < MAX_COLUMNS]] = self._weighted[weighted[weighted < MAX_COLUMNS]] = True
        entries = {"field": fields.astype(np.int32), "token": tokens, "value": values}
        return pa.table(
            {"label": pa.array(labels, from_pandas=True), "file": np.full(len(split), file), "line": numbers}
            | {name: pa.ListArray.from_arrays(offsets.astype(np.int32), array) for name, array in entries.items()}
        )

    def __len__(self) -> int:
        return self._parsed.rows

    def chunks(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for chunk in self._parsed.chunks():
            rows = pc.list_parent_indices(chunk["field"]).to_numpy()
            fields, values = (pc.list_flatten(chunk[name]).to_numpy() for name in ("field", "value"))
            tokens, made = pc.list_flatten(chunk["token"]).combine_chunks(), {"label": chunk["label"]}
            for name in (name for name in self._is_list if {name, name + WEIGHTS} & set(columns)):
                number = self._map.names.index(name) if self._map and name != ALL else -1 if name == ALL else int(name)
                mine = np.flatnonzero((fields == number) | (name == ALL))
                offsets = np.searchsorted(rows[mine], np.arange(len(chunk) + 1)).astype(np.int32)
                if self._is_list[name]:
                    made[name] = pa.ListArray.from_arrays(offsets, tokens.take(mine))
                    made[name + WEIGHTS] = pa.ListArray.from_arrays(offsets, values[mine])
                    continue
                if (bad := (values[mine] != 1) | (np.diff(rows[mine], prepend=-1) == 0)).any():
                    where = self._place(chunk, rows[mine][bad.argmax()])
                    raise ValueError(f"{where}field {name!r} takes one entry a row, with a value of 1.")
                made[name] = tokens.take(mine).take(pa.array(offsets[:-1], mask=np.diff(offsets) == 0))
            yield pa.table({name: made[name] for name in columns})

    def _place(self, chunk: pa.Table, row: int) -> str:
        return f"{self.paths[chunk['file'][row].as_py()]}, line {chunk['line'][row].as_py():,}: "

    def locate(self, row: int) -> str:
        for chunk in self._parsed.chunks(["file", "line"]):
            if row < len(chunk):
                return self._place(chunk, row)
            row -= len(chunk)
        return ""
