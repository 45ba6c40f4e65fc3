"""`make leaderboard`: test AUC and seconds of the whole zoo. It needs an idle machine, and resumes where it stopped.

Usage: leaderboard.py [ml-100k|criteo|algebra05|frappe|histories …]
"""

import functools
import sys
import time
import warnings

import accuracy
import frappe_recipe
import keras
import numpy as np
import pandas as pd
import tasks
from results import cached

import keras_ctr as kc
from keras_ctr.models.multi_task import MultiTaskModel

MODELS = [name for name in kc.models.__all__ if name != "CTRModel"]


def has_several_labels(name):
    return issubclass(getattr(kc.models, name), MultiTaskModel)


def with_purchases(task):
    """A second label, which is a random half of the clicks. It suits ESMM, and tells nothing new."""
    rng = np.random.default_rng(0)

    def labelled(X, y):
        return X, pd.DataFrame({"click": y, "buy": y * rng.integers(2, size=len(y))})

    return tasks.Task(labelled(*task.train), task.validation and labelled(*task.validation), task.test)


def by_estimator(name, task):
    if not has_several_labels(name):
        return accuracy.score(task, model=name.lower(), random_state=0)
    task, start = with_purchases(task), time.perf_counter()
    estimator = kc.MultiTaskEstimator(name.lower(), random_state=0).fit(*task.train, validation_data=task.validation)
    seconds = time.perf_counter() - start
    return accuracy.measured(task.test[1], estimator.predict(task.test[0])["click"], seconds)


def by_published_recipe(name, task):
    labels = {"tasks": ["click", "buy"]} if has_several_labels(name) else {}
    task, start = with_purchases(task) if labels else task, time.perf_counter()
    keras.utils.set_random_seed(0)
    model = frappe_recipe.build(name, kc.FieldEncoder(min_count=1).fit(task.train[0]), **labels)
    frappe_recipe.fit(model, task, "val_click_auc" if labels else "val_auc")
    seconds, predictions = time.perf_counter() - start, model.predict(task.test[0], verbose=0)
    found = accuracy.measured(task.test[1], predictions["click"] if labels else predictions, seconds)
    return found | {"published": frappe_recipe.MODELS[name][0]}


def load(part):
    """A log has no validation rows, so that the estimators hold out its latest ones and end by training on them."""
    if part not in tasks.LOGS:
        return accuracy.load(part)
    past, future = tasks.log(part)
    return tasks.Task(past, None, future)


def zoo(part):
    task, score = load(part), by_published_recipe if part == "frappe" else by_estimator
    runs = {name: functools.partial(score, name, task) for name in MODELS}
    if score is by_estimator:
        options = {"model": "lr", "encoder": kc.FieldEncoder(statistics=True), "random_state": 0}
        runs["LR with statistics"] = functools.partial(accuracy.score, task, **options)
    return {name: cached(f"zoo {part} {name}", run) for name, run in runs.items()}


def histories():
    task, options = tasks.amazon(), {"encoder": kc.FieldEncoder(tasks.AMAZON_FIELDS), "random_state": 0}
    runs = {
        name: functools.partial(accuracy.score, task, model=name.lower(), **options) for name in ("DNN", "DIN", "BST")
    }
    return {name: cached(f"zoo histories {name}", run) for name, run in runs.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", kc.exceptions.BetterModelWarning)
    for part in sys.argv[1:] or ["ml-100k", "criteo", "algebra05", "frappe", "histories"]:
        scores = pd.DataFrame.from_dict(histories() if part == "histories" else zoo(part), "index")
        print(f"\n{part}\n{scores.round(4).to_string(na_rep='')}", flush=True)
