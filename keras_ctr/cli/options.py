"""What several commands make of their arguments."""

import itertools
import os
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from keras_ctr._system import atomic
from keras_ctr.backend import cluster
from keras_ctr.encoder import FieldEncoder
from keras_ctr.estimator import folder, task_arguments
from keras_ctr.fields import Categorical, Hashed, MultiValued, Numeric, Sequence, Text, Timestamp, Vector
from keras_ctr.fields.base import Field
from keras_ctr.history.transformer import History
from keras_ctr.io import read
from keras_ctr.io.files import Files
from keras_ctr.models import CTRModel
from keras_ctr.tasks import by_kind
from keras_ctr_cli import KINDS

_WITHOUT_OPTIONS = {"categorical": Categorical, "numeric": Numeric, "text": Text, "vector": Vector}


def start_backend(arguments: Namespace) -> None:
    arguments.strategy = cluster.start(clustered=arguments.command == "train" and bool(os.environ.get("TF_CONFIG")))


def read_data(arguments: Namespace, paths: list[str]) -> Files:
    label, weight = (getattr(arguments, name, None) for name in ("label", "weight"))
    options = ("names", "format", "field_map", "encoding", "delimiter", "quoting", "escape")
    return read(paths, label, weight, **{name: getattr(arguments, name) for name in options})


def take_labels(arguments: Namespace, facts: Mapping[str, Any], model: CTRModel) -> None:
    """Unless they are named, the labels stand where they did in training, and so do the impressions of a rate."""
    arguments.label = arguments.label or facts.get("label")
    if model.task.weights_are_trials:
        arguments.weight = arguments.weight or facts.get("weight")


def require_no_input(output: str, arguments: Namespace, data: Files) -> None:
    field_map = [arguments.field_map] if arguments.field_map else []
    atomic.require_no_input(output, [*data.paths, *field_map, *folder.parts(arguments.model)])


def training_options(arguments: Namespace) -> dict[str, Any]:
    """What `train`, `compare` and `backtest` pass to an estimator."""
    encoder = FieldEncoder(dict(map(_field, arguments.field)), arguments.ignore, training_only=arguments.training_only)
    names = ["split_by_time", "split_by_group", "label_delay"]
    names += ["negative_sample_rate", "max_epochs", "positive", "time_limit"]
    options = {"encoder": encoder, "random_state": arguments.seed} | {name: getattr(arguments, name) for name in names}
    options["history"] = _history(arguments)
    return {name: value for name, value in options.items() if value is not None}


def _history(arguments: Namespace) -> History | None:
    given = {name: getattr(arguments, f"history_{name}") for name in ("keys", "delay", "lag", "half_lives", "row_id")}
    given = {name: value for name, value in given.items() if value is not None}
    if arguments.history is None and given:
        raise ValueError("A history needs the column of times: name it as --history COL.")
    return None if arguments.history is None else History(arguments.history, **given)


def task_options(arguments: Namespace, data: Files) -> tuple[str, dict[str, Any]]:
    """The kind of task that --task and --label ask for, and what its estimator must be told."""
    labels, given = data.label_names, arguments.task
    kinds = dict(text.rsplit("=", 1) for text in given if "=" in text)
    if len(kinds) < len(given):
        if kinds or len(given) not in (1, len(labels)):
            raise ValueError(f"--task takes one kind, one for each --label, or COL=KIND. Received: {', '.join(given)}")
        kinds = dict(zip(labels, itertools.cycle(given)))
    if unknown := [name for name in kinds if name not in labels]:
        raise ValueError(f"--task names {unknown[0]!r}, which is no --label.")
    kind = "multi" if len(labels) > 1 else by_kind(next(iter(kinds.values()), "binary")).kind
    require_clicks(arguments, kind)
    return kind, task_arguments(kind, kinds or None)


def require_clicks(arguments: Namespace, kind: str) -> None:
    for name in ("positive", "negative_sample_rate"):
        if kind != "binary" and getattr(arguments, name) is not None:
            raise ValueError(f"--{name.replace('_', '-')} is only for one binary label.")


def _field(text: str) -> tuple[str, Field]:
    column, _, description = text.partition("=")
    kind, _, option = description.replace("timestamp@", "timestamp:@").partition(":")
    match kind.lower().replace("_", "").replace("-", ""), option:
        case name, "" if name in _WITHOUT_OPTIONS:
            return column, _WITHOUT_OPTIONS[name]()
        case "timestamp", _:
            pattern, _, zone = option.partition("@")
            how: dict[str, Any] = {"format" if "%" in pattern else "unit": pattern or None}
            return column, Timestamp(**how, timezone=zone or "UTC")
        case "hashed", buckets if buckets.isdecimal() or not buckets:
            return column, Hashed(buckets=int(buckets)) if buckets else Hashed()
        case "multivalued", separator:
            return column, MultiValued(separator=separator or "|")
        case "sequence", shared if shared:
            shared, _, separator = shared.partition(":")
            return column, Sequence(shares=shared, separator=separator or "|")
    raise ValueError(f"--field takes COL=KIND, where KIND is {KINDS}. Received: {text!r}")
