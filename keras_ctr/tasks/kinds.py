"""The single tasks, by the names that users give them."""

from keras_ctr.tasks.base import Task
from keras_ctr.tasks.binary import Binary
from keras_ctr.tasks.rate import Rate
from keras_ctr.tasks.regression import Regression

KINDS = {task.kind: task for task in (Binary(), Rate(), Regression())}


def by_kind(kind: object) -> Task:
    if not (isinstance(kind, str) and kind in KINDS):
        *others, last = map(repr, KINDS)
        raise ValueError(f"A task is {', '.join(others)} or {last}. Received: {kind!r}")
    return KINDS[kind]
