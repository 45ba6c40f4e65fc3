"""Whether the order of a text's words matters."""

import numpy as np
import pandas as pd

from keras_ctr.fields.base import Field
from keras_ctr.fields.infer import because
from keras_ctr.fields.text import Text
from keras_ctr.parsing import words
from keras_ctr.parsing.tokens import combined, factorize
from keras_ctr.statistics import evidence
from keras_ctr.statistics.outcomes import Outcomes


def judged(column: pd.Series, outcomes: Outcomes, inferred: Field) -> Field:
    """Without pairs if the words stand in no order, as keywords do, and the labels do not follow their pairs.

    Such pairs are noise. They far outnumber the words, so they overfit before the other columns have been learned.
    """
    text_of_row, texts = factorize(column)
    codes, _, rows = words.split(texts.take(text_of_row))
    places = np.flatnonzero(rows[1:] == rows[:-1])
    first, second = codes[places], codes[places + 1]
    if not len(places) or not outcomes.vary or _are_phrases(first, second):
        return inferred
    outcomes_of_pairs = outcomes.take(rows[places])
    residuals, variances = outcomes_of_pairs.residuals(outcomes.mean), outcomes_of_pairs.variances(outcomes.mean)
    for word in (first, second):  # takes off what each word does by itself
        strength = evidence.effect_of(word, residuals, variances).strength
        effects = np.bincount(word, residuals) / (np.bincount(word, variances) + strength)
        residuals = residuals - variances * effects[word]
    if evidence.effect_of(combined(first, second), residuals, variances).evidence > evidence.CLEAR:
        return inferred
    return because(Text(pairs=False), "words in no order", "Text()")


def _are_phrases(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the counts of pairs clearly differ from those that the counts of their words would give by chance."""
    _, places, counts = np.unique(combined(first, second), return_index=True, return_counts=True)
    expected = np.bincount(first)[first[places]] * np.bincount(second)[second[places]] / len(first)
    return evidence.effect_of_sums(counts - expected, expected).evidence > evidence.CLEAR
