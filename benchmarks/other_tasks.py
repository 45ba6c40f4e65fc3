"""Ratings and several labels, with the default estimators.

Usage: other_tasks.py ratings|census|funnel|hillstrom …. docs/figures.md has the figures.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import simulated
import tasks
from results import cached
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, train_test_split

import keras_ctr as kc


def ratings():
    """Test RMSE."""
    movies, lectures = kc.datasets.load_movielens("100k", folder=tasks.DATA), tasks.table("insteval", "rating")
    splits = {
        "ml-100k": tasks.split(movies[["user", "item", "gender", "occupation"]], movies["rating"]),
        "insteval": tasks.split(*lectures),
    }

    def rmse(task):
        regressor = kc.CTRRegressor(random_state=0).fit(*task.train, validation_data=task.validation)
        return {"rmse": root_mean_squared_error(task.test[1], regressor.predict(task.test[0]))}

    return pd.DataFrame({name: cached(f"{name} ratings 0", partial(rmse, task)) for name, task in splits.items()})


def census():
    """Test AUC, and predicted over real positives."""
    labels = ["high_income", "never_married"]
    train, test = (pd.read_parquet(tasks.DATA / "census" / f"{name}.parquet") for name in ("train", "test"))
    train, validation = train_test_split(train, test_size=0.1, random_state=0)
    predictions = kc.MultiTaskEstimator(random_state=0).fit(train, labels, validation_data=validation).predict(test)
    aucs = {name: roc_auc_score(test[name], predictions[name]) for name in labels}
    return pd.DataFrame({"auc": aucs, "calibration_ratio": predictions.mean() / test[labels].mean()})


def funnel():
    """The mean distance from the true conversion rate, over all impressions."""
    X, Y, truth = simulated.funnel()
    clicked = Y["click"] == 1
    rates = {
        "ESMM": kc.MultiTaskEstimator("esmm", random_state=0).fit(X, Y).predict(X)["buy_given_click"],
        "clicked rows": kc.CTRClassifier(random_state=0).fit(X[clicked], Y["buy"][clicked]).predict_proba(X)[:, 1],
    }
    return pd.Series({name: np.abs(values - truth).mean() for name, values in rates.items()})


def hillstrom():
    """One model against one for each label, on out-of-fold predictions for all rows, with paired intervals."""
    frame = pd.read_csv(tasks.DATA / "hillstrom" / "hillstrom.csv.gz")
    Y = frame[["visit", "conversion", "spend"]]
    X, alone, together = frame.drop(columns=Y.columns), 0.0 * Y, 0.0 * Y
    for train, test in KFold(2, shuffle=True, random_state=0).split(X):
        together.iloc[test] = (
            kc.MultiTaskEstimator(random_state=0).fit(X.iloc[train], Y.iloc[train]).predict(X.iloc[test])
        )
        for name in Y:
            estimator = (kc.CTRRegressor if name == "spend" else kc.CTRClassifier)(random_state=0)
            alone.loc[test, name] = estimator.fit(X.iloc[train], Y[name][train]).model_.predict(
                X.iloc[test], verbose=0
            )[:, 0]
    tables = {}
    for name in Y:
        task = "regression" if name == "spend" else "binary"
        scores = kc.report(Y[name], {"together": together[name], "alone": alone[name]}, task=task)
        print(name, scores.metrics, sep="\n")
        tables[name] = scores.differences
    return pd.concat(tables)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The FM validated better")
    for measure in (globals()[name] for name in sys.argv[1:]):
        print(measure.__doc__, measure().round(4).to_string(), sep="\n", flush=True)
