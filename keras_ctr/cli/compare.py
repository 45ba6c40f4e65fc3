"""`keras-ctr compare`."""

from argparse import Namespace

from keras_ctr import comparison
from keras_ctr.cli.options import read_data, task_options, training_options


def run(arguments: Namespace) -> None:
    data = read_data(arguments, arguments.data)
    options = task_options(arguments, data)[1] | training_options(arguments)
    if arguments.models:
        options["models"] = [name for names in arguments.models for name in names]
    print(comparison.compare(data, **options).round(4).round({"seconds": 1}).to_string())
