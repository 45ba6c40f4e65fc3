"""`keras-ctr train`."""

import sys
import warnings
from argparse import Namespace
from typing import Any

from keras_ctr import refresh
from keras_ctr._system import atomic
from keras_ctr.backend import cluster
from keras_ctr.cli.options import read_data, require_clicks, take_labels, task_options, training_options
from keras_ctr.estimator import estimator_class, facts, folder
from keras_ctr.exceptions import DataWarning
from keras_ctr.io.files import Files

_NOT_KEPT = "Further training was no better, so the earlier weights are kept, with any new values and statistics."


def run(arguments: Namespace) -> None:
    out, chief = atomic.local(arguments.out), cluster.is_chief(arguments.strategy)
    if chief:
        folder.prepare(out, arguments.onnx, arguments.history is not None)
    with arguments.strategy.scope():
        estimator, data = _earlier(arguments) if arguments.update_from else _new(arguments)
        estimator.set_params(verbose=chief and sys.stderr.isatty(), checkpoint=arguments.checkpoint)
        unseen = {"unseen": refresh.unseen(estimator, data).to_dict()} if arguments.update_from else {}
        validation = arguments.validation and read_data(arguments, arguments.validation)
        estimator.partial_fit(data, validation_data=validation)
    if not chief:
        return
    if arguments.update_from:
        print("The further training is kept." if estimator.kept_ == "updated" else _NOT_KEPT)
    folder.write(out, estimator.model_, unseen | facts.of_estimator(estimator), arguments.onnx)
    scores = ", ".join(f"{name} {value:.4f}" for name, value in estimator.validation_metrics_.items())
    print(f"\n{estimator.model_.encoder!r}\n\nValidation: {scores or 'none, as there are too few rows'}\nWrote {out}")


def _new(arguments: Namespace) -> tuple[Any, Files]:
    data = read_data(arguments, arguments.data)
    kind, options = task_options(arguments, data)
    options |= {"model": arguments.model} if arguments.model else {}
    return estimator_class(kind)(**options, **training_options(arguments)), data


def _earlier(arguments: Namespace) -> tuple[Any, Files]:
    """The estimator to update. How it holds out rows and how long it trains are this call's to say."""
    model, known = folder.read(arguments.update_from)
    if arguments.model or arguments.field or arguments.ignore or arguments.training_only or arguments.history:
        raise ValueError("--update-from keeps the model, its fields and its history, so they cannot be chosen as well.")
    require_clicks(arguments, model.task.kind)
    take_labels(arguments, known, model)
    data = read_data(arguments, arguments.data)
    if arguments.task and task_options(arguments, data)[0] != model.task.kind:
        raise ValueError(f"--update-from keeps the model's task, which is {model.task}.")
    if model.task.kind == "binary" and "negative_sample_rate" not in known and arguments.negative_sample_rate is None:
        doubt = f"{arguments.update_from} does not say whether its negatives were sampled."
        warnings.warn(f"{doubt} If they were, pass --negative-sample-rate.", DataWarning, stacklevel=1)
    of_log = {name: known.get("parameters", {}).get(name) for name in ("label_delay", "memory")}
    estimator = estimator_class(model.task.kind).restored(model, known | {"parameters": of_log})
    return estimator.set_params(**training_options(arguments) | {"encoder": estimator.encoder}), data
