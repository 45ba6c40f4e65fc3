"""What `kc.backtest` returns."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats

_DRAWN = ("auc", "log_loss", "calibration_ratio", "rmse", "bias")


class Backtest(pd.DataFrame):
    """A DataFrame with a row for each model and period. Whatever is made of it is a plain DataFrame."""

    @property
    def intervals(self) -> pd.DataFrame:
        """For each model and metric, the mean over the periods (`value`) and its 95% interval (`low`, `high`)."""
        return pd.concat({model: _mean(self._of(model)) for model in self.index.unique(0)}, names=["model"])

    @property
    def differences(self) -> pd.DataFrame:
        """Like `intervals`, for each `model` minus each `other` one, paired by period."""
        if not (pairs := list(itertools.permutations(self.index.unique(0), 2))):
            raise ValueError("Differences need several models.")
        return pd.concat({(a, b): _mean(self._of(a) - self._of(b)) for a, b in pairs}, names=["model", "other"])

    def plot(self) -> Any:
        """A matplotlib figure of the main metrics by period. It needs the extra `plot`."""
        from keras_ctr.reporting import plots

        return plots.by_period(self[[name for name in self if name.endswith(_DRAWN)]])

    def _of(self, model: Any) -> pd.DataFrame:
        return self.xs(model).drop(columns="rows")


def _mean(by_period: pd.DataFrame) -> pd.DataFrame:
    """By Student's t, with each period as one draw. One period alone has no bounds."""
    mean = by_period.mean()
    margin = scipy.stats.t.isf(0.025, len(by_period) - 1) * by_period.sem() if len(by_period) > 1 else np.inf
    return pd.DataFrame({"value": mean, "low": mean - margin, "high": mean + margin}).rename_axis("metric")
