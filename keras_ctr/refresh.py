"""Keeping a model fresh as new values appear."""

from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.base import columns_of
from keras_ctr.models.base import CTRModel, model_of
from keras_ctr.optimizers import RowAdam
from keras_ctr.parsing.tokens import matches

__all__ = ["grow", "unseen"]


def grow(model: CTRModel, X: Any) -> CTRModel:
    """Returns a model whose vocabularies also hold the frequent new values of `X`. `model` is left as it is.

    A new value starts from the row that stood for it so far, so no prediction changes until you train again. The
    new model is compiled like the old one, and `RowAdam` keeps its state.

    Args:
        model: A model, or a fitted `CTRClassifier`.
        X: The new rows, as a raw table or what `kc.read` returns.
    """
    model = model_of(model)
    return moved(model, *model.encoder.grown(X))


def moved(model: CTRModel, encoder: FieldEncoder, sources: np.ndarray) -> CTRModel:
    """The model on a grown `encoder`, whose table's row i continues the row `sources[i]`."""
    grown = model.rebuilt(encoder)
    old, grown.seen, grown.replay, grown.origin = model.parts.lookup, model.seen, model.replay, model.origin
    for before, value, after in zip(model.weights, model.get_weights(), grown.weights, strict=True):
        if before is not old.l2:
            after.assign(value[sources] if before is old.table else value)
    grown.regularize(grown.penalty, chosen=False)
    if model.compiled:
        grown.compile_from_config(model.get_compile_config())
        if isinstance(model.optimizer, RowAdam) and model.optimizer.built:
            grown.optimizer.take_over(model.optimizer, sources)
    return grown


def unseen(model: CTRModel | FieldEncoder, X: Any) -> pd.Series:
    """For each field that has a vocabulary, the share of the values in `X` that have no row of their own.

    Missing values are not counted. When a share rises well above that of the training rows, it is time to `grow`.

    Args:
        model: A model, a fitted `CTRClassifier` or a fitted encoder.
        X: The new rows.
    """
    encoder = model if isinstance(model, FieldEncoder) else model_of(model).encoder
    table = encoder.table(X)
    fields: list[Any] = [field for field in encoder.served_fields if field.vocabulary is not None]

    def tally(frame: pd.DataFrame) -> np.ndarray:
        counts = np.zeros((len(fields), 2))
        for index, field in enumerate(fields):
            vocabulary = field.vocabulary
            codes, tokens = field.factorize(frame)
            present = ~matches(tokens, "^$")
            rowless = present & (vocabulary.lookup(tokens) < vocabulary.first_token_id)
            counts[index] = rowless[codes].sum(), present[codes].sum()
        return counts

    totals = np.sum(list(table.map(tally, columns_of(encoder.served_fields), "Counting")), axis=0)
    return pd.Series(totals[:, 0] / np.maximum(totals[:, 1], 1), [field.name for field in fields], name="unseen")
