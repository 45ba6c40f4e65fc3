"""The slices of the rows on which a model does worst."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import scipy.stats

from keras_ctr.reporting.evaluation import Scored
from keras_ctr.reporting.segments import OTHER, Segments
from keras_ctr.tasks.scorecards import Scorecard

_FEWEST_ROWS = 30  # for a mean to be about normal
_COLUMNS = ["column", "value", "rows", "mean_label", "mean_prediction", "gain", "clear"]


def worst(scorecard: Scorecard, scored: Scored, columns: Iterable[tuple[str, Segments]]) -> pd.DataFrame:
    """The slices whose gain is below that of all rows, the most surely bad first.

    A gain is the share of loss that the model saves against always predicting the mean label of all rows.
    """
    y, weights = scored.y, scored.weights
    baseline = scorecard.row_losses(y, np.full(len(y), np.average(y, weights=weights)))
    overall = 1 - (weights @ scorecard.losses) / (weights @ baseline)
    excess = scorecard.losses - (1 - overall) * baseline
    overall_variance = np.mean((weights * excess) ** 2) / np.mean(weights**2)
    sums = pd.DataFrame({"mass": 1.0, "y": y, "p": scorecard.p, "loss": scorecard.losses, "baseline": baseline})
    sums = sums.mul(weights, axis=0).assign(rows=1, squares=(weights * excess) ** 2, squared_weights=weights**2)

    parts = []
    for column, (codes, names) in columns:
        if not _tells_the_label(codes, y):
            part = sums.groupby(codes).sum().assign(column=column, value=pd.Series(names, dtype=object))
            if scored.groups is not None:  # the rows of a group are lucky together
                by_group = pd.Series(weights * excess).groupby([codes, scored.groups]).sum()
                part["squares"] = np.maximum(part["squares"], (by_group**2).groupby(level=0).sum())
            parts.append(part)
    if not parts:
        return pd.DataFrame(columns=_COLUMNS)
    slices = pd.concat(parts, ignore_index=True)
    slices = slices[(slices["rows"] >= _FEWEST_ROWS) & (slices["baseline"] > 0) & (slices["value"] != OTHER)]
    # A small slice that happens to have no click looks steadier than it is, so none counts as steadier than all rows.
    variance = np.maximum(slices["squares"], overall_variance * slices["squared_weights"])
    margin = scipy.stats.norm.isf(0.025 / max(len(slices), 1)) * np.sqrt(variance) / slices["baseline"]
    gain = 1 - slices["loss"] / slices["baseline"]
    slices = slices.assign(mean_label=slices["y"] / slices["mass"], mean_prediction=slices["p"] / slices["mass"])
    slices = slices.assign(gain=gain, at_best=gain + margin, clear=gain + margin < overall)
    return slices[gain < overall].sort_values("at_best", kind="stable")[_COLUMNS].reset_index(drop=True)


def _tells_the_label(codes: np.ndarray, y: np.ndarray) -> bool:
    """Whether the column is the label in some form, which a table often still holds."""
    lows, highs = pd.Series(y).groupby(codes).agg(["min", "max"]).sort_values(["min", "max"]).to_numpy().T
    return bool((lows == highs).all() or (lows[1:] > highs[:-1]).all())
