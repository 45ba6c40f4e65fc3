"""How good lists of recommendations are."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats

from keras_ctr.fields.base import require_count
from keras_ctr.io.tables import as_table
from keras_ctr.parsing.errors import refuse
from keras_ctr.parsing.numbers import read_numbers
from keras_ctr.recommender.events import Columns, Events
from keras_ctr.recommender.ids import UNKNOWN, IdIndex, as_column

_QUANTILE = scipy.stats.norm.ppf(0.975)


def ranking_metrics(
    recommendations: Any,
    events: Any,
    k: int = 10,
    *,
    user: Hashable = "user",
    item: Hashable = "item",
    catalogue: Any = None,
) -> pd.DataFrame:
    """Recall, NDCG, MRR and coverage of each user's first `k` recommendations, with 95% intervals over users.

    Every user of `events` counts once, and scores 0 without recommendations. Rank the whole catalogue to make the
    lists: among sampled negatives the figures are far higher, and can put models in another order.

    Args:
        recommendations: A table with the user and item columns, and `rank`, from 1.
        events: A table with the items that each user really went on to have.
        k: How many recommendations count.
        user: The column of users, in both tables.
        item: The column of items, in both tables.
        catalogue: The ids of all items. Coverage is the share of them in some user's list. By default they are the
            items in the two tables.

    Returns:
        A row for each metric, with its `value`, and the `low` and `high` end of its interval.

    Example:
        >>> lists = {"user": ["ann", "ann", "bob", "bob"], "item": [3, 7, 3, 5], "rank": [1, 2, 1, 2]}
        >>> ranking_metrics(lists, {"user": ["ann", "bob"], "item": [7, 9]})["value"].round(2).to_dict()
        {'recall': 0.5, 'ndcg': 0.32, 'mrr': 0.25, 'coverage': 0.75}
    """
    require_count("k", k)
    wanted, listed = Events.read(events, Columns(user, item)), Events.read(recommendations, Columns(user, item))
    if not len(wanted.users):
        raise ValueError("There are no events to evaluate on.")
    users, items = IdIndex(wanted.users), IdIndex(listed.items).extended(wanted.items)
    relevant = pd.DataFrame({"user": users.codes(wanted.users), "item": items.codes(wanted.items)}).drop_duplicates()
    lists = pd.DataFrame({"user": users.codes(listed.users), "item": items.codes(listed.items)})
    lists = _with_ranks(lists, as_table(recommendations).column("rank").take(listed.rows), listed.items).query(
        "rank <= @k"
    )

    hits = lists.merge(relevant)
    scores = scores_by_user(hits["user"].to_numpy(), hits["rank"].to_numpy(), np.bincount(relevant["user"]), k)
    metrics = pd.DataFrame({"value": scores.mean(), "error": scores.sem()})
    catalogue = items if catalogue is None else IdIndex(as_column(catalogue, "catalogue"))
    in_catalogue = lists.assign(item=catalogue.codes(items.values)[lists["item"]])
    metrics.loc["coverage"] = _coverage(in_catalogue, catalogue, users)
    margin = _QUANTILE * metrics.pop("error")
    return metrics.assign(low=metrics["value"] - margin, high=metrics["value"] + margin).clip(0, 1)


def scores_by_user(users: np.ndarray, ranks: np.ndarray, relevant: np.ndarray, k: int) -> pd.DataFrame:
    """Recall, NDCG and MRR, from the user and the rank of each hit, and each user's number of `relevant` items."""
    users, ranks = users[ranks <= k], ranks[ranks <= k]
    ideal = np.cumsum(1 / np.log2(2 + np.arange(relevant.max())))[np.minimum(relevant, k) - 1]
    reciprocal = np.zeros(len(relevant))
    np.maximum.at(reciprocal, users, 1 / ranks)
    recall = np.bincount(users, minlength=len(relevant)) / relevant
    ndcg = np.bincount(users, 1 / np.log2(1 + ranks), len(relevant)) / ideal
    return pd.DataFrame({"recall": recall, "ndcg": ndcg, "mrr": reciprocal})


def _with_ranks(lists: pd.DataFrame, column: pd.Series, items: pd.Series) -> pd.DataFrame:
    """The lists of the users who are evaluated, checked."""
    ranks = read_numbers(column)[0]
    refuse(column, ~((ranks >= 1) & (ranks == np.floor(ranks))), "but a rank is a whole number from 1 up")
    lists, counts = lists.assign(rank=ranks), (lists["user"] != UNKNOWN).to_numpy()
    refuse(column, counts & lists.duplicated(["user", "rank"]).to_numpy(), "twice for one user")
    refuse(items, counts & lists.duplicated(["user", "item"]).to_numpy(), "twice for one user")
    return lists[counts]


def _coverage(lists: pd.DataFrame, catalogue: IdIndex, users: IdIndex) -> tuple[float, float]:
    """The share, and its standard error by the jackknife: without a user, it loses the items that only they get."""
    if not len(catalogue):
        raise ValueError("`catalogue` has no items.")
    lists = lists[lists["item"] != UNKNOWN]
    only_theirs = np.bincount(lists.drop_duplicates("item", keep=False)["user"], minlength=len(users))
    error = np.sqrt((len(users) - 1) * only_theirs.var()) if len(users) > 1 else np.nan
    return lists["item"].nunique() / len(catalogue), error / len(catalogue)
