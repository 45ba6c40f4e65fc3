"""`make leaderboard`: test AUC of the whole zoo. Stop it at any time, and run it again to go on.

Usage: leaderboard.py [frappe|ml-100k|criteo|amazon …]
"""

import inspect
import shutil
import sys
import tempfile
import time

import accuracy
import frappe_recipe
import keras
import pandas as pd
import tasks
from results import FOLDER, cached

import keras_ctr as kc

MODELS = [name for name in kc.models.__all__ if name != "CTRModel"]
# For each task, the start without batch normalization that validates best for FNN.
FROM_THE_FM = {"ml-100k": {"scale": 1, "distillation": 0.3}, "criteo": {"scale": 0.1, "distillation": 0.7}}
PLAIN = {"dropout": 0.0, "batch_norm": False}


def on_frappe(name):
    def run():
        task, start = accuracy.load("frappe"), time.perf_counter()
        keras.utils.set_random_seed(0)
        model = frappe_recipe.build(name, kc.FieldEncoder(min_count=1).fit(task.train[0]))
        aucs = frappe_recipe.fit(model, task).history["val_auc"]
        auc = kc.report(task.test[1], model.predict(task.test[0], verbose=0)).metrics["auc"]
        return {"auc": auc, "validation_auc": max(aucs), "epochs": len(aucs), "seconds": time.perf_counter() - start}

    return {"published": frappe_recipe.MODELS[name][0]} | cached(f"zoo frappe {name}", run)


def frappe():
    return {name: on_frappe(name) for name in frappe_recipe.MODELS}


def fm_of(task):
    options = {"model": "fm", "random_state": 0, "checkpoint": FOLDER / f"zoo {task} FM"}
    return cached(f"zoo {task} FM", lambda: accuracy.score(accuracy.load(task), **options))


def on_task(task, name, start):
    """One start, with the L2 that the search on the FM finds, in the plain form."""

    def run():
        takes, l2 = inspect.signature(getattr(kc.models, name)).parameters, fm_of(task)["l2"]
        params = {key: value for key, value in PLAIN.items() if key in takes}
        with tempfile.TemporaryDirectory() as checkpoint:
            # With the FM's trials in its checkpoint, the job does not run them again.
            shutil.copytree(FOLDER / f"zoo {task} FM", checkpoint, ignore=lambda *_: ["job.npz"], dirs_exist_ok=True)
            options = {"model_params": params, "l2": l2, "random_state": 0, "checkpoint": checkpoint}
            options |= {"scale": 0} if start == "random" else FROM_THE_FM[task]
            return accuracy.score(accuracy.load(task), model=name.lower(), **options)

    return cached(f"zoo {task} {name} {start}", run)["auc"]


def from_both_starts(task):
    return {
        name: {"random start": fm_of(task)["auc"]}
        if name == "FM"
        else {"random start": on_task(task, name, "random"), "from the FM": on_task(task, name, "default")}
        for name in MODELS
    }


def amazon():
    def run(name):
        options = {
            "encoder": kc.FieldEncoder(tasks.AMAZON_FIELDS),
            "model_params": {"activation": "dice"} | PLAIN,
        }
        return accuracy.score(tasks.amazon(), model=name, random_state=0, **options)

    results = {
        label: cached(f"zoo amazon {name}", lambda name=name: run(name))
        for label, name in (("DIN", "din"), ("mean pooling", "dnn"))
    }
    return {label: {key: result[key] for key in ("auc", "log_loss")} for label, result in results.items()}


PARTS = {
    "frappe": frappe,
    "ml-100k": lambda: from_both_starts("ml-100k"),
    "criteo": lambda: from_both_starts("criteo"),
    "amazon": amazon,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        print(f"\n{part}\n{pd.DataFrame.from_dict(PARTS[part](), 'index').round(4).to_string(na_rep='')}", flush=True)
