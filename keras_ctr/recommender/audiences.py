"""What users with each attribute have had, by which a user without events gets a list."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.preprocessing import normalize

from keras_ctr.fields.base import Field
from keras_ctr.recommender import defaults, sparse
from keras_ctr.recommender.content import values_by_field
from keras_ctr.recommender.ids import UNKNOWN
from keras_ctr.recommender.log import Log


class Audiences:
    """Naive Bayes: an item's popularity times, for each of the user's values, `(n + prior) / (expected + prior)`.

    Here `n` counts the users with that value who have had the item, and `expected` is that count by popularity alone.
    """

    def __init__(self, attributes: pd.DataFrame, kinds: Mapping[str, Field], log: Log) -> None:
        fields = [field.maximum(0) for field in values_by_field(attributes, kinds)]
        shares = [normalize(field, "l1") if field.nnz else field for field in fields]
        self.values = sparse.Matrix(scipy.sparse.hstack(shares, "csr"))
        had = sparse.Matrix(log.matrix(log.weights) > 0, dtype=np.float32)
        self.counts = sparse.Matrix(self.values.T @ had)
        self.counts.sum_duplicates()  # which sorts each row, so that a count is found by bisection
        self.totals = self.counts.sum(axis=1)
        self.shares = (had.sum(axis=0) + 0.5) / had.sum()
        self.favourites = sparse.largest(self.counts, defaults.NEIGHBOURS)

    def scores(self, users: np.ndarray, popular: sparse.Matrix) -> sparse.Matrix:
        """`popular`, with other scores and further items in the rows whose user is not `UNKNOWN`."""
        is_known = users != UNKNOWN
        values = sparse.scaled(self.values[users], rows=is_known)
        scores = sparse.Matrix(sparse.scaled(popular, rows=is_known) + values @ self.favourites)
        rows = sparse.ranges(np.diff(scores.indptr))[0]
        pairs, places = sparse.ranges(np.diff(values.indptr)[rows])
        entries = values.indptr[rows[pairs]] + places
        value, item = values.indices[entries], scores.indices[pairs]
        counts = self.counts[value, item] if len(pairs) else np.empty(0)
        lifts = (counts + defaults.AUDIENCE_PRIOR) / (self.totals[value] * self.shares[item] + defaults.AUDIENCE_PRIOR)
        log_lifts = np.bincount(pairs, values.data[entries] * np.log(lifts), scores.nnz)
        scores.data = (self.shares[scores.indices] * np.exp(log_lifts.clip(-40, 40))).astype(np.float32)
        return scores + sparse.scaled(popular, rows=~is_known)
