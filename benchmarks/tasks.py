"""The accuracy tasks, read from `KERAS_CTR_DATA`. docs/figures.md describes them and credits their sources."""

import gzip
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import simulated
from sklearn.model_selection import train_test_split

import keras_ctr as kc

DATA = Path(os.environ.get("KERAS_CTR_DATA", Path(__file__).parents[2] / "shared" / "data"))
CRITEO_COUNTS, CRITEO_CATEGORIES = [f"I{i}" for i in range(1, 14)], [f"C{i}" for i in range(1, 27)]

AMAZON_FIELDS = {"history": kc.fields.Sequence("item", max_length=20)}


class Task(NamedTuple):
    """Each part is `(X, y)`."""

    train: tuple
    validation: tuple
    test: tuple


def split(X, y):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    X, X_validation, y, y_validation = train_test_split(X, y, test_size=0.1, random_state=0)
    return Task((X, y), (X_validation, y_validation), (X_test, y_test))


def _movielens(size):
    ratings = kc.datasets.load_movielens(size, folder=DATA)
    return ratings, (ratings["rating"] >= 4).astype(int)


def ml_100k():
    ratings, y = _movielens("100k")
    return split(ratings[["user", "item", "gender", "occupation"]], y)


def ml_100k_by_time():
    ratings, y = _movielens("100k")
    order = ratings["timestamp"].argsort(kind="stable")
    X, y = ratings[["user", "item", "gender", "occupation"]].iloc[order], y.iloc[order]
    return Task(*((X[part], y[part]) for part in (slice(72_000), slice(72_000, 80_000), slice(80_000, None))))


def ml_1m():
    ratings, y = _movielens("1m")
    return split(ratings[["user", "item", "gender", "age", "occupation", "zip", "year", "genres"]], y)


def criteo():
    dtypes = dict.fromkeys(CRITEO_COUNTS, float) | dict.fromkeys(CRITEO_CATEGORIES, str)
    frame = pd.read_csv(DATA / "criteo-sample" / "train.tsv.gz", sep="\t", names=["label", *dtypes], dtype=dtypes)
    return split(frame.drop(columns="label"), frame["label"])


def frappe():
    parts = [pd.read_csv(DATA / "frappe" / f"{name}.csv.gz") for name in ("train-resampled", "valid", "test")]
    return Task(*((part.drop(columns="label"), part["label"]) for part in parts))


def amazon():
    """Is this the next item that the user buys, or a random one? The last item tests, and the one before validates."""
    rng, parts = np.random.default_rng(0), ([], [], [])
    with gzip.open(DATA / "amazon-beauty" / "sequences.txt.gz", "rt") as lines:
        histories = [[int(word) for word in line.split()[1:]] for line in lines]
    catalogue = np.unique(np.concatenate(histories))
    for items in histories:
        for position in range(1, len(items)):
            earlier, part = items[:position], parts[max(position + 3 - len(items), 0)]
            part += [(earlier, items[position], 1), (earlier, rng.choice(catalogue), 0)]
    frames = [pd.DataFrame(part, columns=["history", "item", "label"]) for part in parts]
    return Task(*((frame.drop(columns="label"), frame["label"]) for frame in frames))


def whole_log(name):
    X = pd.read_parquet(DATA / "logs" / f"{name}.parquet")
    return X.drop(columns=["impression_id", "session_id", "label"], errors="ignore"), X["label"]


def log(name):
    """The past, with the label 0 where it was not complete yet, and the latest fifth. Each is `(X, y)`."""
    X, y = whole_log(name)
    cut = X["time"].iloc[int(0.8 * len(X))]
    is_past, is_complete = X["time"] < cut, X["time"] + LOGS[name] < cut
    return (X[is_past], y.where(is_complete, 0)[is_past]), (X[~is_past], y[~is_past])


def by_time(name):
    """A log as a task: the latest tenth of its past validates."""
    (X, y), future = log(name)
    cut = int(0.9 * len(X))
    return Task((X[:cut], y[:cut]), (X[cut:], y[cut:]), future)


def table(name, label):
    frame = pd.read_csv(DATA / name / f"{name}.csv.gz")
    return frame.drop(columns=label), frame[label]


def insteval():
    X, ratings = table("insteval", "rating")
    return split(X, (ratings >= 4).astype(int))


def bank():
    X, deposit = table("bank", "deposit")
    return split(X, (deposit == "yes").astype(int))


def census():
    train, test = (pd.read_parquet(DATA / "census" / f"{name}.parquet") for name in ("train", "test"))
    train, validation = train_test_split(train, test_size=0.1, random_state=0)
    labels = ["high_income", "never_married"]
    return Task(*((part.drop(columns=labels), part["high_income"].astype(int)) for part in (train, validation, test)))


TASKS = {
    "ml-100k": ml_100k,
    "ml-100k-by-time": ml_100k_by_time,
    "ml-1m": ml_1m,
    "criteo": criteo,
    "frappe": frappe,
    "employee": lambda: split(*table("employee", "ACTION")),
    "bank": bank,
    "flights": lambda: split(*table("flights", "target")),
    "talkingdata": lambda: split(*table("talkingdata", "is_attributed")),
    "insteval": insteval,
    "reviews": lambda: split(*table("reviews", "Recommended IND")),
    "census": census,
}
SIMULATED = {"sensors": lambda: split(*simulated.sensors()), "shop": lambda: split(*simulated.shop())}
LOGS = dict.fromkeys(["ebnerd_news", "kuairand", "algebra05", "hotel_bookings", "globo_sessions"], pd.Timedelta(0))
LOGS["tafeng"] = pd.Timedelta("28D")  # after which a label is complete
HISTORY_KEYS = {
    "ebnerd_news": ["article_id", "user_id", ("user_id", "article_id")],
    "kuairand": ["user_id", "video_id", ("user_id", "tab")],
    "algebra05": ["user_id", "skill_id", ("user_id", "skill_id")],
    "tafeng": ["customer_id", "product_subclass", ("customer_id", "product_subclass")],
}
