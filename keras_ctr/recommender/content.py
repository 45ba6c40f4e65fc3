"""The items' attributes as vectors, by which a new item finds the known ones that are like it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.base import RESERVED, Field
from keras_ctr.fields.forms import Bags, Form, Inputs, Mixture
from keras_ctr.recommender import defaults, sparse


def content_vectors(attributes: pd.DataFrame, kinds: Mapping[str, Field]) -> np.ndarray:
    """`(items, n)`, of length 1: the leading components of the values' tf-idf. Zeros for an item that has none."""
    matrix = scipy.sparse.hstack(list(map(_by_rarity, values_by_field(attributes, kinds))), "csr")
    return sparse.unit_vectors(normalize(matrix) if matrix.nnz else matrix, defaults.CONTENT_DIM)


def values_by_field(attributes: pd.DataFrame, kinds: Mapping[str, Field]) -> list[sparse.Matrix]:
    """For each attribute, `(rows, values)`: how much of each value a row has."""
    encoder = FieldEncoder({name: kinds[name] for name in attributes if name in kinds}, min_count=2).fit(attributes)
    inputs = encoder.transform(attributes)
    return [field[:, RESERVED:] for form in encoder.layout.forms for field in _weights_by_field(form, inputs)]


def _weights_by_field(form: Form, inputs: Inputs) -> list[sparse.Matrix]:
    """For each field of the form, how much each item uses each of the field's rows."""
    values = inputs[form.key]
    if isinstance(form, Mixture):
        return [sparse.Matrix(values)]
    if isinstance(form, Bags):
        return [_spread(values, inputs[form.weights_key], form.sizes[0])]
    # A number lies between two rows, and an id on one.
    below, above, share = np.floor(values), np.ceil(values), values % 1
    rows, weights = np.stack([below.T, above.T], axis=2), np.stack([1 - share.T, share.T], axis=2)
    return [_spread(*field) for field in zip(rows, weights, form.sizes, strict=True)]


def _spread(rows: np.ndarray, weights: np.ndarray, size: int) -> sparse.Matrix:
    items, places = np.nonzero(weights)
    return sparse.from_entries(weights[items, places], items, rows[items, places], (len(rows), size))


def _by_rarity(field: sparse.Matrix) -> sparse.Matrix:
    """A list counts as much as one value, and a value counts the more the fewer items have it."""
    if not field.nnz:
        return field
    users = np.maximum(np.bincount(field.indices, minlength=field.shape[1]), 1)
    return sparse.scaled(normalize(field), columns=np.log1p(field.shape[0] / users))


def stand_ins(content: np.ndarray, has_events: np.ndarray) -> sparse.Matrix | None:
    """`(items, items)`: an item with events stands for itself, and a new one is the mean of those most like it.

    It is `None` where no new item has attributes to go by.
    """
    is_described = content.any(axis=1)
    new, known = np.flatnonzero(is_described & ~has_events), np.flatnonzero(is_described & has_events)
    if not (len(new) and len(known)):
        return None
    index = NearestNeighbors(n_neighbors=min(defaults.STAND_INS, len(known))).fit(content[known])
    distances, nearest = index.kneighbors(content[new])
    likeness = np.maximum(1 - distances**2 / 2, 0) ** 2  # the cosine, squared
    shares = normalize(likeness, "l1").ravel()
    borrowed = sparse.from_entries(shares, new.repeat(nearest.shape[1]), known[nearest.ravel()], (len(content),) * 2)
    return sparse.Matrix(borrowed + scipy.sparse.diags_array(has_events.astype(np.float32)))
