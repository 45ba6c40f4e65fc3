"""`keras-ctr train`."""

from __future__ import annotations

import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np

from keras_ctr import refresh
from keras_ctr._system import atomic
from keras_ctr.cli.options import open_model, read_data, training_options
from keras_ctr.engine import distribute
from keras_ctr.estimator import CTRClassifier
from keras_ctr.serving import saved_model


def run(arguments: Namespace) -> None:
    out, chief = Path(arguments.out), distribute.is_chief(arguments.strategy)
    if chief:  # found out now, and not after the training
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
        saved_model.require_replaceable(out / "saved_model")
    with arguments.strategy.scope():
        earlier, facts = open_model(arguments.update_from) if arguments.update_from else (None, {})
        arguments.label = arguments.label or facts.get("label")
        data = read_data(arguments, arguments.data)
        validation = arguments.validation and read_data(arguments, arguments.validation)
        options = {"negative_sample_rate": facts.get("negative_sample_rate", 1.0)} | training_options(arguments)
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
        saved_model.write_json(metrics, facts | {"choices": getattr(classifier, "choices_", {})})
        classifier.model_.export(out / "saved_model")
    scores = ", ".join(f"{name} {value:.4f}" for name, value in classifier.validation_metrics_.items())
    print(f"\n{classifier.model_.encoder!r}\n\nValidation: {scores or 'none, as there are too few rows'}\nWrote {out}")
