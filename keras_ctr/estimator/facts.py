"""What an estimator knows beyond its model, as the plain data of metrics.json."""

import datetime
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from keras_ctr import models
from keras_ctr.io.tables import Table
from keras_ctr.regularization import L2

_NOT_KEPT = ("encoder", "history", "checkpoint", "verbose")  # the first two are saved, and the others are of one run


def of_table(table: Table, y: Any) -> dict[str, Any]:
    """The training rows' number, and the columns in which the command line will look for their labels and weights."""
    names: list[Any] = table.label_names or [getattr(y, "name", None)]
    label = names if len(names) > 1 else names[0]
    return {"rows": len(table), "label": label, "weight": getattr(table, "weight", None)}


def of_estimator(estimator: Any) -> dict[str, Any]:
    model, fitted = estimator.model_, vars(estimator)
    labels = {"classes": estimator._task.recorded_classes, "negative_sample_rate": estimator._sample_rate}
    facts = fitted.get("validation_metrics_", {}) | {"model": model.name} | fitted.get("_about_table", {}) | labels
    facts |= {"choices": fitted.get("choices_", {})} | ({"kept": fitted["kept_"]} if "kept_" in fitted else {})
    facts |= {"metrics": list(fitted.get("validation_metrics_", ())), "has_names": "feature_names_in_" in fitted}
    facts |= {"parameters": {k: v for k, v in estimator.get_params(False).items() if k not in _NOT_KEPT}}
    if estimator.memory:  # JSON has no infinity
        facts["parameters"]["memory"] = min(estimator.memory, 1e18)
    facts |= {"has_encoder": estimator.encoder is not None, "origin": model.get_origin()}
    if "trials_" in fitted:
        facts["trials"] = estimator.trials_.reset_index().to_dict("list")
        facts["history"] = estimator.history_.to_dict("list")
    return _plain(facts)


def parameters(facts: Mapping[str, Any], model: models.CTRModel, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The estimator's arguments. One that was no plain data, such as a function, gives way to what the model has."""
    name = type(model).__name__
    implied: dict[str, Any] = {"model": name.lower() if name in models.__all__ else type(model)}
    implied |= {"task": model.task.kind, "negative_sample_rate": facts.get("negative_sample_rate", 1.0)}
    implied |= {"encoder": model.encoder.copy() if facts.get("has_encoder") else None}
    implied |= {"history": model.encoder.history and clone(model.encoder.history)}
    saved = dict(facts.get("parameters", {}))
    saved |= {name: tuple(saved[name]) for name in ("l2", "ignore") if isinstance(saved.get(name), list)}
    return {name: value for name, value in (implied | saved).items() if name in defaults}


def attributes(facts: Mapping[str, Any]) -> dict[str, Any]:
    """The fitted attributes that the model does not imply."""
    choices = dict(facts.get("choices", {}))
    if isinstance(choices.get("l2"), list):
        choices["l2"] = L2(*choices["l2"])
    names = [name for name in facts.get("metrics", ()) if name in facts]
    found = {"choices_": choices, "validation_metrics_": {n: math.nan if facts[n] is None else facts[n] for n in names}}
    found["_about_table"] = {name: facts.get(name) for name in ("rows", "label", "weight")}
    if "trials" in facts:
        trials, history = (pd.DataFrame(facts[name]).fillna(math.nan).infer_objects() for name in ("trials", "history"))
        found |= {"trials_": trials.set_index("trial"), "history_": history}
    return found | ({"kept_": facts["kept"]} if "kept" in facts else {})


def _plain(value: Any) -> Any:
    """`value` as JSON can hold it. A dict loses the entries that it cannot."""
    if isinstance(value, Mapping):
        entries = {str(name): _plain(entry) for name, entry in value.items()}
        return {name: entry for name, entry in entries.items() if _is_json(entry)}
    if isinstance(value, list | tuple | set | np.ndarray | pd.Index):
        return [_plain(entry) for entry in value]
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value)
    except TypeError:
        return False
    return True
