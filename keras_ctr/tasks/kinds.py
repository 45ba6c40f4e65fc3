"""The single tasks, by the names that users give them."""

from keras_ctr.tasks.binary import Binary
from keras_ctr.tasks.rate import Rate
from keras_ctr.tasks.regression import Regression
from keras_ctr.tasks.single import SingleTask

_KINDS = {task.kind: task for task in (Binary(), Rate(), Regression())}


def by_kind(kind: object) -> SingleTask:
    if not (isinstance(kind, str) and kind in _KINDS):
        raise ValueError(f"A task is 'binary', 'rate' or 'regression'. Received: {kind!r}")
    return _KINDS[kind]
