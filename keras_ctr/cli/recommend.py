"""`keras-ctr recommend`."""

import io
import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from keras_ctr._system import atomic
from keras_ctr.cli.options import read_data
from keras_ctr.cli.predict import inert, output_to
from keras_ctr.io import read
from keras_ctr.io.files import Files
from keras_ctr.recommender import Recommender, folder

_CHOSEN_AT_FIT = ("user", "item", "time", "event_weight", "ranker", "seed")


def run(arguments: Namespace) -> None:
    events = read_data(arguments, arguments.data) if arguments.data else None
    paths = {name: getattr(arguments, name) for name in ("users", "items", "only", "allowed", "test")}
    tables = {name: read(path, encoding=arguments.encoding) for name, path in paths.items() if path}
    _check_outputs(arguments, [table for table in (events, *tables.values()) if table is not None])

    recommender = _recommender(arguments, events, tables.get("users"), tables.get("items"))
    if arguments.save:
        recommender.save(arguments.save)
    options: dict[str, Any] = {"include_seen": arguments.include_seen}
    if "allowed" in tables:
        options["allowed"] = tables["allowed"].column(recommender.item)
    if "test" in tables:
        metrics = recommender.evaluate(tables["test"], arguments.k, intervals=True, **options)
        print(json.dumps(json.loads(metrics.to_json(orient="index")), indent=2))
    if arguments.out or not (arguments.save or arguments.test):
        users = tables["only"].column(recommender.user) if "only" in tables else None
        _write(recommender.recommend(users, arguments.k, **options), arguments.out)


def _check_outputs(arguments: Namespace, tables: list[Files]) -> None:
    """Finds out before training, and not after it, whether the results may be written."""
    inputs = [path for table in tables for path in table.paths]
    if arguments.k < 1:
        raise ValueError(f"--k must be at least 1. Received: {arguments.k}")
    if arguments.only and not arguments.out and (arguments.save or arguments.test):
        raise ValueError("With --save or --test, lists are written only to --out, so --only needs it.")
    if arguments.out:
        atomic.require_no_input(arguments.out, [*inputs, *filter(None, [arguments.load])])
        atomic.require_ours(arguments.out, _holds_recommendations, "file of recommendations")
    if arguments.save:
        atomic.require_no_input(arguments.save, inputs)
        folder.require_replaceable(arguments.save)


def _recommender(arguments: Namespace, events: Files | None, users: Files | None, items: Files | None) -> Recommender:
    if arguments.load:
        if any(getattr(arguments, name) is not None for name in _CHOSEN_AT_FIT):
            raise ValueError("--load keeps the columns and the ranker, so they cannot be chosen as well.")
        recommender = Recommender.load(arguments.load)
        has_news = any(table is not None for table in (events, users, items))
        return recommender.update(events, users, items) if has_news else recommender
    if events is None:
        raise ValueError("Name the files of events, or a saved recommender with --load.")
    return Recommender(
        arguments.user or "user",
        arguments.item or "item",
        arguments.time,
        arguments.event_weight,
        ranker=None if arguments.ranker == "none" else arguments.ranker or "fnn",
        include_seen=bool(arguments.include_seen),
        random_state=arguments.seed,
        verbose=sys.stderr.isatty(),
    ).fit(events, users, items)


def _write(lists: pd.DataFrame, out: str | None) -> None:
    header = inert(pd.Series(lists.columns.astype(str))).tolist()
    lists = lists.astype(dict.fromkeys(lists.columns[:2], str) | {"score": "float32"}).apply(inert)
    with output_to(out) as file:
        lists.to_csv(file, header=header, index=False, lineterminator="\n")


def _holds_recommendations(file: Path) -> bool:
    return list(pd.read_csv(io.BytesIO(atomic.opening(file)), nrows=0).columns[2:]) == ["rank", "score"]
