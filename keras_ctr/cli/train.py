"""`keras-ctr train`."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace

import numpy as np

from keras_ctr import refresh
from keras_ctr._system import atomic
from keras_ctr.cli import folder
from keras_ctr.cli.options import read_data, training_options
from keras_ctr.engine import distribute
from keras_ctr.estimator import CTRClassifier

_NOT_KEPT = "Further training was no better, so the earlier weights are kept, with the new values and statistics."


def run(arguments: Namespace) -> None:
    out, chief = atomic.local(arguments.out), distribute.is_chief(arguments.strategy)
    if chief:
        folder.prepare(out)
    with arguments.strategy.scope():
        earlier, facts = folder.read(arguments.update_from) if arguments.update_from else (None, {})
        arguments.label = arguments.label or facts.get("label")
        data = read_data(arguments, arguments.data)
        validation = arguments.validation and read_data(arguments, arguments.validation)
        options = {"negative_sample_rate": facts.get("negative_sample_rate", 1.0)} | training_options(arguments)
        classifier = CTRClassifier(
            arguments.model or "fnn", verbose=chief and sys.stderr.isatty(), checkpoint=arguments.checkpoint, **options
        )
        if earlier is not None:
            if arguments.model or arguments.field or arguments.ignore or arguments.training_only:
                raise ValueError("--update-from keeps the model and its fields, so they cannot be chosen as well.")
            if "negative_sample_rate" not in facts and arguments.negative_sample_rate is None:
                warnings.warn(
                    f"{arguments.update_from} does not say whether its negatives were sampled. If they were, pass "
                    "--negative-sample-rate.",
                    stacklevel=1,
                )
            earlier.classes = facts.get("classes", [0, 1])
            classifier.model_, classifier.classes_ = earlier, np.sort(earlier.classes)
            facts = {"unseen": refresh.unseen(earlier, data).to_dict()}
        classifier.partial_fit(data, validation_data=validation)
    if not chief:
        return
    facts |= classifier.validation_metrics_ | {"model": classifier.model_.name, "rows": len(data), "label": data.label}
    facts |= {"classes": classifier.model_.classes, "negative_sample_rate": classifier.negative_sample_rate}
    if earlier is not None:
        facts["kept"] = classifier.kept_
        print("The further training is kept." if classifier.kept_ == "updated" else _NOT_KEPT)
    folder.write(out, classifier.model_, facts | {"choices": getattr(classifier, "choices_", {})})
    scores = ", ".join(f"{name} {value:.4f}" for name, value in classifier.validation_metrics_.items())
    print(f"\n{classifier.model_.encoder!r}\n\nValidation: {scores or 'none, as there are too few rows'}\nWrote {out}")
