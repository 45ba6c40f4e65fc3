"""The default `CTRClassifier` on each task: its accuracy, its time beside CatBoost's, and its starts compared.

Usage: accuracy.py accuracy|starts|time [TASK …]. `time` needs `pip install catboost` and an idle machine.
"""

import functools
import sys
import time
import types
import warnings

import pandas as pd
import tasks
from results import cached

import keras_ctr as kc
from keras_ctr.recipe.starts import Start

SEEDS = (0, 1, 2)
LARGE = ("ml-1m", "frappe")  # their starts are compared on one seed
STARTS = {
    "default": {},
    "random": {"scale": 0},
    "exact copy": {"scale": 1, "distillation": 0},
    "shrunken copy": {"scale": 0.03, "distillation": 0},
}

load = functools.cache(lambda name: tasks.TASKS[name]())


def score(task, **options):
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The FM validated better")
        classifier = kc.CTRClassifier(**options).fit(*task.train, validation_data=task.validation)
    seconds = time.perf_counter() - start
    metrics = kc.report(task.test[1], classifier.predict_proba(task.test[0])).metrics
    networks = classifier.history_[classifier.history_["trial"].str.startswith("network")]
    chosen = Start(*map(classifier.choices_.get, Start._fields)).name if len(networks) else ""
    return {name: metrics[name] for name in ("auc", "log_loss", "calibration_ratio")} | {
        "validation_auc": classifier.validation_metrics_["auc"],
        "steps": classifier.choices_["steps"],
        "seconds": seconds,
        "chosen": chosen,
        "l2": list(classifier.choices_["l2"]),
        "curves": networks[["trial", "step", "auc"]].to_numpy().tolist(),
    }


def run(name, start, seed):
    """Other starts take the L2 that the default's search on the FM found, which does not depend on the start."""
    found = {} if start == "default" else {"l2": run(name, "default", seed)["l2"]}
    return cached(f"{name} {start} {seed}", lambda: score(load(name), random_state=seed, **STARTS[start] | found))


def accuracy(name):
    runs = pd.DataFrame([run(name, "default", seed) for seed in SEEDS])
    return runs[["auc", "log_loss", "calibration_ratio"]].mean().to_dict() | {
        "auc_range": runs["auc"].max() - runs["auc"].min()
    }


def starts(name):
    seeds = SEEDS[:1] if name in LARGE else SEEDS
    runs = {start: pd.DataFrame([run(name, start, seed) for seed in seeds]) for start in ("default", "random")}
    row = {start: frame["auc"].mean() for start, frame in runs.items()}
    row |= {start: run(name, start, SEEDS[0])["auc"] for start in STARTS if start not in row}
    reached = [
        min(
            (step for trial, step, auc in ours.curves if trial == ours.chosen and auc >= random.validation_auc),
            default=None,
        )
        for ours, random in zip(runs["default"].itertuples(), runs["random"].itertuples(), strict=True)
    ]
    return row | {"random's steps": runs["random"]["steps"].tolist(), "default gets there in": reached}


def catboost_seconds(task, limit):
    """CatBoost's defaults, with the validation rows to choose its best iteration. It is stopped after `limit`."""
    from catboost import CatBoostClassifier

    categories = [name for name, column in task.train[0].items() if column.dtype.kind != "f"]
    timer = types.SimpleNamespace(after_iteration=lambda info: time.perf_counter() - start < limit)
    train, validation = (
        (X.astype(dict.fromkeys(categories, str)).fillna(dict.fromkeys(categories, "")), y) for X, y in task[:2]
    )
    start = time.perf_counter()
    model = CatBoostClassifier(cat_features=categories, verbose=0, allow_writing_files=False)
    model.fit(*train, eval_set=validation, callbacks=[timer])
    return {
        "catboost": time.perf_counter() - start,
        "iterations of 1,000": len(model.evals_result_["learn"]["Logloss"]),
    }


def timing(name):
    ours = cached(f"{name} timed", lambda: score(load(name), random_state=SEEDS[0]))
    cached(f"{name} default {SEEDS[0]}", lambda: ours)
    return {"ours": ours["seconds"]} | cached(
        f"{name} catboost", lambda: catboost_seconds(load(name), ours["seconds"] / 3)
    )


if __name__ == "__main__":
    measure = {"accuracy": accuracy, "starts": starts, "time": timing}[sys.argv[1]]
    print(
        pd.DataFrame.from_dict({name: measure(name) for name in sys.argv[2:] or tasks.TASKS}, "index")
        .round(4)
        .to_string()
    )
