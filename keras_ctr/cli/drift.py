"""`keras-ctr drift`."""

from argparse import Namespace

from keras_ctr.cli.options import read_data
from keras_ctr.estimator import folder
from keras_ctr.monitoring import shifts

_DRIFTED = 3  # the exit status; 1 and 2 are those of an error


def run(arguments: Namespace) -> int:
    model, _ = folder.read(arguments.model)
    by_column = dict(arguments.threshold)
    threshold = by_column.pop("", shifts.THRESHOLD)
    thresholds = dict.fromkeys([*(field.name for field in model.encoder.served_fields), shifts.SCORES], threshold)
    data = read_data(arguments, arguments.data)
    table = shifts.drift(model, data, threshold=thresholds | by_column, group=arguments.group, ignore=arguments.ignore)
    drifted = table.index[table["drifted"]]
    print(table.round(3).rename_axis(None).to_string(na_rep="-"))
    print(f"\nPast the threshold{'' if by_column else f' of {threshold:g}'}: {', '.join(drifted) or 'nothing'}")
    return _DRIFTED if len(drifted) else 0
