"""A field's vectors, by raw value."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_ctr.fields.vocabulary import VocabularyField
from keras_ctr.models.base import CTRModel, model_of
from keras_ctr.parsing.tokens import factorize

__all__ = ["get", "load", "nearest"]


def _locate(model: CTRModel, column: Hashable) -> tuple[int, VocabularyField]:
    """The field that owns the column's rows, and its position."""
    embedding = model.parts.lookup
    index = embedding.layout.owner(model.encoder.index(column))
    field = model.encoder.fields_[index]
    if not isinstance(field, VocabularyField):
        raise ValueError(f"Field {column!r} is {type(field).__name__}, so its rows do not stand for single values.")
    if not embedding.embedding_dim:
        raise ValueError(f"Model {model.name!r} has no vectors.")
    return index, field


def _spelled(values: Any) -> pa.Array:
    codes, tokens = factorize(pd.Series(values))
    return tokens.take(codes)


def get(model: CTRModel, column: Hashable) -> pd.DataFrame:
    """The vector of each value that has a row of its own, indexed by raw value, most frequent first.

    The index holds integers if the encoder was fitted on a column of numbers, and otherwise text.

    Args:
        model: A model, or a fitted `CTRClassifier`.
        column: The field.
    """
    model = model_of(model)
    index, field = _locate(model, column)
    embedding = model.parts.lookup
    rows = embedding.layout.span(index)
    vectors = model.get_table()[rows.start + field.first_token_id : rows.stop, embedding.field_bias :]
    return pd.DataFrame(vectors.copy(), pd.Index(field.raw_values(), name=column))


def nearest(model: CTRModel, column: Hashable, value: Any, k: int = 10) -> pd.Series:
    """The `k` other values whose vectors point most like that of `value`, with their cosine similarity.

    Args:
        model: A model, or a fitted `CTRClassifier`.
        column: The field.
        value: A raw value that has a row of its own.
        k: How many to return.
    """
    vectors, field = get(model, column), _locate(model_of(model), column)[1]
    position = int(field.lookup(_spelled([value]))[0]) - field.first_token_id
    if position < 0:
        raise ValueError(f"The value {value!r} has no vector of its own in field {column!r}: it is unseen or rare.")
    array = vectors.to_numpy(float, copy=True)
    array /= np.maximum(np.linalg.norm(array, axis=1, keepdims=True), 1e-30)
    similarity = pd.Series(array @ array[position], vectors.index, name="similarity")
    return similarity[np.arange(len(array)) != position].nlargest(k)


def load(model: CTRModel, column: Hashable, vectors: pd.DataFrame | Mapping[Any, Any], freeze: bool = False) -> int:
    """Writes your own vectors into a field. Returns how many of them belong to a value that has a row.

    Args:
        model: The model to change.
        column: The field.
        vectors: A table indexed by raw value, or a dict, with `embedding_dim` numbers for each value.
        freeze: Whether training and the FM transfer leave the field's vectors alone. The values that `vectors`
            lacks, and unseen ones, then get the mean vector. The field's weights `w` still learn.
    """
    model = model_of(model)
    (index, field), embedding = _locate(model, column), model.parts.lookup
    frame = vectors if isinstance(vectors, pd.DataFrame) else pd.DataFrame(list(vectors.values()), list(vectors))
    given, tokens = frame.to_numpy(np.float32), _spelled(frame.index)
    if given.shape[1] != embedding.embedding_dim:
        raise ValueError(f"Field {column!r} has vectors of {embedding.embedding_dim} numbers, not {given.shape[1]}.")
    if (bad := ~np.isfinite(given).all(axis=1)).any():
        raise ValueError(f"The vector of {frame.index[bad.argmax()]!r} is not finite.")
    if (twice := tokens.to_pandas().duplicated()).any():
        raise ValueError(f"There is more than one vector for {frame.index[twice.argmax()]!r}.")
    ids = field.lookup(tokens)
    known = ids >= field.first_token_id
    if not known.any():
        raise ValueError(f"None of the values, such as {list(frame.index[:3])}, has a row in field {column!r}.")

    table = model.get_table()
    rows = table[embedding.layout.span(index), embedding.field_bias :]
    if freeze:
        rows[:] = given[known].mean(axis=0)
    rows[ids[known]] = given[known]
    model.set_table(table)
    embedding.frozen.assign(np.where(np.arange(len(model.encoder.fields_)) == index, freeze, embedding.frozen.numpy()))
    model.regularize(model.penalty, chosen=False)
    model.train_function = None  # what is frozen is settled when the step is traced
    return int(known.sum())
