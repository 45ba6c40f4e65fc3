"""What `kc.History` is worth on the logs, what a lag costs, and how quick it is.

Usage: history.py named|picked|lags [LOG …], or history.py speed [ROWS …], which needs an idle machine.
"""

import pickle
import resource
import sys
import time
import warnings

import numpy as np
import pandas as pd
import tasks
from results import cached

import keras_ctr as kc


def trained(name, keys, lag=0):
    history = kc.History("time", keys, delay="10min", lag=lag)
    return kc.CTRClassifier(history=history, label_delay=tasks.LOGS[name], random_state=0).fit(*tasks.log(name)[0])


def scores(labels, probabilities):
    metrics = kc.report(labels, probabilities).metrics
    return {key: metrics[key] for key in ("auc", "log_loss", "calibration_ratio")}


def served(name, classifier):
    """On the latest fifth, with each row and label observed as soon as the lag and the delay allow."""
    X, y = tasks.log(name)[1]
    return scores(y, classifier.observe(*tasks.whole_log(name)).predict_proba(X))


def named(name):
    return cached(f"{name} history", lambda: served(name, trained(name, tasks.HISTORY_KEYS[name])))


def picked(name):
    def run():
        classifier = trained(name, None)
        return served(name, classifier) | {key: str(value) for key, value in classifier.choices_["history"].items()}

    return cached(f"{name} picked history", run)


def lags(name):
    """For each lag, a model that was trained for it, and one that was trained on a fresh history."""

    def run():
        (X, y), keys, found = tasks.whole_log(name), tasks.HISTORY_KEYS[name], {}
        fresh, (later, labels) = trained(name, keys), tasks.log(name)[1]
        for lag in ("1h", "1D"):
            found[f"{lag}, trained for it"] = served(name, trained(name, keys, lag))
            stale = pd.concat(periods_from_a_stale_history(X, y, keys, later, lag))
            found[f"{lag}, trained fresh"] = scores(labels, fresh.predict_proba(stale))
        return {f"{case}: {key}": value for case, metrics in found.items() for key, value in metrics.items()}

    return cached(f"{name} lags", run)


def periods_from_a_stale_history(X, y, keys, later, lag):
    """Each hour's rows, with the columns of a history that ends `lag` before the end of that hour."""
    history, end = kc.History("time", keys, delay="10min"), X["time"].min()
    for hour, rows in later.groupby(later["time"].dt.floor("h")):
        start, end = end, hour + pd.Timedelta("1h") - pd.Timedelta(lag)
        is_new = X["time"].between(start, end, inclusive="left")
        with warnings.catch_warnings(category=kc.exceptions.StaleHistoryWarning, action="ignore"):
            yield history.update(X[is_new], y[is_new]).transform(rows)


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def speed(rows):
    """Three keys, in a month of users and items with long tails. The peak of memory is the whole process's."""
    rng, rows, batches = np.random.default_rng(0), int(rows), 200
    X = pd.DataFrame({"time": pd.date_range("2025-01-01", "2025-02-01", rows + 100 * batches)})
    X["user"], X["item"] = ((size ** rng.random(len(X))).astype(int) for size in (rows // 4, rows // 40))
    y, history = rng.random(len(X)) < 0.1, kc.History("time", ["user", "item", ("user", "item")], delay="10min")
    found = {"fit_transform, s": seconds(history.fit_transform, X[:rows], y[:rows])}
    found["peak, GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    parts = [slice(start, start + 100) for start in range(rows, len(X), 100)]
    steps = np.array([(seconds(history.transform, X[p]), seconds(history.update, X[p], y[p])) for p in parts])
    found |= dict(zip(["transform of 100, ms", "update of 100, ms"], 1000 * np.median(steps, axis=0), strict=True))
    return found | {"slowest update, s": steps[:, 1].max(), "saved, MB": len(pickle.dumps(history)) / 1e6}


if __name__ == "__main__":
    measure = {function.__name__: function for function in (named, picked, lags, speed)}[sys.argv[1]]
    cases = sys.argv[2:] or {speed: [2_000_000], lags: ["ebnerd_news"]}.get(measure, tasks.HISTORY_KEYS)
    print(pd.DataFrame({case: measure(case) for case in cases}).to_string())
