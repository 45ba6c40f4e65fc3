"""A log's rows, cut into periods of about equally many."""

import numpy as np

Step = np.ndarray | slice  # its rows

STEPS = 32  # of a pass in any order; a row sees the rows of earlier steps
_HORIZON = 1 / 8  # of a log. A model scores rows from just after its end to about so far beyond, as in validation


def periods_of(times: np.ndarray, delay: float = 0.0) -> np.ndarray:
    """The period in which each time lies after the `delay`, counted from 0. Rows of one time share a period."""
    ends = np.unique(np.quantile(times, np.linspace(0, 1, STEPS + 1)[1:-1], method="nearest"))
    return np.searchsorted(ends, times + delay).astype(np.int8)


def rows_by_period(periods: np.ndarray) -> list[Step]:
    """Those of a log in order are slices, which are several times as quick."""
    ends = np.cumsum(np.bincount(periods)).tolist()
    parts = list(map(slice, [0, *ends], ends))
    if np.all(periods[:-1] <= periods[1:]):
        return [*parts]
    order = np.argsort(periods, kind="stable")
    return [order[part] for part in parts]


def horizon(periods: np.ndarray, log_size: float = 1.0) -> int:
    """By how many periods a row may come after the last one that its model knows, in a log `log_size` times these."""
    return int(_HORIZON * log_size * (periods.max() + 1))


def is_recent(times: np.ndarray) -> np.ndarray:
    """Marks the rows of a log's last horizon."""
    return times > np.quantile(times, 1 - _HORIZON)
