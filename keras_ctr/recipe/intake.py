"""Which rows a fit or an update takes in: those that are new, apart from the validation rows, and independent."""

from typing import NamedTuple

import numpy as np

from keras_ctr.engine.encoding import draws_of
from keras_ctr.io.tables import Table
from keras_ctr.repeats.draws import Draws, warn
from keras_ctr.repeats.seen import Seen
from keras_ctr.tasks import Task
from keras_ctr.tasks.rate import Counted


class Intake(NamedTuple):
    """The tables to train and to validate on, and the task that reads their labels."""

    table: Table
    validation: Table | None
    task: Task


def new_rows(draws: Draws, seen: Seen) -> Draws | None:
    """Without those that the model has taken in before, if that leaves any."""
    is_seen = seen.among(draws)
    if is_seen.all():
        warn(f"The model has taken in all of these {len(is_seen):,} rows before, so it stays as it is.")
        return None
    if is_seen.any():
        warn(f"The model has taken in {is_seen.sum():,} of these {len(is_seen):,} rows before, so they are left out.")
    return draws.select(~is_seen)


def intake(draws: Draws, validation: Table | None, task: Task, seed: int) -> Intake:
    given = None if validation is None else draws_of(validation, draws.columns, task)
    if given is not None and (is_shared := Seen().with_rows(given).among(draws)).any():
        shared = f"{is_shared.sum():,} of the {len(is_shared):,} training rows are also among the validation rows"
        takes_most_of_a_class = (np.bincount(draws.high, is_shared) > np.bincount(draws.high) / 2).any()
        if takes_most_of_a_class:
            warn(f"{shared}, whose score would then say nothing. Training rows are held out in their place.")
            given = None
        else:
            warn(f"{shared}, so they are not trained on.")
            draws = draws.select(~is_shared)
    table, task = draws.independent(seed), Counted() if draws.become_rates else task
    if given is None:
        return Intake(table, None, task)
    return Intake(table, given.with_targets() if draws.become_rates else given.table, task)
