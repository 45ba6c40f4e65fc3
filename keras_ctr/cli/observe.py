"""`keras-ctr observe`."""

from argparse import Namespace
from pathlib import Path

from keras_ctr.cli.options import read_data, take_labels
from keras_ctr.estimator import estimator_class, folder


def run(arguments: Namespace) -> None:
    model, facts = folder.read(arguments.model)
    if not arguments.no_labels:
        take_labels(arguments, facts, model)
    data = read_data(arguments, arguments.data)
    estimator = estimator_class(model.task.kind).restored(model, facts).observe(data)
    path = Path(arguments.model)
    folder.write_history(path if path.is_dir() else path.parent, estimator.fitted_history_)
    print(f"The history in {arguments.model} has taken in {len(data):,} rows.")
