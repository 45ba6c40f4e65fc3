"""What the FM's start is worth to a plain Keras model. It needs an idle machine, and resumes where it was stopped.

Usage: starts.py curves|memorised [TASK …]. `curves` also draws docs/starts.png.
"""

import functools
import sys
import time
import warnings
from pathlib import Path

import accuracy
import keras
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from results import cached

import keras_ctr as kc

MODELS = ["FNN", "DeepFM", "DCNv2", "NFM"]
SHARES = [1 / 16, 1 / 4, 1]  # of the training rows
PLOT = Path(__file__).parents[1] / "docs" / "starts.png"


def fit(model, task, *callbacks):
    """The test AUC at the best validation loss, and the validation AUC and the seconds after each epoch."""
    stop, start, seconds = keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True), time.perf_counter(), []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: seconds.append(time.perf_counter() - start))
    callbacks = [stop, clock, *callbacks]
    with warnings.catch_warnings(record=True, action="always") as caught:
        history = model.fit(*task.train, epochs=30, verbose=0, callbacks=callbacks, validation_data=task.validation)
    return {
        "auc": accuracy.measured(task.test[1], model.predict(task.test[0], verbose=0), 0)["auc"],
        "curve": history.history["val_auc"],
        "seconds": seconds,
        "warns": any("memorised" in str(warning.message) for warning in caught),
    }


def from_each_start(task, models, scales, seed):
    """A row for the FM, and one for each model and scale of the copy, where 0 is a random start."""
    encoder = kc.FieldEncoder().fit(task.train[0])
    keras.utils.set_random_seed(seed)
    fm = kc.models.FM(encoder)
    runs = [{"model": "FM", "scale": 0} | fit(fm, task)]
    for name in models:
        for scale in scales:
            keras.utils.set_random_seed(seed)
            transfer = [kc.callbacks.FMWeightTransfer(fm, scale)] if scale else []
            runs.append({"model": name, "scale": scale} | fit(getattr(kc.models, name)(encoder), task, *transfer))
    return {"runs": runs}


def with_share(task, share):
    X, y = task.train
    kept = np.random.default_rng(0).random(len(y)) < share
    return task._replace(train=(X[kept], y[kept]))


def rows_for_each_id(X):
    """In the column that has the most ids."""
    ids = [field.name for field in kc.FieldEncoder().fit(X).fields_ if isinstance(field, kc.fields.Categorical)]
    return len(X) / X[ids].nunique().max()


def by_share(name):
    def run(share):
        task = with_share(accuracy.load(name), share)
        found = cached(f"starts {name} {share}", lambda: from_each_start(task, MODELS, (0, 1), 0))
        return pd.DataFrame(found["runs"]).assign(rows_an_id=rows_for_each_id(task.train[0]))

    return pd.concat(map(run, SHARES)).set_index(["rows_an_id", "model", "scale"])


def gains(runs):
    aucs = runs["auc"].unstack("scale")
    return (aucs[1] - aucs[0]).unstack("model")[MODELS]


def draw(name, runs, by_rows, by_time):
    gains(runs).plot(ax=by_rows, logx=True, marker="o", legend=False, title=name, xlabel="training rows for each id")
    rows = runs.index.unique("rows_an_id")
    by_rows.set_xticks(rows, [f"{count:.3g}" for count in rows])
    by_rows.minorticks_off()
    by_rows.axhline(0, color="grey", linewidth=0.8)
    whole = runs.loc[runs.index[-1][0]]
    fm = whole.loc["FM", 0]
    by_time.plot(fm["seconds"], np.maximum.accumulate(fm["curve"]), color="black")
    for place, model in enumerate(MODELS):
        for scale, style in ((0, ":"), (1, "-")):
            run = whole.loc[model, scale]
            seconds = np.add(run["seconds"], scale * fm["seconds"][-1])
            by_time.plot(seconds, np.maximum.accumulate(run["curve"]), style, color=f"C{place}")
    by_time.set(xlabel="seconds, with the FM's", xlim=0)


def curves(names=("ml-100k", "ml-1m", "frappe", "algebra05", "kuairand")):
    runs = {name: by_share(name) for name in names}
    figure = Figure((3 * len(names), 6), layout="constrained")
    axes = figure.subplots(2, len(names), squeeze=False)
    for name, column in zip(names, axes.T, strict=True):
        column[0].sharey(axes[0, 0])
        draw(name, runs[name], *column)
    axes[0, 0].set_ylabel("test AUC gained by the FM's start")
    axes[1, 0].set_ylabel("best validation AUC so far")
    lines = [*axes[0, 0].lines[: len(MODELS)], axes[1, 0].lines[0], axes[1, 0].lines[1]]
    figure.legend(lines, [*MODELS, "FM", "dotted: from random weights"], loc="outside lower center", ncols=6)
    figure.savefig(PLOT, dpi=90)
    return pd.concat({name: gains(runs[name]) for name in names})


def memorised(names=("ml-100k", "criteo", "employee", "reviews")):
    def mean_over_seeds(name):
        run = functools.partial(from_each_start, accuracy.load(name), ["FNN"], (0, 1, 0.1))
        seeds = [cached(f"scales {name} {seed}", functools.partial(run, seed)) for seed in accuracy.SEEDS]
        runs = pd.concat(pd.DataFrame(found["runs"]) for found in seeds)
        return runs.groupby(["model", "scale"])["auc"].mean().to_dict() | {("warns", "times"): runs["warns"].sum()}

    return pd.DataFrame({name: mean_over_seeds(name) for name in names}).T


if __name__ == "__main__":
    measure = {"curves": curves, "memorised": memorised}[sys.argv[1]]
    print((measure(sys.argv[2:]) if sys.argv[2:] else measure()).round(4).to_string())
