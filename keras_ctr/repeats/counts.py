"""Rows that each stand for many trials, as in a log that was counted or summed."""

import numpy as np
import pandas as pd

from keras_ctr.fields.base import FEW_VALUES
from keras_ctr.io.resampled import Resampled
from keras_ctr.io.tables import Table, labels_at
from keras_ctr.repeats import chance

_MOST_PIECES = 10  # of a row, so that the tenth that is held out is about one of them
_MOST_ROWS = 250_000  # beyond which rows are only halved
_MOST_EXPANDED = 1_000_000


def are_counts(features: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the weights count independent trials, as those of `value_counts` do. The first two are hashes.

    Other whole weights, such as a price or a weight for each class, say how much one trial matters. Counted trials
    give the same features one row for each label, and several labels about as often as chance would.
    """
    if (weights % 1).any() or not weights.any():
        return False
    rows = pd.DataFrame({"features": features, "label": labels, "trials": weights.astype(float)})
    by_label, by_features = rows.groupby("label")["trials"], rows.groupby("features")
    if np.average(by_label.transform("nunique") == 1, weights=weights) > 0.5:  # the label decides the weight
        return False
    agreeing_by_chance = (len(rows) - by_features.ngroups) * np.sum((by_label.size() / len(rows)) ** 2)
    if chance.FACTOR * rows.duplicated(["features", "label"]).sum() > agreeing_by_chance:
        return False
    trials, shares = by_features["trials"].sum(), by_label.sum().nlargest(FEW_VALUES) / rows["trials"].sum()
    trials = trials[trials > 1]
    mixed_by_chance = len(trials) - sum((share**trials).sum() for share in shares)
    return bool(chance.FACTOR * np.count_nonzero(by_features["label"].nunique() > 1) > mixed_by_chance)


def are_whole(rates: np.ndarray, trials: np.ndarray) -> bool:
    """Whether the trials and the clicks are whole numbers, but for the rounding of the rates."""
    clicks = rates.astype(float) * trials
    return not (trials % 1).any() and trials.max() > 1 and np.allclose(clicks, clicks.round(), rtol=0.02, atol=0.1)


def in_pieces(table: Table, groups: np.ndarray, rates: np.ndarray, trials: np.ndarray, seed: int) -> Resampled:
    """The trials of each group of rows, dealt at random into a few rows, each with its rate as the label.

    Pieces are independent of each other, as parts of the whole log would be. So one can validate, or lend its
    statistics to, another.
    """
    clicks, trials = (
        np.bincount(groups, amounts).round().astype(int) for amounts in (rates * trials.astype(float), trials)
    )
    pieces = int(np.clip(_MOST_ROWS // len(trials), 2, _MOST_PIECES))
    rng, shares = np.random.default_rng(seed), np.full(pieces, 1 / pieces)
    others, clicks = rng.multinomial(trials - clicks, shares), rng.multinomial(clicks, shares)
    trials, firsts = clicks + others, np.unique(groups, return_index=True)[1]
    is_used = trials > 0
    rows = firsts[np.nonzero(is_used)[0]]
    return Resampled(table, rows, clicks[is_used] / trials[is_used], trials[is_used].astype(np.float32))


def expanded(table: Table, counts: np.ndarray, seed: int) -> Resampled:
    """Each row as often as it was counted or, if that is too many, a random sample of those rows."""
    share = max(_MOST_EXPANDED, 2 * len(table)) / counts.sum(dtype=float)
    rows = np.repeat(np.arange(len(table)), np.random.default_rng(seed).binomial(counts.astype(int), min(share, 1)))
    return Resampled(table, rows, labels_at(table.all_labels(), rows), None)
