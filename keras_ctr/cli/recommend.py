"""`keras-ctr recommend`."""

import contextlib
import json
import sys
from argparse import Namespace
from collections.abc import Hashable
from typing import Any

import pandas as pd

from keras_ctr._system import atomic
from keras_ctr.cli.options import read_data
from keras_ctr.cli.predict import inert, is_our_output, output_to
from keras_ctr.fields import Timestamp
from keras_ctr.io import read
from keras_ctr.io.files import Files
from keras_ctr.io.tables import matching
from keras_ctr.recommender import Recommender, folder
from keras_ctr.recommender.events import column_of

_CHOSEN_AT_FIT = ("user", "item", "time", "time_format", "event_weight", "ranker", "seed")


def run(arguments: Namespace) -> None:
    recommender = _recommender(arguments)
    user, item = recommender.user, recommender.item
    events = read_data(arguments, arguments.data) if arguments.data else None
    ids = {"users": user, "only": user, "test": user, "items": item, "allowed": item}
    tables = {name: _read(arguments, name, column) for name, column in ids.items() if getattr(arguments, name)}
    _check_outputs(arguments, [table for table in (events, *tables.values()) if table is not None], recommender)

    news = events, tables.get("users"), tables.get("items")
    if any(table is not None for table in news):
        (recommender.update if arguments.load else recommender.fit)(*news)
    if arguments.save:
        recommender.save(arguments.save)
    options: dict[str, Any] = {"include_seen": arguments.include_seen}
    if "allowed" in tables:
        options["allowed"] = column_of(tables["allowed"], item)
    if "test" in tables:
        metrics = recommender.evaluate(tables["test"], arguments.k, intervals=True, **options)
        print(json.dumps(json.loads(metrics.to_json(orient="index")), indent=2))
    if arguments.out or not (arguments.save or arguments.test):
        users = column_of(tables["only"], user) if "only" in tables else None
        _write(recommender.recommend(users, arguments.k, **options), arguments.out)


def _read(arguments: Namespace, table: str, column: Hashable) -> Files:
    """A further table as it stands, if it shows the `column` so, or else as the events are written."""
    path = getattr(arguments, table)
    with contextlib.suppress(ValueError):
        plain = read(path, encoding=arguments.encoding)
        plain.require([matching(str(column), plain.columns)])
        return plain
    return read_data(Namespace(**vars(arguments) | ({} if table == "test" else {"names": None})), [path])


def _check_outputs(arguments: Namespace, tables: list[Files], recommender: Recommender) -> None:
    """Finds out before training, and not after it, whether the results may be written."""
    inputs = [path for table in tables for path in table.paths]
    if arguments.k < 1:
        raise ValueError(f"--k must be at least 1. Received: {arguments.k}")
    if arguments.only and not arguments.out and (arguments.save or arguments.test):
        raise ValueError("With --save or --test, lists are written only to --out, so --only needs it.")
    if arguments.out:
        atomic.require_no_input(arguments.out, [*inputs, *filter(None, [arguments.load])])
        header = inert(pd.Series([str(recommender.user), str(recommender.item), "rank", "score"])).tolist()
        atomic.require_ours(arguments.out, lambda file: is_our_output(file, header), "file of recommendations")
    if arguments.save:
        atomic.require_no_input(arguments.save, inputs)
        folder.require_replaceable(arguments.save)


def _recommender(arguments: Namespace) -> Recommender:
    """The saved one, or one that is yet to be fitted."""
    if arguments.load:
        if any(getattr(arguments, name) is not None for name in _CHOSEN_AT_FIT):
            raise ValueError("--load keeps the columns and the ranker, so they cannot be chosen as well.")
        return Recommender.load(arguments.load)
    if not arguments.data:
        raise ValueError("Name the files of events, or a saved recommender with --load.")
    return Recommender(
        arguments.user or "user",
        arguments.item or "item",
        arguments.time,
        arguments.event_weight,
        ranker=None if arguments.ranker == "none" else arguments.ranker or "fnn",
        include_seen=bool(arguments.include_seen),
        fields={arguments.time: Timestamp(format=arguments.time_format)} if arguments.time_format else None,
        random_state=arguments.seed,
        verbose=sys.stderr.isatty(),
    )


def _write(lists: pd.DataFrame, out: str | None) -> None:
    header = inert(pd.Series(lists.columns.astype(str))).tolist()
    lists = lists.astype(dict.fromkeys(lists.columns[:2], str) | {"score": "float32"}).apply(inert)
    with output_to(out) as file:
        lists.to_csv(file, header=header, index=False, lineterminator="\n")
