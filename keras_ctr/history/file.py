"""A history's state as one zip file, of JSON and Parquet. Reading it runs no code."""

import dataclasses
import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from keras_ctr.history.events import LoggedRows
from keras_ctr.history.state import ALL_ROWS, Rules, Run, State

FORMAT_VERSION = 1
_FACTS, _ROWS = "keras_ctr_history.json", "rows.parquet"


def dumps(state: State, facts: Mapping[str, Any]) -> bytes:
    """`facts` are plain data that goes with it."""
    horizon = state.horizon if np.isfinite(state.horizon) else None
    head = {"format_version": FORMAT_VERSION, "rules": dataclasses.asdict(state.rules), "horizon": horizon}
    tables = {}
    if state.runs:
        events = LoggedRows.joined([run.events for run in state.runs])
        tables[_ROWS] = _packed(events.values, events.times, events.amounts).append_column("id", pa.array(events.ids))
    for number, key in enumerate([ALL_ROWS, *state.rules.keys]):
        if track := state.older.get(key):
            tables[f"older_{number}.parquet"] = _packed(*track.latest())
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(_FACTS, json.dumps(head | dict(facts), default=str))
        for name, table in tables.items():
            pyarrow.parquet.write_table(table, member := io.BytesIO())
            archive.writestr(name, member.getvalue())
    return content.getvalue()


def loads(content: bytes) -> tuple[State, dict[str, Any]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        facts = json.loads(archive.read(_FACTS))
        if facts["format_version"] > FORMAT_VERSION:
            raise ValueError("it was written by a newer keras_ctr")
        names = [name for name in archive.namelist() if name != _FACTS]
        tables = {name: pyarrow.parquet.read_table(io.BytesIO(archive.read(name))) for name in names}
    rules = Rules(**facts["rules"] | {"keys": [tuple(key) for key in facts["rules"]["keys"]]})
    runs, older = [], {}
    if _ROWS in tables:
        values, times, amounts = _unpacked(tables[_ROWS], rules.columns)
        runs.append(Run.of([LoggedRows(tables[_ROWS]["id"].to_numpy(), times, values, amounts[:, 0])], rules))
    for number, key in enumerate([ALL_ROWS, *rules.keys]):
        if (name := f"older_{number}.parquet") in tables:
            older[key] = rules.track(key, *_unpacked(tables[name], list(key)))
    return State(rules, runs, older, -np.inf if facts["horizon"] is None else facts["horizon"]), facts


def is_ours(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, _FACTS).exists()


def _packed(values: pa.Table, times: np.ndarray, sums: np.ndarray) -> pa.Table:
    tokens = {f"value_{number}": column for number, column in enumerate(values.columns)}
    return pa.table(tokens | {"time": times, "sums": pa.FixedSizeListArray.from_arrays(sums.ravel(), sums[0].size)})


def _unpacked(table: pa.Table, columns: list[str]) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    values = pa.table({name: table[f"value_{number}"] for number, name in enumerate(columns)})
    sums = table["sums"].combine_chunks().flatten().to_numpy()
    return values, table["time"].to_numpy(), sums.reshape(len(table), -1, 3)
