"""What a log says about pairs of items."""

import dataclasses
from typing import Self

import numpy as np
import pandas as pd

from keras_ctr.recommender import defaults, sparse
from keras_ctr.recommender.log import Log


@dataclasses.dataclass(frozen=True)
class Neighbours:
    """Each item's strongest ties to other items.

    Attributes:
        popularity: How many users have had each item, by weight.
        ties: Sparse `(items, items)` matrices. "together" is the cosine of two items' users, and "links" the steps of
            a walk. Ordered events add "after" and "before", and "near" for both.
        vectors: Dense `(items, n)` factors. Items with like users are close in "taste", and with ordered events,
            items that come amid the same others are close in "context".
    """

    popularity: np.ndarray
    ties: dict[str, sparse.Matrix]
    vectors: dict[str, np.ndarray]

    @classmethod
    def of(cls, log: Log, is_ordered: bool, is_bounded: bool = True) -> Self:
        popularity = _by_item(log).sum(axis=1)
        by_rarity = _inverse_root(popularity)
        users = _by_item(log.latest(defaults.PAIRED_EVENTS))
        # A user with many events says less about each pair of them.
        users = sparse.scaled(users, by_rarity, _inverse_root(users.sum(axis=0)) ** 0.5)
        together = _without_diagonal(sparse.largest_of_product(users, users.T.tocsr(), defaults.NEIGHBOURS + 1))
        ties, vectors = {"together": together}, {"taste": sparse.unit_vectors(users, defaults.VECTOR_DIM)}
        if not is_ordered:
            return cls(popularity, ties | {"links": sparse.largest(_balanced(together), defaults.LINKS)}, vectors)

        after = _once_a_user(log.latest(defaults.MOST_EVENTS_A_USER)) if is_bounded else _successions(log)
        before = after.T.tocsr()
        counts = {"after": after, "before": before, "near": after + defaults.REVERSE_SHARE * before}
        ties |= {name: sparse.largest(sparse.scaled(m, by_rarity), defaults.NEIGHBOURS) for name, m in counts.items()}
        links = sparse.largest(_balanced(after + before), defaults.NEIGHBOURS)
        ties["links"] = sparse.largest(links, defaults.LINKS)
        return cls(popularity, ties, vectors | {"context": sparse.unit_vectors(links.T.tocsr(), defaults.VECTOR_DIM)})

    def lent(self, stand_ins: sparse.Matrix) -> Self:
        """With each new item as the mean of its stand-ins."""

        def lend(matrix: sparse.Matrix) -> sparse.Matrix:
            room = 2 * max(np.diff(matrix.indptr).max(), 1)
            to_new = sparse.largest_of_product(matrix, stand_ins.T.tocsr(), room)
            return _without_diagonal(sparse.largest_of_product(stand_ins, to_new, room))

        ties = {name: lend(matrix) for name, matrix in self.ties.items()}
        vectors = {name: sparse.of_unit_length(stand_ins @ matrix) for name, matrix in self.vectors.items()}
        return type(self)(stand_ins @ self.popularity, ties, vectors)


def _by_item(log: Log) -> sparse.Matrix:
    """`(items, users)`, with the mean weight of a pair's events, so that one user's repeats make nothing popular."""
    return (log.matrix(log.weights) * log.matrix(np.ones(len(log))).power(-1)).T.tocsr()


def _successions(log: Log) -> sparse.Matrix:
    """`(items, items)`: how often the second came after the first, counted less for each event between them."""
    shape = (log.shape[1], log.shape[1])
    counts = sparse.Matrix(shape, dtype=np.float32)
    for gap in range(1, defaults.STEPS + 1):
        first = np.flatnonzero(log.ages >= gap)
        weights = defaults.DECAY**gap * np.sqrt(log.weights[first] * log.weights[first + gap])
        counts += sparse.from_entries(weights, log.items[first], log.items[first + gap], shape)
    return _without_diagonal(counts)


def _once_a_user(log: Log) -> sparse.Matrix:
    """`_successions`, to which a user adds at most 1 for a pair, times the root of the two items' mean weights."""
    own, pairs = pd.factorize(log.users.astype(np.int64) * log.shape[1] + log.items)  # each user's items, apart
    counts = _successions(Log(log.users, own, log.times, np.ones(len(log)), (log.shape[0], len(pairs))))
    weights = np.sqrt(np.bincount(own, log.weights) / np.bincount(own))
    as_items = sparse.from_entries(weights, np.arange(len(pairs)), pairs % log.shape[1], (len(pairs), log.shape[1]))
    return _without_diagonal(sparse.Matrix(as_items.T @ counts.minimum(1) @ as_items))


def _balanced(matrix: sparse.Matrix) -> sparse.Matrix:
    """Divided by the roots of its rows' and columns' sums, so that a walk does not end at the popular items."""
    return sparse.scaled(matrix, _inverse_root(matrix.sum(axis=1)), _inverse_root(matrix.sum(axis=0)))


def _inverse_root(totals: np.ndarray) -> np.ndarray:
    return np.where(totals > 0, totals, 1) ** -0.5


def _without_diagonal(matrix: sparse.Matrix) -> sparse.Matrix:
    matrix.data[sparse.ranges(np.diff(matrix.indptr))[0] == matrix.indices] = 0
    matrix.eliminate_zeros()
    return matrix
