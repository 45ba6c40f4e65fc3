"""`make leaderboard`: test AUC of the whole zoo. Stop it at any time, and run it again to go on.

Usage: leaderboard.py [frappe|ml-100k|criteo|amazon …]
"""

import sys
import time

import accuracy
import frappe_recipe
import keras
import pandas as pd
import tasks
from results import cached

import keras_ctr as kc

MODELS = [name for name in kc.models.__all__ if name != "CTRModel"]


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


def on_task(task, name, start):
    options = {"model": name.lower(), "random_state": 0} | ({"scale": 0} if start == "random" else {})
    return cached(f"zoo {task} {name} {start}", lambda: accuracy.score(accuracy.load(task), **options))["auc"]


def from_both_starts(task):
    return {
        name: {"random start": on_task(task, name, "random")}
        | ({} if name in ("FM", "LR") else {"from the FM": on_task(task, name, "default")})
        for name in MODELS
    }


def amazon():
    def run(name):
        options = {
            "encoder": kc.FieldEncoder(tasks.AMAZON_FIELDS),
            "model_params": {"activation": "dice"},
        }
        return accuracy.score(tasks.amazon(), model=name, random_state=0, **options)

    results = {
        label: cached(f"zoo amazon {name}", lambda name=name: run(name))
        for label, name in (("DIN", "din"), ("BST", "bst"), ("mean pooling", "dnn"))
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
