"""The items most like a given one."""

from collections.abc import Mapping

import numpy as np
from sklearn.neighbors import NearestNeighbors

from keras_ctr.recommender.sparse import of_unit_length


def most_similar(vectors: Mapping[str, np.ndarray], items: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
    """For each match: the position in `items` that it is for, the item found, its rank and the cosine.

    All kinds of vector count alike. An item of which nothing is known is like no other.
    """
    joined = of_unit_length(np.hstack(list(vectors.values())))
    known, asked = np.flatnonzero(joined.any(axis=1)), np.flatnonzero(joined[items].any(axis=1))
    if not len(asked):
        return asked, asked, asked, np.empty(0)
    index = NearestNeighbors(n_neighbors=min(k + 1, len(known))).fit(joined[known])
    distances, nearest = index.kneighbors(joined[items[asked]])
    is_other = known[nearest] != items[asked, None]
    ranks = np.cumsum(is_other, axis=1)
    kept = is_other & (ranks <= k)
    return asked[np.nonzero(kept)[0]], known[nearest[kept]], ranks[kept], 1 - distances[kept].astype(float) ** 2 / 2
