"""`keras-ctr backtest`."""

import itertools
import sys
from argparse import Namespace

from keras_ctr import comparison
from keras_ctr.cli.options import read_data, task_options, training_options


def run(arguments: Namespace) -> None:
    data = read_data(arguments, arguments.data)
    options = task_options(arguments, data)[1] | training_options(arguments)
    usual = "mmoe" if len(data.label_names) > 1 else "fnn"
    pairs = itertools.product(itertools.chain(*arguments.models or [[usual]]), arguments.refresh)
    runs = {f"{name}, {way}" if len(arguments.refresh) > 1 else name: (name, way) for name, way in pairs}
    scores = comparison.backtest(
        data,
        models={title: name for title, (name, _) in runs.items()},
        refresh={title: None if way == "none" else way for title, (_, way) in runs.items()},
        time=arguments.time or options.pop("split_by_time", None) or None,
        every=arguments.every,
        periods=arguments.periods,
        checkpoint=arguments.checkpoint,
        verbose=sys.stderr.isatty(),
        **options,
    )
    print(scores.round(4).round({"seconds": 1}).to_string())
    print(f"\nMeans over the periods, with 95% intervals:\n{scores.intervals.round(4).to_string()}")
    if len(runs) > 1:
        differences = scores.differences.xs(first := next(iter(runs)))
        print(f"\n{first} minus each other model:\n{differences.round(4).to_string()}")
