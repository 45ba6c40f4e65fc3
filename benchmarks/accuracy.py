"""The default `CTRClassifier` on each task, and what its ingredients are worth.

Usage: accuracy.py accuracy|catboost|ingredients|plain [TASK …]. `catboost` runs CatBoost and us in turn, and needs
`pip install catboost` and an idle machine. `plain` compares the starts of a plain Keras FNN.
"""

import functools
import sys
import time
import warnings

import keras
import pandas as pd
import peer
import tasks
from results import cached

import keras_ctr as kc

SEEDS = (0, 1, 2)
LARGE = ("ml-1m", "frappe", "census")  # they get one seed
WITHOUT = {
    "the FM's start": {"scale": 0},
    "label statistics": {"encoder": kc.FieldEncoder(statistics=False)},
}

load = functools.cache(lambda name: (tasks.TASKS | tasks.SIMULATED)[name]())


def measured(task, probabilities, seconds):
    metrics = kc.report(task.test[1], probabilities).metrics
    return {name: metrics[name] for name in ("auc", "log_loss", "calibration_ratio")} | {"seconds": seconds}


def score(task, **options):
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The FM validated better")
        classifier = kc.CTRClassifier(**options).fit(*task.train, validation_data=task.validation)
    seconds = time.perf_counter() - start
    return measured(task, classifier.predict_proba(task.test[0]), seconds)


def run(name, seed):
    return cached(f"{name} {seed}", lambda: score(load(name), random_state=seed))


def accuracy(name):
    runs = pd.DataFrame([run(name, seed) for seed in (SEEDS[:1] if name in LARGE else SEEDS)])
    return runs.drop(columns="seconds").mean().to_dict() | {"auc_range": runs["auc"].max() - runs["auc"].min()}


def catboost(name):
    ours = cached(f"{name} timed", lambda: score(load(name), random_state=SEEDS[0]))
    theirs = cached(f"{name} catboost", lambda: measured(load(name), *peer.catboost(name, load(name))))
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


def plain_starts(task, seed):
    encoder = kc.FieldEncoder().fit(task.train[0])

    def fit(model_class, *callbacks):
        keras.utils.set_random_seed(seed)
        model, stop = model_class(encoder), keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True)
        model.fit(*task.train, 512, 30, 0, [stop, *callbacks], validation_data=task.validation)
        return model

    fm = fit(kc.models.FM)
    models = {"FM": fm, "random": fit(kc.models.FNN), "copy": fit(kc.models.FNN, kc.callbacks.FMWeightTransfer(fm))}
    return {key: measured(task, model.predict(task.test[0], verbose=0), 0)["auc"] for key, model in models.items()}


def plain(name):
    runs = [cached(f"{name} plain {seed}", functools.partial(plain_starts, load(name), seed)) for seed in SEEDS]
    return pd.DataFrame(runs).mean().to_dict()


if __name__ == "__main__":
    measure = {function.__name__: function for function in (accuracy, catboost, ingredients, plain)}[sys.argv[1]]
    table = pd.DataFrame.from_dict({name: measure(name) for name in sys.argv[2:] or tasks.TASKS}, "index")
    print(table.round(4).to_string())
