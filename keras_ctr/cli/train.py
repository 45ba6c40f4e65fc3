"""The commands of `keras-ctr`. Their arguments are in `keras_ctr_cli`."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from keras_ctr import atomic, comparison, distribute, fields, refresh, serving
from keras_ctr import demo as demonstration
from keras_ctr.encoder import FieldEncoder
from keras_ctr.estimator import CTRClassifier
from keras_ctr.fields import tokens as spelling
from keras_ctr.fields.base import Field
from keras_ctr.io import read
from keras_ctr.io.files import Files
from keras_ctr.loading import load_model
from keras_ctr.models import CTRModel
from keras_ctr.reporting import report
from keras_ctr.rows import LABEL, WEIGHT
from keras_ctr.scoring import Logits
from keras_ctr.training.examples import Examples
from keras_ctr_cli import KINDS

_FORMULA = r"^[=+\-@\t\r]"


def start_tensorflow(arguments: Namespace) -> None:
    """Makes TensorFlow say now what it says on first use. A cluster must be joined before that."""
    clustered = arguments.command == "train" and os.environ.get("TF_CONFIG")
    try:
        arguments.strategy = tf.distribute.MultiWorkerMirroredStrategy() if clustered else tf.distribute.get_strategy()
    except ValueError as error:
        raise ValueError(f"TF_CONFIG does not describe a cluster: {error}") from None
    tf.get_logger().setLevel("ERROR")
    tf.function(lambda: tf.zeros(()) + 1, jit_compile=True, autograph=False)()


def train(arguments: Namespace) -> None:
    out, chief = Path(arguments.out), distribute.is_chief(arguments.strategy)
    if chief:  # found out now, and not after the training
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
        serving.require_replaceable(out / "saved_model")
    with arguments.strategy.scope():
        earlier, facts = _open(arguments.update_from) if arguments.update_from else (None, {})
        arguments.label = arguments.label or facts.get("label")
        data = _read(arguments, arguments.data)
        validation = arguments.validation and _read(arguments, arguments.validation)
        options = {"negative_sample_rate": facts.get("negative_sample_rate", 1.0)} | _options(arguments)
        classifier = CTRClassifier(arguments.model or "fnn", verbose=chief, checkpoint=arguments.checkpoint, **options)
        if earlier is not None:
            if arguments.model or arguments.field or arguments.ignore or arguments.training_only:
                raise ValueError("--update-from keeps the model and its fields, so they cannot be chosen as well.")
            classifier.model_, classifier.classes_ = earlier, np.array(facts.get("classes", [0, 1]))
            facts = {"unseen": refresh.unseen(earlier, data).to_dict()}
        classifier.partial_fit(data, validation_data=validation)
    if not chief:
        return
    facts |= classifier.validation_metrics_ | {"model": classifier.model_.name, "rows": len(data), "label": data.label}
    facts |= {"classes": classifier.classes_.tolist(), "negative_sample_rate": classifier.negative_sample_rate}
    with atomic.replacing(out / "model.keras") as model, atomic.replacing(out / "metrics.json") as metrics:
        classifier.model_.save(model)
        serving.write_json(metrics, facts | {"choices": getattr(classifier, "choices_", {})})
        classifier.model_.export(out / "saved_model")
    scores = ", ".join(f"{name} {value:.4f}" for name, value in classifier.validation_metrics_.items())
    print(f"\n{classifier.model_.encoder!r}\n\nValidation: {scores or 'none, as there are too few rows'}\nWrote {out}")


def predict(arguments: Namespace) -> None:
    model, _ = _open(arguments.model)
    table, logits = model.encoder.table(_read(arguments, arguments.data)), Logits(model, calibrated=True)
    if "probability" in arguments.keep:
        raise ValueError("--keep cannot copy a column named 'probability': the output has its own.")
    if arguments.out and Path(arguments.out).resolve() in {path.resolve() for path in table.paths}:  # type: ignore[attr-defined]
        raise ValueError(f"--out {arguments.out} is one of the input files.")

    def score(chunk: pd.DataFrame) -> pd.DataFrame:
        probability = tf.sigmoid(logits(model.encoder.encode(chunk))).numpy().astype(np.float32)
        kept = {_inert(pd.Series([name]))[0]: _inert(chunk[name]) for name in arguments.keep}
        return pd.DataFrame(kept | {"probability": probability})

    with contextlib.ExitStack() as stack:
        output: Any = sys.stdout
        if arguments.out:
            output = stack.enter_context(
                stack.enter_context(atomic.replacing(arguments.out)).open("w", encoding="utf-8", newline="")
            )
        for index, scored in enumerate(table.map(score, model.encoder.columns_in(table) + arguments.keep, "Scoring")):
            scored.to_csv(output, header=not index, index=False, lineterminator="\n")


def _inert(column: pd.Series) -> pd.Series:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if not pd.api.types.is_string_dtype(column):
        return column
    risky = column.str.contains(_FORMULA, na=False) & ~column.str.contains(
        spelling.NUMBER.replace("(", "(?:"), na=False
    )
    return column.where(~risky, "'" + column)


def evaluate(arguments: Namespace) -> None:
    model, facts = _open(arguments.model)
    arguments.label = arguments.label or facts.get("label")
    data = _read(arguments, arguments.data)
    rows = Examples(data, classes=facts.get("classes", [0, 1])).rows(model.encoder)
    probabilities = model.predict(rows, verbose=0)
    scores = report(rows.column(LABEL), probabilities, data, arguments.group, rows.column(WEIGHT), by=arguments.by)
    if arguments.report:
        scores.save(arguments.report)
    metrics = {name: None if np.isnan(value) else value for name, value in scores.metrics.items()}
    print(json.dumps(metrics | {"rows": len(rows), "unseen": refresh.unseen(model, data).to_dict()}, indent=2))


def compare(arguments: Namespace) -> None:
    options = _options(arguments)
    if arguments.models:
        options["models"] = [name for names in arguments.models for name in names]
    table = comparison.compare(_read(arguments, arguments.data), **options)
    print(table.round(4).round({"seconds": 1}).to_string())


def demo(arguments: Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        demonstration.run(Path(arguments.out or scratch, "saved_model"), arguments.rows)


def _read(arguments: Namespace, paths: list[str]) -> Files:
    label, weight = (getattr(arguments, name, None) for name in ("label", "weight"))
    return read(paths, label, weight, arguments.names, arguments.format, arguments.field_map, arguments.encoding)


def _open(path: str) -> tuple[CTRModel, dict[str, Any]]:
    """The model that `train` wrote, and its metrics.json if there is one."""
    if not Path(path).is_dir():
        return load_model(path), {}
    facts = Path(path, "metrics.json")
    try:
        return load_model(Path(path, "model.keras")), json.loads(facts.read_bytes()) if facts.exists() else {}
    except json.JSONDecodeError as error:
        raise ValueError(f"{facts} is not JSON: {error}") from None


def _options(arguments: Namespace) -> dict[str, Any]:
    """What `train` and `compare` both pass to `CTRClassifier`."""
    encoder = FieldEncoder(dict(map(_field, arguments.field)), arguments.ignore, training_only=arguments.training_only)
    names = ("split_by_time", "split_by_group", "negative_sample_rate", "max_epochs")
    options = {"encoder": encoder, "random_state": arguments.seed} | {name: getattr(arguments, name) for name in names}
    return {name: value for name, value in options.items() if value is not None}


def _field(text: str) -> tuple[str, Field]:
    column, _, description = text.partition("=")
    kind, _, option = description.partition(":")
    match kind.lower().replace("_", "").replace("-", ""), option:
        case "categorical", "":
            return column, fields.Categorical()
        case "numeric", "":
            return column, fields.Numeric()
        case "timestamp", "":
            return column, fields.Timestamp()
        case "hashed", buckets if buckets.isdecimal() or not buckets:
            return column, fields.Hashed(buckets=int(buckets)) if buckets else fields.Hashed()
        case "multivalued", separator:
            return column, fields.MultiValued(separator=separator or "|")
        case "sequence", shared if shared:
            shared, _, separator = shared.partition(":")
            return column, fields.Sequence(shares=shared, separator=separator or "|")
    raise ValueError(f"--field takes COL=KIND, where KIND is {KINDS}. Received: {text!r}")
