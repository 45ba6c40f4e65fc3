"""The first stage: a short list of items for each history, with the scores that the ranker reads."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from keras_ctr.recommender import content, defaults, sparse
from keras_ctr.recommender.log import Log
from keras_ctr.recommender.neighbours import Neighbours

_TINY = np.finfo(np.float32).tiny
Matrices = dict[str, sparse.Matrix]


class Limits(NamedTuple):
    """What may be recommended to some histories. The matrices are `(histories, items)`."""

    allowed: np.ndarray  # marks the items that any may get
    include_seen: bool
    excluded: sparse.Matrix | None = None
    only: sparse.Matrix | None = None  # for the histories that `has_only` marks
    has_only: np.ndarray | None = None

    def left_out(self, histories: Log) -> sparse.Matrix:
        seen = histories.matrix(np.full(len(histories), not self.include_seen))
        return (seen if self.excluded is None else seen + self.excluded) > 0

    def applied(self, scores: sparse.Matrix, left_out: sparse.Matrix) -> sparse.Matrix:
        if self.has_only is not None:
            scores = sparse.scaled(scores, rows=~self.has_only) + scores * self.only
        return sparse.scaled(scores - scores * left_out, columns=self.allowed)


@dataclasses.dataclass(frozen=True)
class Shortlist:
    """Pairs of a history and a candidate, history by history, in the candidates' own order."""

    histories: Log
    rows: np.ndarray  # which history
    items: np.ndarray
    scores: pd.DataFrame

    def select(self, pairs: np.ndarray) -> Self:
        return dataclasses.replace(self, rows=self.rows[pairs], items=self.items[pairs], scores=self.scores.iloc[pairs])

    @property
    def ranks(self) -> np.ndarray:
        """From 1 within each history."""
        return sparse.ranges(np.bincount(self.rows))[1] + 1

    def best_first(self, scores: np.ndarray) -> np.ndarray:
        """The pairs' positions, ordered within each history by falling `scores`."""
        return np.lexsort((-scores, self.rows))


