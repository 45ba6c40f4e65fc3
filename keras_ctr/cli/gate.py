"""`keras-ctr gate`."""

from argparse import Namespace
from pathlib import Path

from keras_ctr.cli.options import read_data, take_labels
from keras_ctr.estimator import folder
from keras_ctr.serving.gate.decision import gate

_STOPPED = 3  # the exit status; 1 and 2 are those of an error


def run(arguments: Namespace) -> int:
    new, facts = folder.read(arguments.new)
    is_export = Path(arguments.old, "saved_model.pb").exists()
    old = arguments.old if is_export else folder.read(arguments.old)[0]
    take_labels(arguments, facts, new)
    options = {name: getattr(arguments, name) for name in ("group", "negative_sample_rate", "ignore")}
    export = arguments.new if Path(arguments.new).is_dir() else None
    decision = gate(new, old, read_data(arguments, arguments.data), export=export, **options)
    print(decision)
    return 0 if decision else _STOPPED
