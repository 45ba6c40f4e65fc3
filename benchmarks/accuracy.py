"""The default `CTRClassifier` on each task, and what its ingredients are worth.

Usage: accuracy.py accuracy|catboost|ingredients|logs|trees [TASK …]. `catboost` runs CatBoost and us in turn, and needs
an idle machine. `logs` scores us on the future of each log, and `trees` runs us, LightGBM and CatBoost there in turn.
The peers need `pip install catboost lightgbm`.
"""

import functools
import sys
import time
import warnings

import pandas as pd
import peer
import tasks
from results import cached

import keras_ctr as kc

SEEDS = (0, 1, 2)
LARGE = ("ml-1m", "frappe", "census", "globo_sessions")  # they get one seed
WITHOUT = {
    "the FM's start": {"scale": 0},
    "label statistics": {"encoder": kc.FieldEncoder(statistics=False)},
}


@functools.cache
def load(name):
    return tasks.by_time(name) if name in tasks.LOGS else (tasks.TASKS | tasks.SIMULATED)[name]()


def measured(labels, probabilities, seconds):
    metrics = kc.report(labels, probabilities).metrics
    return {name: metrics[name] for name in ("auc", "log_loss", "calibration_ratio")} | {"seconds": seconds}


def score(task, **options):
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The FM validated better")
        classifier = kc.CTRClassifier(**options).fit(*task.train, validation_data=task.validation)
    seconds = time.perf_counter() - start
    return measured(task.test[1], classifier.predict_proba(task.test[0]), seconds)


def run(name, seed):
    return cached(f"{name} {seed}", lambda: score(load(name), random_state=seed))


def over_seeds(run, name):
    runs = pd.DataFrame([run(name, seed) for seed in (SEEDS[:1] if name in LARGE else SEEDS)])
    return runs.drop(columns="seconds").mean().to_dict() | {"auc_range": runs["auc"].max() - runs["auc"].min()}


def accuracy(name):
    return over_seeds(run, name)


def catboost(name):
    ours = cached(f"{name} timed", lambda: score(load(name), random_state=SEEDS[0]))
    theirs = cached(f"{name} catboost", lambda: measured(load(name).test[1], *peer.catboost(name, load(name))))
    cached(f"{name} {SEEDS[0]}", lambda: ours)
    return ours | {f"catboost {key}": value for key, value in theirs.items()}


def ingredients(name):
    """The AUC that is lost without each."""
    whole = run(name, SEEDS[0])["auc"]
    return {
        part: whole
        - cached(f"{name} without {part}", functools.partial(score, load(name), random_state=0, **options))["auc"]
        for part, options in WITHOUT.items()
    }


def on_log(name, predict):
    """`predict` takes the past, its labels and the later rows. The seconds are the CPU's."""
    (X, y), (later, labels) = tasks.log(name)
    start = time.process_time()
    probabilities = predict(X, y, later)
    return measured(labels, probabilities, time.process_time() - start)


def run_on_log(name, seed):
    def predict(X, y, later):
        return kc.CTRClassifier(random_state=seed, label_delay=tasks.LOGS[name]).fit(X, y).predict_proba(later)

    return cached(f"{name} {seed}", lambda: on_log(name, predict))


def logs(name):
    return over_seeds(run_on_log, name)


def trees(name):
    def run(library):
        def predict(X, y, later):
            is_complete = X["time"] + tasks.LOGS[name] <= X["time"].max()
            return peer.on_log(library, X[is_complete], y[is_complete], later)

        return cached(f"{name} {library}", lambda: on_log(name, predict))

    runs = {"ours": run_on_log(name, SEEDS[0]), "lightgbm": run("lightgbm"), "catboost": run("catboost")}
    return {f"{library} {key}": value for library, found in runs.items() for key, value in found.items()}


if __name__ == "__main__":
    measures = {function.__name__: function for function in (accuracy, catboost, ingredients, logs, trees)}
    measure = measures[sys.argv[1]]
    names = sys.argv[2:] or (tasks.LOGS if measure in (logs, trees) else tasks.TASKS)
    print(pd.DataFrame.from_dict({name: measure(name) for name in names}, "index").round(4).to_string())
