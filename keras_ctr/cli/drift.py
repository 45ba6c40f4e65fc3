"""`keras-ctr drift`."""

from argparse import Namespace

from keras_ctr.cli.options import read_data
from keras_ctr.estimator import folder
from keras_ctr.monitoring import shifts

_DRIFTED = 3  # the exit status; 1 and 2 are those of an error


def run(arguments: Namespace) -> int:
    model, _ = folder.read(arguments.model)
    threshold = shifts.THRESHOLD if arguments.threshold is None else arguments.threshold
    table = shifts.drift(model, read_data(arguments, arguments.data), threshold=threshold, group=arguments.group)
    drifted = table.index[table["drifted"]]
    print(table.round(3).rename_axis(None).to_string(na_rep="-"))
    print(f"\nPast the threshold of {threshold:g}: {', '.join(drifted) or 'nothing'}")
    return _DRIFTED if len(drifted) else 0
