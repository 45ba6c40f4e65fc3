"""Several models on one split."""

from __future__ import annotations

import time
import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr import models as zoo
from keras_ctr.data.rows import LABEL, WEIGHT
from keras_ctr.estimator import CTRClassifier
from keras_ctr.recipe import holdout
from keras_ctr.recipe.examples import training_rows, training_table
from keras_ctr.reporting import report
from keras_ctr.tasks.binary import two_classes, with_positive


def compare(
    X: Any,
    y: Any = None,
    models: Iterable[Any] | Mapping[str, Any] = ("lr", "fm", "fnn", "deepfm"),
    *,
    sample_weight: Any = None,
    test_fraction: float = 0.2,
    split_by_time: Hashable = None,
    split_by_group: Hashable = None,
    random_state: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """Trains each model with `CTRClassifier` on the same rows, and scores it on the same other rows.

    Returns a table, best AUC first: `auc` with its 95% interval (`auc_low`, `auc_high`); `behind`, the best AUC minus
    the model's, with a paired interval that allows for picking the best of several (`behind_low`, `behind_high`);
    `log_loss`; `parameters`; and the `seconds` of `fit`.
    A model whose `behind_low` is 0 or less cannot be told from the best on these rows.

    Args:
        X: A table, or what `kc.read` returns.
        y: Its labels.
        models: What `CTRClassifier` takes as `model`, as a list or as a dict by name.
        sample_weight: The rows' weights.
        test_fraction: The share of the rows to score on.
        split_by_time: As in `CTRClassifier`, for the test rows and the validation rows alike.
        split_by_group: Likewise. The intervals then resample whole groups.
        random_state: The seed of the split and of all models.
        **options: For `CTRClassifier`.
    """
    if not isinstance(models, Mapping):
        listed = [models] if isinstance(models, str) else list(models)
        models = {getattr(model, "__name__", model): model for model in listed}
        if len(models) != len(listed) or not models:
            raise ValueError(f"`models` must name each model once; give functions a name in a dict. Received: {listed}")
    for model in models.values():
        if isinstance(model, str):
            zoo.by_name(model)  # a mistyped name fails before any training
    data = training_table(X, y, sample_weight)
    task = with_positive(two_classes(data.distinct_labels(), None, data.label_source), options.get("positive"))
    marks = holdout.held_out(data, test_fraction, random_state, split_by_time, split_by_group)
    train, test = data.select(~marks), data.select(marks)
    options |= {"split_by_time": split_by_time, "split_by_group": split_by_group, "random_state": random_state}

    probabilities, costs = {}, {}
    for name, model in models.items():
        start = time.perf_counter()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The FM validated better")  # the table says so
            classifier = CTRClassifier(model, **options).fit(train)
        parameters = sum(int(np.prod(weight.shape)) for weight in classifier.model_.trainable_weights)
        costs[name] = {"parameters": parameters, "seconds": time.perf_counter() - start}
        rows = training_rows(classifier.model_.encoder, test, task)
        task.require_variety(rows.moments, "Scoring the held-out rows")
        probabilities[name] = classifier.model_.predict(rows, verbose=0)
        # The test rows are sampled as the others are, so they are scored without the correction for that.
        kept = classifier.negative_sample_rate
        probabilities[name] /= probabilities[name] + (1 - probabilities[name]) * kept

    groups = None if split_by_group is None else test.column(split_by_group)
    scores = report(
        rows.column(LABEL), probabilities, None, groups, rows.column(WEIGHT), resamples=500, random_state=random_state
    )
    ranked = sorted(models, key=scores.metrics["auc"].get, reverse=True)
    table, intervals, behind = {}, scores.intervals, scores.behind_best()
    for name in ranked:
        table[name] = dict(zip(("auc", "auc_low", "auc_high"), intervals.loc[(name, "auc")], strict=True))
        table[name] |= behind.loc[name].to_dict()
        table[name] |= {"log_loss": scores.metrics["log_loss"][name]} | costs[name]
    return pd.DataFrame.from_dict(table, orient="index").rename_axis("model")
