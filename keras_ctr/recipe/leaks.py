"""Columns that give the label away."""

import warnings

import numpy as np
from sklearn.metrics import roc_auc_score

from keras_ctr.data.rows import LABEL
from keras_ctr.exceptions import LeakWarning
from keras_ctr.fields.arrays import Arrays
from keras_ctr.fields.layout import Layout
from keras_ctr.recipe import defaults
from keras_ctr.tasks import Binary, Task


def warn_of_leaks(task: Task, train: Arrays, validation: Arrays, layout: Layout) -> None:
    """Warns of each field whose click rates in training rank the validation rows almost perfectly."""
    for (single, known), (_, new) in zip(task.singles(train), task.singles(validation), strict=True):
        if isinstance(single, Binary):
            _warn_for_clicks(known, new, layout)


def _warn_for_clicks(train: Arrays, validation: Arrays, layout: Layout) -> None:
    if np.bincount(validation[LABEL] > 0, minlength=2).min() < defaults.FEWEST_OF_A_CLASS:
        return
    rate = train[LABEL].mean()
    for form in (form for form in layout.forms if form.holds_ids):
        for column, slot in enumerate(form.slots):
            # A position between two rows is cut into eighths.
            known, new = ((part[form.key][:, column] * 8.0).astype(int) for part in (train, validation))
            groups = np.unique(np.append(known, new), return_inverse=True)[1]
            known, new, size = groups[: len(known)], groups[len(known) :], groups.max() + 1
            rates = (np.bincount(known, train[LABEL], size) + rate) / (np.bincount(known, minlength=size) + 1)
            auc = roc_auc_score(validation[LABEL], rates[new])
            if auc > defaults.LEAKING_AUC and not slot.training_only:
                warnings.warn(
                    f"Column {slot.name!r} alone gives the label away (AUC {auc:.3f}), which suggests a leak. "
                    "If it is not known before the click, ignore it.",
                    LeakWarning,
                    stacklevel=6,
                )
