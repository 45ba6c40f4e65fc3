"""Copies within one table, such as clicks that were oversampled or logged twice."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_ctr.io.tables import Table
from keras_ctr.repeats import chance

_FEWEST_DISTINCT = 500  # rows; fewer that all repeat alike are a design, such as a grid, and no log
_FEWEST_MULTIPLES = 20  # of a class; chance makes so many counts even once in a million times
_LONGEST_TAIL = 5  # times the median; counts that reach further come from popularity, and not from copying
_MOST_COPIES_OF_ALL = 3  # unless exactly; if both classes repeat more often, repeating is what the table's rows do


def originals(
    table: Table, columns: Sequence[str], features: np.ndarray, labels: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """For each row, the position of the row that it is a copy of, or else its own.

    `features` and `labels` are the rows' hashes, and `high` their classes.
    """
    group_of_row = pd.factorize(features + labels)[0]
    sizes = np.bincount(group_of_row)
    if len(sizes) == len(table):
        return np.arange(len(table))
    members = np.argsort(group_of_row, kind="stable")
    starts = np.cumsum(sizes) - sizes
    firsts = members[starts]
    groups = pd.DataFrame({"size": sizes, "high": high[firsts], "features": features[firsts]}, firsts)
    if len(groups) >= _FEWEST_DISTINCT:
        groups["size"] //= groups.groupby("high")["size"].transform(_common_factor)
    counts = _draws(table, columns, groups)

    found, own = np.empty(len(table), int), np.repeat(np.arange(len(sizes)), sizes)
    turns = np.arange(len(table)) - starts[own]
    found[members] = members[starts[own] + turns % counts[own]]
    return found


def _common_factor(sizes: pd.Series) -> int:
    """If every row of a class comes two or four times, or a multiple of that, all were copied so often."""
    return int(np.gcd.reduce(sizes.to_numpy())) if len(sizes) >= _FEWEST_MULTIPLES else 1


def _draws(table: Table, columns: Sequence[str], groups: pd.DataFrame) -> np.ndarray:
    """How many independent rows each group of equal rows stands for."""
    sizes = groups["size"].to_numpy()
    by_features = groups.groupby("features", sort=False)
    repeats, labels = by_features["size"].transform("sum") - 1, by_features["size"].transform("size")
    distinct = groups.assign(repeats=repeats, disagrees=labels > 1)[~groups["features"].duplicated()]
    copied = chance.copied_rows(table, columns, distinct, int(sizes.sum()))
    if copied is None:
        return sizes
    by_class = copied.groupby("high")["size"]
    usual, most = by_class.median(), by_class.quantile(0.99, interpolation="higher")
    if usual.min() > _MOST_COPIES_OF_ALL or (most > _LONGEST_TAIL * usual).any():
        return sizes
    mean, most = (groups["high"].map(figure).fillna(1).to_numpy() for figure in (by_class.mean(), most))
    return np.where(sizes < 2 * most, 1, np.ceil(sizes / mean)).astype(int)
