"""`Recommender` beside two baselines, and its memory on a catalogue of ten times the users and items.

Usage: recommend.py accuracy [beauty|ml-1m|ml-100k …], or recommend.py scale TIMES
"""

import gzip
import resource
import sys
import time

import numpy as np
import pandas as pd
import scipy.sparse
import simulated
import tasks
from results import cached

import keras_ctr as kc

K = 10
BEAUTY_USERS, BEAUTY_ITEMS = 22_363, 12_101


def beauty():
    """It has each user's order of events but no clock, so the time is the position in the history."""
    with gzip.open(tasks.DATA / "amazon-beauty" / "sequences.txt.gz", "rt") as lines:
        rows = [(user, item, at) for user, *items in map(str.split, lines) for at, item in enumerate(items)]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def movielens(size):
    ratings = kc.datasets.load_movielens(size, folder=tasks.DATA)
    return ratings.rename(columns={"timestamp": "time", "time_rank": "time"})[["user", "item", "time"]]


LOGS = {"beauty": beauty, "ml-1m": lambda: movielens("1m"), "ml-100k": lambda: movielens("100k")}


def without_last(events):
    """The earlier events, and each user's last one."""
    events = events.sort_values("time", kind="stable")
    is_last = ~events.duplicated("user", keep="last")
    return events[~is_last], events[is_last]


def baselines(earlier, last):
    """Popularity, and neighbours that are not pruned. Both score every item, with none of the recommender's code."""
    events = earlier.sort_values("user", kind="stable")
    (user, users), (item, items) = pd.factorize(events["user"]), pd.factorize(events["item"])
    age, counts = events.groupby("user").cumcount(ascending=False).to_numpy(), np.bincount(item)
    follows = scipy.sparse.csr_array((len(items), len(items)))
    for gap in range(1, 11):
        first = np.flatnonzero(age >= gap)
        follows += scipy.sparse.csr_array(([0.7**gap] * len(first), (item[first], item[first + gap])), follows.shape)
    near = scipy.sparse.diags_array(counts**-0.5) @ (follows + follows.T / 2)
    profiles, seen = (scipy.sparse.csr_array((values, (user, item))) for values in (0.7**age, np.ones(len(age))))

    def measure(scores_of):
        best = []
        for rows in np.array_split(np.arange(len(users)), 50):
            scores = np.where(seen[rows].toarray(), -1, scores_of(rows))
            best.append(np.argpartition(-scores, range(K))[:, :K].ravel())
        lists = {"user": users.repeat(K), "item": items[np.concatenate(best)], "rank": [*range(1, K + 1)] * len(users)}
        return kc.recommender.ranking_metrics(lists, last, K, catalogue=items)["value"].to_dict()

    return {"popularity": measure(lambda _: counts), "neighbours": measure(lambda r: (profiles[r] @ near).toarray())}


def ours(earlier, last):
    start = time.perf_counter()
    recommender = kc.Recommender(user="user", item="item", time="time", random_state=0).fit(earlier)
    fitted = time.perf_counter()
    lists = recommender.recommend(last["user"], K)
    costs = {"fit seconds": fitted - start, "recommend seconds": time.perf_counter() - fitted}
    costs["peak GiB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    metrics = kc.recommender.ranking_metrics(lists, last, K, catalogue=recommender.items_)
    margins = {f"{name} ±": metrics["high"][name] - metrics["value"][name] for name in ("recall", "ndcg")}
    return metrics["value"].to_dict() | margins | costs | {"ranked by": recommender.ranked_by_}


def accuracy(name):
    earlier, last = without_last(LOGS[name]())
    result = cached(f"recommend {name}", lambda: ours(earlier, last))
    return cached(f"recommend {name} baselines", lambda: baselines(earlier, last)) | {"Recommender": result}


def scale(times):
    """As many users get lists as Beauty has. Peak memory is the process's, so each size needs a run of its own."""
    events, _ = simulated.purchases(int(times) * BEAUTY_USERS, int(times) * BEAUTY_ITEMS)
    sizes = {"events": len(events), "users": events["user"].nunique(), "items": events["item"].nunique()}
    earlier, last = without_last(events)
    asked = last.sample(BEAUTY_USERS, random_state=0)
    return {"Recommender": sizes | cached(f"recommend scale {times}", lambda: ours(earlier, asked))}


if __name__ == "__main__":
    measure = {"accuracy": accuracy, "scale": scale}[sys.argv[1]]
    for argument in sys.argv[2:] or LOGS:
        print(f"\n{argument}\n{pd.DataFrame.from_dict(measure(argument), 'index').round(4).to_string(na_rep='')}")
