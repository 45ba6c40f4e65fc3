"""`keras-ctr compare`."""

from __future__ import annotations

from argparse import Namespace

from keras_ctr import comparison
from keras_ctr.cli.options import read_data, training_options


def run(arguments: Namespace) -> None:
    options = training_options(arguments)
    if arguments.models:
        options["models"] = [name for names in arguments.models for name in names]
    table = comparison.compare(read_data(arguments, arguments.data), **options)
    print(table.round(4).round({"seconds": 1}).to_string())
