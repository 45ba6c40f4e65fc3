"""How much a log's columns move on a healthy day, as campaigns come and go."""

import contextlib
import dataclasses
from typing import Self

import numpy as np
import pandas as pd

from keras_ctr.encoder import FieldEncoder
from keras_ctr.engine.origin import clock_field, time_format
from keras_ctr.fields.timestamp import times_in
from keras_ctr.io.tables import Table

Moves = dict[str, dict[str, float]]  # by column, the share of the rows that have moved, for each `kind_of` histogram

MOST_TURNS = 8
_FURTHEST = 3  # times the horizons that it has seen; a model that is older still has gone stale


@dataclasses.dataclass(frozen=True)
class Turnover:
    """Some periods of the log, each as a model has met it that knew only earlier ones.

    Attributes:
        column: Of the times.
        end: The time of the model's last row.
        horizons: For each period, how long after the end of that earlier model it was.
        turns: For each period, its moves.
    """

    column: str
    end: float
    horizons: list[float]
    turns: list[Moves]

    def with_turn(self, moves: Moves, times: np.ndarray) -> Self:
        """After an update with rows of these times. It keeps the latest turns."""
        horizons, turns = [*self.horizons, float(np.nanmedian(times)) - self.end], [*self.turns, moves]
        end = max(self.end, float(np.nanmax(times)))
        return type(self)(self.column, end, horizons[-MOST_TURNS:], turns[-MOST_TURNS:])

    def usual(self, encoder: FieldEncoder, table: Table) -> Moves:
        """What counts as healthy for rows as late as these.

        That is the second largest move up to such a horizon, since the log may have a bad day. It is taken twice over,
        since a few days do not show the most that a healthy one brings, and more often for rows that are later still.
        """
        horizons, horizon = np.array(self.horizons), max(self.horizons, default=0)
        with contextlib.suppress(ValueError):  # the rows need not have a time that the model does not read
            times = clock(encoder, table.sample([self.column])[self.column])
            horizon = np.nanmedian(times) - self.end if np.isfinite(times).any() else horizon
        nearest = np.argsort(horizons, kind="stable")[: max(int(np.sum(horizons < horizon)), 1) + 2]
        turns, reach = [self.turns[place] for place in nearest], horizons[nearest][-2:].min(initial=np.inf)
        repeats = 2 * np.clip(horizon / reach, 1, _FURTHEST) if reach > 0 else 2
        moves = pd.DataFrame([{(c, name): turn[c][name] for c in turn for name in turn[c]} for turn in turns])
        usual: Moves = {}
        for (column, name), values in moves.fillna(0).items():
            usual.setdefault(column, {})[name] = 1 - (1 - values.nlargest(2).min()) ** repeats
        return usual


def kind_of(histogram: str) -> str:
    """Where values come and go, all that is counted of them moves. That does not excuse gaps."""
    return "missing" if histogram == "missing" else "values"


def clock(encoder: FieldEncoder, column: pd.Series) -> np.ndarray:
    field = clock_field(encoder, column.name)
    return times_in(column, time_format(encoder, column.name))[0] if field is None else field.clock(column)
