"""Whether a model does better on the validation rows than another, by more than luck."""

import math

import numpy as np
import scipy.stats

from keras_ctr.data.rows import LABEL, Rows, weights_of
from keras_ctr.fields.arrays import Arrays
from keras_ctr.models import CTRModel
from keras_ctr.recipe import defaults


def pairs_help(fm: CTRModel, validation: Arrays, margin: float = defaults.UPDATE_MARGIN) -> bool:
    """Whether the FM beats itself without its columns' vectors. That shows rounds before its loss does."""
    vectors = np.s_[: sum(field.size for field in fm.encoder.fields_), 1:]
    return is_better(fm, validation, fm.logits_without(vectors, validation), margin=margin)


def is_better(
    model: CTRModel,
    validation: Arrays,
    earlier_logits: np.ndarray,
    groups: np.ndarray | None = None,
    margin: float = defaults.UPDATE_MARGIN,
) -> bool:
    """Whether the model beats the earlier one by `margin` standard errors. Both are calibrated on these rows first."""
    if model.task.fewest_examples(Rows([validation])) < defaults.FEWEST_OF_A_CLASS:
        return False  # a standard error from so few says nothing
    losses = []
    for logits in (earlier_logits, model.predict_logits(validation)):
        slope, shift, _ = model.task.calibration(logits, validation)
        losses.append(model.task.losses(slope * logits + shift, validation[LABEL]))
    return is_clearly_positive(weights_of(validation) * (losses[0] - losses[1]), groups, margin)


def is_clearly_positive(gains: np.ndarray, groups: np.ndarray | None, margin: float = defaults.UPDATE_MARGIN) -> bool:
    """By Student's test of their sum. The rows of a group are lucky together, so each group is one draw."""
    draws = gains if groups is None else np.bincount(groups, gains)
    if len(draws) < 2:
        return False
    margin = scipy.stats.t.isf(scipy.stats.norm.sf(margin), len(draws) - 1)
    return bool(draws.mean() > margin * draws.std(ddof=1) / math.sqrt(len(draws)))