class Candidates:
    """Finds candidates by the items' neighbours and popularity.

    Args:
        log: The events to learn from.
        is_ordered: Whether their order means something.
        content_vectors: Of the items' attributes, if they have any.
        with_new_items: Whether items without events get the neighbours of those with like attributes.
        is_bounded: Whether one user counts only so much for a pair of items, and for all pairs together.
    """

    def __init__(
        self,
        log: Log,
        is_ordered: bool,
        content_vectors: np.ndarray | None = None,
        with_new_items: bool = True,
        is_bounded: bool = True,
    ) -> None:
        self.is_ordered, self.neighbours = is_ordered, Neighbours.of(log, is_ordered, is_bounded)
        self.has_events = self.neighbours.popularity > 0
        self.most_popular = np.argsort(-self.neighbours.popularity, kind="stable")
        self.vectors = self.neighbours.vectors
        if content_vectors is not None:
            if with_new_items and (stand_ins := content.stand_ins(content_vectors, self.has_events)) is not None:
                self.neighbours = self.neighbours.lent(stand_ins)
            self.vectors = self.neighbours.vectors | {"content": content_vectors}

    def shortlist(
        self,
        histories: Log,
        count: int,
        limits: Limits,
        personal: Callable[[sparse.Matrix], sparse.Matrix] = lambda popular: popular,
    ) -> Shortlist:
        """`count` items for each history, or as many as the `limits` leave. `personal` may rescore the popular ones."""
        profiles, ties, left_out = self._profiles(histories), self.neighbours.ties, limits.left_out(histories)

        def eligible(scores: sparse.Matrix) -> sparse.Matrix:
            return limits.applied(scores, left_out)

        sources = {
            "neighbours": profiles["recent"] @ ties["near" if self.is_ordered else "together"],
            "two_steps": sparse.largest(profiles["recent"] @ ties["links"], defaults.LINKS) @ ties["links"],
        }
        if self.is_ordered:
            sources["together"] = profiles["taste"] @ ties["together"]
        if limits.include_seen:
            sources["had"] = profiles["taste"]
        shares = dict.fromkeys(sources, defaults.OTHER_SHARE) | {"neighbours": defaults.LEADING_SHARE}
        votes = defaults.POPULAR_SHARE * _by_rank(eligible(personal(self._popular(left_out, count, limits))), count)
        votes = sum((shares[name] * _by_rank(eligible(scores), count) for name, scores in sources.items()), votes)
        chosen = sparse.largest(votes, count)

        rows = sparse.ranges(np.diff(chosen.indptr))[0]
        scores = self._scores(histories, profiles, sources, chosen)
        order = np.lexsort((-scores["share_of_best"] - scores["had"], rows))
        return Shortlist(histories, rows, chosen.indices[order], scores.take(order))

    def _profiles(self, histories: Log) -> Matrices:
        """`(histories, items)` matrices that look back from one event to many."""
        if not self.is_ordered:
            return dict.fromkeys(("recent", "taste"), histories.profile(defaults.PAIRED_EVENTS, 1.0))
        return {
            "last": histories.profile(1, 1.0),
            "recent": histories.profile(defaults.RECENT_EVENTS, defaults.DECAY),
            "taste": histories.profile(defaults.TASTE_EVENTS, defaults.TASTE_DECAY),
        }

    def _popular(self, left_out: sparse.Matrix, count: int, limits: Limits) -> sparse.Matrix:
        """So many of the most popular items that `count` remain for each history, or all that are its `only` ones."""
        items = self.most_popular[limits.allowed[self.most_popular]]
        rows, places = sparse.ranges(np.minimum(count + np.diff(left_out.indptr), len(items)))
        popular = sparse.from_entries(1 / (1 + places), rows, items[places], left_out.shape)
        if limits.has_only is None:
            return popular
        by_rank = (1 / (1 + self.most_popular.argsort())).astype(np.float32)
        return sparse.scaled(popular, rows=~limits.has_only) + sparse.scaled(limits.only, columns=by_rank)

    def _scores(self, histories: Log, profiles: Matrices, sources: Matrices, chosen: sparse.Matrix) -> pd.DataFrame:
        """What is known of each pair in `chosen`."""
        ties, popularity = self.neighbours.ties, self.neighbours.popularity
        rows, items = sparse.ranges(np.diff(chosen.indptr))[0], chosen.indices
        products, views = sources | {"had": profiles["taste"]}, [("taste", "taste"), ("content", "recent")]
        if self.is_ordered:
            products["after_recent"] = profiles["recent"] @ ties["after"]
            products["after_last"] = profiles["last"] @ ties["after"]
            products["before_last"] = profiles["last"] @ ties["before"]
            views += [("context", "recent"), ("context", "last"), ("content", "last")]
        scores = {name: sparse.values_at(product, chosen) for name, product in products.items()}

        for name, profile in views:
            if (vectors := self.vectors.get(name)) is not None:
                centres = sparse.of_unit_length(profiles[profile] @ vectors)
                column = name if name == profile else f"{name}_{profile}"
                scores[column] = np.einsum("pk,pk->p", centres[rows], vectors[items])

        best = np.full(chosen.shape[0], _TINY)
        np.maximum.at(best, rows, scores["neighbours"])
        scores["share_of_best"] = scores["neighbours"] / best[rows]
        scores["popularity"] = popularity[items]
        scores["history_length"] = histories.lengths[rows]
        totals = np.maximum(profiles["recent"].sum(axis=1), _TINY)
        scores["history_popularity"] = (profiles["recent"] @ np.log1p(popularity) / totals)[rows]
        return pd.DataFrame(scores, dtype=np.float32)


def _by_rank(scores: sparse.Matrix, count: int) -> sparse.Matrix:
    """1 / rank for the best `count` of each row."""
    best = sparse.largest(scores, count)
    best.data = (1 / (1 + sparse.ranges(np.diff(best.indptr))[1])).astype(np.float32)
    return best
