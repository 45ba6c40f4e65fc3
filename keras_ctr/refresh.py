"""Keeping a model fresh as new values appear."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.encoder import FieldEncoder, columns_of, count
from keras_ctr.fields import tokens as spelling
from keras_ctr.fields.base import MISSING
from keras_ctr.fields.lists import ListField
from keras_ctr.fields.vocabulary import VocabularyField
from keras_ctr.layers.field_embedding import embedding_of
from keras_ctr.models.base import CTRModel, model_of
from keras_ctr.optimizers import RowAdam

__all__ = ["grow", "unseen"]


def grow(model: CTRModel, X: Any) -> CTRModel:
    """Returns a model whose vocabularies also hold the frequent new values of `X`. `model` is left as it is.

    A new value starts from the row that stood for it so far, so no prediction changes until you train again. The
    new model is compiled like the old one, and `RowAdam` keeps its state.
    """
    model = model_of(model)
    model.settle()
    encoder, sources = _grown(model.encoder, X)
    grown = model.rebuilt(encoder)
    old = embedding_of(model)
    for before, after in zip(model.weights, grown.weights, strict=True):
        if before is not old.l2:
            after.assign(before.numpy()[sources] if before is old.table else before.numpy())
    grown.regularize(grown.penalty)
    if model.compiled:
        grown.compile_from_config(model.get_compile_config())
        if isinstance(model.optimizer, RowAdam) and model.optimizer.built:
            grown.optimizer.take_over(model.optimizer, sources)
    return grown


def _grown(encoder: FieldEncoder, X: Any) -> tuple[FieldEncoder, np.ndarray]:
    """The new encoder and, for each row of its table, the row of the old table that stood for it."""
    table, grown = encoder.table(X), encoder.copy()
    tallies, sources, offset = count(grown.fields_, table), [], 0
    for before, field in zip(encoder.fields_, grown.fields_, strict=True):
        rows = field.add_rows(tallies[field.name]) if isinstance(field, VocabularyField) else np.arange(field.size)
        if field.size:
            rows[MISSING] = before.missing_id
        sources.append(offset + rows)
        offset += before.size
    grown.set_fields(grown.fields_, encoder.rows_ + len(table))
    return grown, np.concatenate(sources)


def unseen(model: CTRModel | FieldEncoder, X: Any) -> pd.Series:
    """For each field that has a vocabulary, the share of the values in `X` that have no row of their own.

    Missing values are not counted. When a share rises well above that of the training rows, it is time to `grow`.
    """
    encoder = model if isinstance(model, FieldEncoder) else model_of(model).encoder
    table = encoder.table(X)
    fields = [field for field in encoder.served_fields if isinstance(field, VocabularyField | ListField)]

    def tally(frame: pd.DataFrame) -> np.ndarray:
        counts = np.zeros((len(fields), 2))
        for index, field in enumerate(fields):
            vocabulary = field.vocabulary if isinstance(field, ListField) else field
            codes, tokens = field.factorize(frame)
            present = ~spelling.matches(tokens, "^$")
            rowless = present & (vocabulary.lookup(tokens) < vocabulary.first_token_id)
            counts[index] = rowless[codes].sum(), present[codes].sum()
        return counts

    totals = np.sum(list(table.map(tally, columns_of(encoder.served_fields), "Counting")), axis=0)
    return pd.Series(totals[:, 0] / np.maximum(totals[:, 1], 1), [field.name for field in fields], name="unseen")
