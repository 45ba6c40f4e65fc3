"""NDCG and MRR: how near the top of its request a model puts what was clicked."""

import numpy as np
import pandas as pd


class RankedLists:
    """The means over the groups that have a click. Equal predictions count as if they stood in random order."""

    metrics = ("ndcg", "mrr")

    def __init__(self, y: np.ndarray, ranks: np.ndarray, groups: np.ndarray) -> None:
        self.groups = np.unique(groups, return_inverse=True)[1]
        rows = pd.DataFrame({"group": self.groups, "rank": ranks, "y": y, "is_click": y > 0})
        best, ranked = (_in_order(rows, by) for by in ("y", "rank"))
        ties = ranked.groupby(["group", "rank"], sort=False)
        gain = np.bincount(ranked["group"], ties["y"].transform("mean") / np.log2(1 + ranked["place"]))
        best_gain = np.bincount(best["group"], best["y"] / np.log2(1 + best["place"]))

        # The chance that a place has a click, given that none before it has; and that it is the first to have one.
        chance = (ties["is_click"].transform("sum") / (1 + ties.cumcount(ascending=False))).clip(upper=1)
        none_before = (1 - chance).groupby(ranked["group"]).cumprod().groupby(ranked["group"]).shift(fill_value=1)
        reciprocal_rank = np.bincount(ranked["group"], chance * none_before / ranked["place"])

        self.has_click = best_gain > 0
        self.scores = np.stack([gain[self.has_click] / best_gain[self.has_click], reciprocal_rank[self.has_click]])

    def __call__(self, weights: np.ndarray) -> list[float]:
        """A group has the mean weight of its rows."""
        weights = (np.bincount(self.groups, weights) / np.bincount(self.groups))[self.has_click]
        return (self.scores @ weights / (weights.sum() or np.nan)).tolist()


def _in_order(rows: pd.DataFrame, by: str) -> pd.DataFrame:
    """Highest first within each group, with the `place` there from 1 on."""
    rows = rows.sort_values(["group", by], ascending=[True, False])
    return rows.assign(place=1 + rows.groupby("group").cumcount())
