"""Whether equal rows are copies or coincidences.

Coincidences are as frequent as the frequencies of the values imply, and their labels are drawn anew. Copies are more
frequent than that, and their labels never disagree. It takes both signs: columns that depend on each other give the
first alone, and a label that the columns decide gives the second.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_ctr.io.tables import Table
from keras_ctr.repeats import hashes
from keras_ctr.statistics.cross_search import AdditiveModel
from keras_ctr.statistics.outcomes import Outcomes

FEWEST = 10  # disagreements that chance must call for, before their absence says anything
FACTOR = 4  # by which repeats must be more, and disagreements fewer, than chance allows
_SURE = 0.9  # a label that a rough model finds so likely may well be certain
_SAMPLE_ROWS = 50_000
_RAREST_SHARES = (0.125, 0.25, 0.5, 1.0)  # the rarer a row's values, the fewer coincidences blur its copies


def are_high(targets: np.ndarray) -> np.ndarray:
    """Any label as two classes, cut at its median. Of several labels, the first counts."""
    first = np.nan_to_num(targets.reshape(len(targets), -1)[:, 0])
    median = np.median(first)
    return first > median if first.max() > median else first == median


def copied_rows(table: Table, columns: Sequence[str], rows: pd.DataFrame, draws: int) -> pd.DataFrame | None:
    """Some of the `rows` among which the repeats are clearly copies, if there are such.

    Args:
        table: The raw rows.
        columns: Those that count.
        rows: One for each distinct row, indexed by its rising position in `table`. It says whether its label is
            `high`, how many `repeats` it has, and whether one of those `disagrees`.
        draws: Among how many rows a repeat could have come up.
    """
    if np.count_nonzero(rows["repeats"]) < FEWEST or rows["high"].nunique() < 2:
        return None
    rows = rows.sample(min(len(rows), _SAMPLE_ROWS), random_state=0).sort_index()
    codes = _codes(table, columns, rows.index.to_numpy())
    likelihood = np.exp(sum(np.log(np.bincount(column)[column] / len(column)) for column in codes))

    model = AdditiveModel(Outcomes(np.ones(len(rows)), rows["high"].to_numpy(float)))
    model.add(codes)
    agreement = np.where(rows["high"], model.predictions, 1 - model.predictions)
    agreement[agreement > _SURE] = 1
    rows = rows.assign(may_repeat=-np.expm1(-draws * likelihood), may_disagree=1 - agreement ** rows["repeats"])

    rarest_first = rows.iloc[np.argsort(likelihood, kind="stable")]
    parts = (rarest_first.head(int(share * len(rows))) for share in _RAREST_SHARES)
    return next((part for part in parts if any(_are_copied(own) for _, own in part.groupby("high"))), None)


def _are_copied(rows: pd.DataFrame) -> bool:
    repeat_too_often = np.count_nonzero(rows["repeats"]) > FACTOR * rows["may_repeat"].sum()
    return repeat_too_often and rows["may_disagree"].sum() >= max(FACTOR * rows["disagrees"].sum(), FEWEST)


def _codes(table: Table, columns: Sequence[str], positions: np.ndarray) -> list[np.ndarray]:
    """For each column, the values at these `positions`, numbered from 0."""
    marks = np.zeros(len(table), bool)
    marks[positions] = True
    chunks = table.select(marks).map(lambda chunk: [hashes.of_cells(chunk[name]) for name in columns], columns)
    return [pd.factorize(column)[0] for column in np.concatenate(list(chunks), axis=1)]
