"""The daily loop: refreshing beside retraining, a model that is refreshed for 60 nights, and the gate on equal models.

Usage: daily.py refreshing [LOG …], daily.py nights, or daily.py seeds
"""

import copy
import itertools
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import simulated
import tasks
from results import cached

import keras_ctr as kc


def refreshing(name):
    """Means over the log's last three days. The day before them has the first model, which all ways share."""

    def run():
        ways = {"retrained": "fit", "refreshed": "partial_fit"}
        table = kc.backtest(*tasks.whole_log(name), dict.fromkeys(ways, "fnn"), periods=4, refresh=ways, verbose=0)
        means = table.groupby("model").tail(3).groupby("model").mean()
        return {f"{way}: {key}": means.loc[way, key] for way in ways for key in ("auc", "log_loss", "seconds")}

    return cached(f"{name} refreshing", run)


def nights(count=60, first_days=7, rows=5000):
    """Each night the model takes in the day, up to its last tenth, by which the gate judges it."""
    X, y = simulated.campaigns(first_days + count + 1, rows)
    cuts = [rows * day - rows // 10 for day in range(first_days, first_days + count + 2)]
    model = kc.CTRClassifier(random_state=0).fit(X[: cuts[0]], y[: cuts[0]])
    for night, (start, end, following) in enumerate(zip(cuts, cuts[1:], cuts[2:], strict=False), 1):
        alarms = kc.drift(model, X[start:end])["drifted"].sum()
        old, began = copy.copy(model), time.perf_counter()
        model.partial_fit(X[start:end], y[start:end])
        found = {"night": night, "seconds": time.perf_counter() - began, "alarms": alarms}
        found["auc"] = kc.report(y[end:following], model, X[end:following]).metrics["auc"]
        found["passed"] = bool(kc.gate(model, old, X[end : end + rows // 10], y[end : end + rows // 10]))
        if night == 1 or night % 10 == 0:
            with tempfile.TemporaryDirectory() as folder:
                model.save(folder, onnx=True)
                found |= {
                    f"{file}, kB": Path(folder, file).stat().st_size / 1e3 for file in ("model.onnx", "model.keras")
                }
            window = slice(max(end - 10 * rows, 0), end)
            retrained = kc.CTRClassifier(random_state=0).fit(X[window], y[window])
            found["auc, retrained"] = kc.report(y[end:following], retrained, X[end:following]).metrics["auc"]
        print(found, flush=True)
        yield found


def seeds(days=3, rows=4000):
    """The share of passes when two seeds are trained on the same few days, and each is gated against the other."""
    decisions = []
    for log, day in itertools.product((1, 2), range(days, 15, 2)):
        X, y = simulated.campaigns(16, rows, seed=log)
        past, following = slice(rows * (day - days), rows * day), slice(rows * day, rows * (day + 1))
        models = [kc.CTRClassifier(random_state=2 * day + n).fit(X[past], y[past]) for n in (0, 1)]
        decisions += [kc.gate(*pair, X[following], y[following]) for pair in (models, models[::-1])]
        print(log, day, *(decision.reasons[0] for decision in decisions[-2:]), sep="\n  ", flush=True)
    return f"{sum(map(bool, decisions))} of {len(decisions)} pass."


if __name__ == "__main__":
    if sys.argv[1] == "nights":
        table = pd.DataFrame(nights()).set_index("night")
        print(table.dropna().round(4).to_string())
        print(table.groupby((table.index - 1) // 10)[["seconds", "auc", "alarms", "passed"]].mean().round(4))
    elif sys.argv[1] == "seeds":
        print(seeds())
    else:
        print(pd.DataFrame({name: refreshing(name) for name in sys.argv[2:] or ["ebnerd_news", "kuairand"]}))
