"""`keras-ctr evaluate`."""

import json
from argparse import Namespace

import numpy as np

from keras_ctr import refresh
from keras_ctr.cli.options import read_data, require_no_input, take_labels
from keras_ctr.estimator import folder
from keras_ctr.recipe.examples import training_table
from keras_ctr.reporting import page, report
from keras_ctr.reporting.report import flat_metrics


def run(arguments: Namespace) -> None:
    model, facts = folder.read(arguments.model)
    take_labels(arguments, facts, model)
    data = read_data(arguments, arguments.data)
    if arguments.report:
        require_no_input(arguments.report, arguments, data)
        page.require_replaceable(arguments.report)
    model.task.with_classes(model.classes).check(training_table(data))  # so that an error names the file
    scores = report(data, model, group=arguments.group, by=arguments.by)
    if arguments.report:
        scores.save(arguments.report)
    metrics = {name: None if np.isnan(value) else value for name, value in flat_metrics(scores).items()}
    print(json.dumps(metrics | {"rows": len(data), "unseen": refresh.unseen(model, data).to_dict()}, indent=2))
