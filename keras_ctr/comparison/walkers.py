"""A model on its way through a log: it learns what was known when a period began, and then scores that period."""

import dataclasses
import warnings
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from keras_ctr.comparison import entrants, outsiders
from keras_ctr.comparison.outsiders import PlainRows
from keras_ctr.comparison.periods import Period
from keras_ctr.exceptions import BetterModelWarning
from keras_ctr.history.transformer import History
from keras_ctr.io.tables import Table
from keras_ctr.recipe import observed
from keras_ctr.tasks import Task


@dataclasses.dataclass
class Walker:
    """Takes one of our estimators through the periods, in order. `refresh` is as in `kc.backtest`."""

    estimator: Any
    refresh: str | None
    log: Table
    goal: Task
    learned: np.ndarray | None = dataclasses.field(default=None, init=False)  # marks the rows whose labels it has

    def learn(self, period: Period) -> None:
        if self.learned is None or self.refresh == "fit":
            self._fit(period)
        elif self.refresh == "partial_fit" and (period.labelled & ~self.learned).any():
            self._update(period, ~self.learned)
        self.learned = period.labelled

    def _fit(self, period: Period) -> None:
        """It leaves out the incomplete labels by itself, and counts their rows."""
        with warnings.catch_warnings(category=BetterModelWarning, action="ignore"):
            self.estimator.fit(self.log.select(period.past))

    def _update(self, period: Period, is_new: np.ndarray) -> None:
        self.estimator.partial_fit(self.log.select(period.past & is_new))

    def predict(self, period: Period) -> Any:
        """A history is kept fresh, as in service. It answers each row as of that row's own time."""
        rows = self.log.select(period.scored)
        if self.estimator.history is not None:
            unfolding = self.log.select(period.unfolding)
            self.estimator.fitted_history_.update_table(unfolding, observed.numbers_of(unfolding, self.goal))
        return entrants.predict(self.estimator, rows, self.goal)


@dataclasses.dataclass
class OutsideWalker(Walker):
    """Takes another library's estimator through them. It may be a pipeline that starts with a `History`."""

    name: Any
    rows: PlainRows
    seed: int
    fitted: Any = dataclasses.field(default=None, init=False)

    def _fit(self, period: Period) -> None:
        self.fitted = outsiders.fitted(self.name, self.estimator, self.rows.select(period.labelled), self.seed)

    def _update(self, period: Period, is_new: np.ndarray) -> None:
        if not hasattr(self.fitted, "partial_fit"):
            raise ValueError(
                f"{self.name!r} has no `partial_fit`. Give each model its own way, as in "
                f"refresh={{{self.name!r}: 'fit', …}}."
            )
        new = self.rows.select(period.labelled & is_new)
        self.fitted.partial_fit(new.X, new.y, **({} if new.weights is None else {"sample_weight": new.weights}))

    def predict(self, period: Period) -> Any:
        if history := history_in(self.fitted):
            unfolding = self.rows.select(period.unfolding)
            history.update(unfolding.X, unfolding.y)
        return entrants.predict(self.fitted, self.rows.select(period.scored).X, self.goal)


def history_in(estimator: Any) -> History | None:
    """The one that a pipeline starts with."""
    while isinstance(estimator, Pipeline):
        estimator = estimator[0]
    return estimator if isinstance(estimator, History) else None
