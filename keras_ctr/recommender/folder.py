"""The folder that `Recommender.save` writes: JSON, Parquet and a Keras model, and no pickle."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from keras_ctr._system import atomic
from keras_ctr.fields import schema
from keras_ctr.models.file import load_model
from keras_ctr.recommender import plain_ids
from keras_ctr.recommender.entities import Entities
from keras_ctr.recommender.events import Columns
from keras_ctr.recommender.ids import IdIndex
from keras_ctr.recommender.knowledge import FORMAT_VERSION, Knowledge
from keras_ctr.recommender.log import Log
from keras_ctr.recommender.ranker import Trained

FACTS, MODEL, EVENTS, CONTENT = "recommender.json", "ranker.keras", "events.parquet", "content.npy"


def require_replaceable(path: atomic.PathLike) -> None:
    def is_ours(folder: Path) -> bool:
        return atomic.has_keys(folder / FACTS, "format_version", "columns")

    atomic.require_ours(path, is_ours, "saved recommender")


def write(path: atomic.PathLike, settings: dict[str, Any], knowledge: Knowledge, trained: Trained) -> None:
    """`settings` are the recommender's arguments that `knowledge` does not hold."""
    require_replaceable(path)
    earlier = _files_of_earlier(atomic.local(path))
    with atomic.replacing(path, obsolete=earlier) as draft:
        draft.mkdir()
        pq.write_table(pa.table(knowledge.events.arrays, ["user", "item", "time", "weight"]), draft / EVENTS)
        _write_entities(draft, "user", knowledge.users)
        _write_entities(draft, "item", knowledge.items)
        if knowledge.content is not None:
            np.save(draft / CONTENT, knowledge.content)
        if trained.model is not None:
            trained.model.save(draft / MODEL)
        facts: dict[str, Any] = {
            "format_version": knowledge.format_version,
            "columns": [plain_ids.to_data(name) for name in knowledge.columns],
            "settings": settings,
            "fields": {name: schema.options_of(field) for name, field in knowledge.kinds.items()},
            "has_dates": knowledge.has_dates,
            "time_format": knowledge.time_format,
            "usual_weight": knowledge.usual_weight,
            "validation": trained.validation.to_dict(),
            "files": {file.name: atomic.digest(file) for file in sorted(draft.iterdir())},
        }
        for name in facts["files"].keys() - earlier:
            atomic.require_ours(Path(path, name), lambda file: False, "part of the saved recommender")
        (draft / FACTS).write_text(json.dumps(facts, indent=2) + "\n", encoding="utf-8")


def _files_of_earlier(folder: Path) -> set[str]:
    """As the recommender that is being replaced lists them."""
    listed = json.loads((folder / FACTS).read_bytes()).get("files", ()) if (folder / FACTS).is_file() else ()
    return {Path(name).name for name in listed}


def read(path: atomic.PathLike) -> tuple[dict[str, Any], Knowledge, Trained]:
    folder = atomic.local(path)
    facts = _checked_facts(folder)
    users, items = (_read_entities(folder, name, facts["files"]) for name in ("user", "item"))
    arrays = [column.to_numpy() for column in pq.read_table(folder / EVENTS).columns]
    knowledge = Knowledge(
        columns=Columns(*map(plain_ids.from_data, facts["columns"])),
        kinds={name: schema.from_data(options) for name, options in facts["fields"].items()},
        users=users,
        items=items,
        events=Log(*arrays[:4], shape=(len(users), len(items))),  # type: ignore[misc]
        content=np.load(folder / CONTENT, allow_pickle=False) if CONTENT in facts["files"] else None,
        has_dates=facts["has_dates"],
        usual_weight=facts["usual_weight"],
        time_format=facts.get("time_format"),
        format_version=facts["format_version"],
    )
    model = load_model(folder / MODEL) if MODEL in facts["files"] else None
    return facts["settings"], knowledge, Trained(model, pd.DataFrame(facts["validation"], dtype=float))


def _checked_facts(folder: Path) -> dict[str, Any]:
    if not (folder / FACTS).is_file():
        raise FileNotFoundError(f"{folder} is no saved recommender: it has no {FACTS}.")
    try:
        facts = json.loads((folder / FACTS).read_bytes())
        schema.check_version(facts["format_version"], str(folder), FORMAT_VERSION)
        digests = {folder / Path(name).name: digest for name, digest in facts["files"].items()}
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise ValueError(f"{folder / FACTS} is cut off, or was not written by keras_ctr.") from None
    for file, digest in digests.items():
        if not file.is_file() or atomic.digest(file) != digest:
            raise ValueError(f"{file} is missing or damaged, or belongs to another recommender.")
    return facts


def _write_entities(folder: Path, name: str, entities: Entities) -> None:
    ids = plain_ids.to_table(entities.ids.values)
    ids = ids if entities.arrivals is None else ids.append_column("arrival", pa.array(entities.arrivals))
    pq.write_table(ids, folder / f"{name}_ids.parquet")
    if entities.attributes.num_columns:
        pq.write_table(entities.attributes, folder / f"{name}_attributes.parquet")


def _read_entities(folder: Path, name: str, files: dict[str, str]) -> Entities:
    ids, attributes = pq.read_table(folder / f"{name}_ids.parquet"), f"{name}_attributes.parquet"
    return Entities(
        IdIndex(plain_ids.from_table(ids)),
        pq.read_table(folder / attributes) if attributes in files else pa.table({}),
        ids["arrival"].to_numpy() if "arrival" in ids.column_names else None,
    )
