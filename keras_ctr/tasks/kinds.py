"""The single tasks, by the names that users give them."""

from keras_ctr.tasks.binary import Binary
from keras_ctr.tasks.rate import Rate
from keras_ctr.tasks.regression import Regression
from keras_ctr.tasks.single import SingleTask

KINDS = {task.kind: task for task in (Binary(), Rate(), Regression())}


def by_kind(kind: object) -> SingleTask:
    if not (isinstance(kind, str) and kind in KINDS):
        *others, last = map(repr, KINDS)
        raise ValueError(f"A task is {', '.join(others)} or {last}. Received: {kind!r}")
    return KINDS[kind]
