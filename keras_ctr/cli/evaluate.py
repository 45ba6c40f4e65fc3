"""`keras-ctr evaluate`."""

from __future__ import annotations

import json
from argparse import Namespace

import numpy as np

from keras_ctr import refresh
from keras_ctr.cli.options import read_data, require_no_input, take_labels
from keras_ctr.data.rows import LABEL, WEIGHT
from keras_ctr.estimator import folder
from keras_ctr.recipe.examples import training_rows, training_table
from keras_ctr.reporting import page, report
from keras_ctr.tasks import Binary


def run(arguments: Namespace) -> None:
    model, facts = folder.read(arguments.model)
    take_labels(arguments, facts, model)
    data = read_data(arguments, arguments.data)
    if arguments.report:
        require_no_input(arguments.report, arguments, data)
        page.require_replaceable(arguments.report)
    task = Binary(tuple(facts.get("classes", [0, 1])))
    rows = training_rows(model.encoder, training_table(data), task)
    probabilities = model.predict(rows, verbose=0)
    scores = report(rows.column(LABEL), probabilities, data, arguments.group, rows.column(WEIGHT), by=arguments.by)
    if arguments.report:
        scores.save(arguments.report)
    metrics = {name: None if np.isnan(value) else value for name, value in scores.metrics.items()}
    print(json.dumps(metrics | {"rows": len(rows), "unseen": refresh.unseen(model, data).to_dict()}, indent=2))
