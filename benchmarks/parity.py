"""Test AUC under `RowAdam`, beside Keras's Adam with the same L2 on the whole table. Usage: parity.py"""

import accuracy
import frappe_recipe
import keras
import pandas as pd
from results import cached

import keras_ctr as kc

# Task, model and seeds. The models are as they come, except for the one of the published recipe.
RUNS = [("ml-100k", "FM", 3), ("ml-100k", "FNN", 3), ("frappe", "FM", 1), ("frappe", "FNN", 1), ("frappe", "recipe", 1)]
EPOCHS = 40  # all are run: early stopping would end some runs on the plateau before the pairs are learned


def score(task_name, name, optimizer, seed):
    task = accuracy.load(task_name)
    keras.utils.set_random_seed(seed)
    if name == "recipe":
        model = frappe_recipe.build("DNN", kc.FieldEncoder(min_count=1).fit(task.train[0]))
    else:
        model = getattr(kc.models, name)(kc.FieldEncoder().fit(task.train[0]))
    if optimizer == "Adam":
        model.compile(keras.optimizers.Adam(model.default_learning_rate))
    if name == "recipe":
        history = frappe_recipe.fit(model, task)
    else:
        best = keras.callbacks.EarlyStopping("val_auc", patience=EPOCHS, restore_best_weights=True)
        history = model.fit(*task.train, epochs=EPOCHS, verbose=0, callbacks=[best], validation_data=task.validation)
    auc = kc.report(task.test[1], model.predict(task.test[0], verbose=0)).metrics["auc"]
    return {"auc": auc, "validation_auc": max(history.history["val_auc"]), "epochs": len(history.epoch)}


def mean_auc(task, name, optimizer, seeds):
    runs = [
        cached(f"parity {task} {name} {optimizer} {seed}", lambda seed=seed: score(task, name, optimizer, seed))
        for seed in range(seeds)
    ]
    return pd.DataFrame(runs)["auc"].mean()


if __name__ == "__main__":
    table = {
        (task, name): {optimizer: mean_auc(task, name, optimizer, seeds) for optimizer in ("RowAdam", "Adam")}
        for task, name, seeds in RUNS
    }
    print(pd.DataFrame(table).T.round(4).to_string())
