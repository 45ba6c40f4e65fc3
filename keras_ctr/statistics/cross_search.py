"""Finds the pairs and triples of columns whose combinations say more about the label than their parts."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import expit, logit

from keras_ctr.fields.base import FEW_VALUES
from keras_ctr.parsing.tokens import combined
from keras_ctr.statistics import evidence
from keras_ctr.statistics.outcomes import Outcomes

# Many weak crosses beat a few strong ones, since their noise averages out. Each costs two inputs and a table.
_MOST_PAIRS, _MOST_TRIPLES = 36, 16
_FULL_BUDGET_ROWS = 150_000  # beyond which the budget shrinks: the table learns pairs itself, and cells cost memory
_SHARE_OF_NUMBERS = 0.25  # of the budget, for crosses of numbers alone, whose smooth effects a network finds better
_LEAST_EVIDENCE = 2.0  # odds of about 7 to 1; a false find does little harm, since its prior is strong
_MOST_COLUMNS = 32  # the search grows as their square

Places = tuple[int, ...]  # of a cross's parts, among the columns


def find_crosses(columns: Sequence[np.ndarray], are_ids: Sequence[bool], outcomes: Outcomes, rows: int) -> list[Places]:
    """Returns positions among `columns`, which hold ids or the bins of numbers, in a sample of `rows` rows."""
    search = _Search([combined(column) for column in columns], are_ids, outcomes)
    varied = [place for place, groups in enumerate(search.groups) if 0 < groups.max() < 0.9 * len(groups)]
    if len(varied) > _MOST_COLUMNS:
        varied = sorted(sorted(varied, key=lambda place: -search.evidence_for((place,)))[:_MOST_COLUMNS])
    if len(varied) < 2:
        return []
    budget = min(_FULL_BUDGET_ROWS / rows, 1)
    search.explain([(place,) for place in varied])
    pairs = search.choose(itertools.combinations(varied, 2), max(round(budget * _MOST_PAIRS), 4))
    most_triples = round(budget * _MOST_TRIPLES)
    triples = {tuple(sorted({*pair, third})) for pair in pairs[:most_triples] for third in varied if third not in pair}
    if not triples:
        return pairs
    search.explain(pairs)
    return pairs + search.choose(sorted(triples), most_triples)


class _Search:
    def __init__(self, groups: list[np.ndarray], are_ids: Sequence[bool], outcomes: Outcomes) -> None:
        self.groups, self.are_ids = groups, are_ids
        self.model = AdditiveModel(outcomes)
        self.evidence_for = functools.cache(lambda cross: self.model.evidence_for(self.any_cells(cross)))
        self.taken: set[int] = set()  # the ways of grouping the rows that the model has
        ids = [place for place, is_id in enumerate(are_ids) if is_id and groups[place].max() > FEW_VALUES]
        self.telling_ids = {place for place in ids if self.evidence_for((place,)) > 2 * _LEAST_EVIDENCE}

    def cells(self, cross: Places) -> np.ndarray:
        return combined(*(self.groups[place] for place in cross))

    def any_cells(self, cross: Places) -> np.ndarray:
        """`cells` under numbers with gaps, which are quicker to find while they are few."""
        parts = [self.groups[place] for place in cross]
        sizes = [int(part.max()) + 1 for part in parts]
        return np.ravel_multi_index(parts, sizes) if math.prod(sizes) <= 2 * len(parts[0]) else self.cells(cross)

    def explain(self, crosses: list[Places]) -> None:
        """Adds them to the model, so that further ones must say something new."""
        columns = [self.cells(cross) for cross in crosses]
        self.taken |= {hash(column.tobytes()) for column in columns}
        self.model.add(columns)
        self.evidence_for.cache_clear()

    def gain(self, cross: Places) -> float:
        """Residuals keep a little of every effect, so a cross is ranked by how far it beats its parts."""
        return self.evidence_for(cross) - max(map(self.evidence_for, itertools.combinations(cross, len(cross) - 1)))

    def is_credible(self, cross: Places) -> bool:
        """A cross of ids has too few rows a cell to prove itself, so it is enough that each of its parts matters."""
        return set(cross) <= self.telling_ids or self.evidence_for(cross) > _LEAST_EVIDENCE

    def choose(self, candidates: Iterable[Places], most: int) -> list[Places]:
        credible = [cross for cross in candidates if self.is_credible(cross)]
        chosen: list[Places] = []
        room_for_numbers = _SHARE_OF_NUMBERS * most
        for cross in sorted(credible, key=self.gain, reverse=True):
            if len(chosen) == most:
                break
            has_ids = any(self.are_ids[place] for place in cross)
            grouping = hash(self.cells(cross).tobytes())
            if grouping not in self.taken and (has_ids or room_for_numbers > 0):
                self.taken.add(grouping)
                chosen.append(cross)
                room_for_numbers -= not has_ids
        return chosen


class AdditiveModel:
    """Logistic regression on ordered label rates. Its residuals are those of rows that it had not seen."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.outcomes, rows = outcomes, len(outcomes.trials)
        self.steps = evidence.steps_of(outcomes)
        self.features = np.ones((rows, 1))
        self.weights = np.array([logit(outcomes.mean)])
        self.predictions = expit(self.features @ self.weights)

    def evidence_for(self, groups: np.ndarray) -> float:
        return evidence.effect_on(groups, self.outcomes, self.predictions).evidence

    def add(self, columns: list[np.ndarray]) -> None:
        rates = [evidence.ordered_rates(groups, self.outcomes, self.steps) for groups in columns]
        self.features = np.column_stack([self.features, *rates])
        self.weights = np.append(self.weights, np.zeros(len(columns)))
        penalized = np.arange(len(self.weights)) > 0
        for _ in range(5):  # damped steps of Newton's method
            p = self.predictions
            gradient = self.features.T @ self.outcomes.residuals(p) - penalized * self.weights
            curvature = (self.features.T * self.outcomes.variances(p)) @ self.features + np.eye(len(self.weights))
            self.weights += 0.8 * np.linalg.solve(curvature, gradient)
            self.predictions = expit(self.features @ self.weights)
