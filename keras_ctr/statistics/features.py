"""Label statistics: how often each value, and each combination of some columns, occurred, and how often it clicked."""

import copy
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np
import pandas as pd
from scipy.special import logit

from keras_ctr.fields import schema
from keras_ctr.fields.base import Field, Key, fitted
from keras_ctr.fields.forms import Features, Form, Slot
from keras_ctr.fields.sources import Source
from keras_ctr.parsing.arrow_reader import ArrowReader
from keras_ctr.parsing.reader import Array, Reader
from keras_ctr.parsing.tokens import combined
from keras_ctr.statistics import evidence
from keras_ctr.statistics.cells import Cells
from keras_ctr.statistics.cross_search import find_crosses
from keras_ctr.statistics.outcomes import Outcomes, Scale

GROUP = 16  # features that make one field for the network, as many as the default vector has room for
_COUNT_SCALE = 0.5  # counts say less than rates, and a network learns single cells by heart from them


@dataclasses.dataclass(eq=False)
class StatisticsGroup(Field):
    """`GROUP` features as one field of the model. Each has a row of the table, and they add up by their values."""

    form: ClassVar[type[Form]] = Features
    has_column: ClassVar[bool] = False

    features: list[str] = fitted()
    hidden_with: list[list[str]] = fitted()
    blanks: list[float] = fitted()

    def slot(self, positions: Mapping[str, int]) -> Slot:
        hidden_with = [[positions[name] for name in names] for names in self.hidden_with]
        return super().slot(positions)._replace(hidden_with=hidden_with, blanks=self.blanks)

    def shares_of_use(self) -> np.ndarray:
        """Each row is used by every example."""
        return np.ones(self.size)

    def meaning(self) -> list[Any]:
        return [np.frombuffer("\n".join(self.features).encode(), np.uint8)]

    def client_facts(self) -> dict[str, Any]:
        return {}


class _Hashing(NamedTuple):
    """A cell's code is `salt + Σ factor · id` over three parts, which stays below 2⁶³ for ids below 2²²."""

    used: list[int]  # the parts that some key has
    places: np.ndarray  # among those, `(3, keys)`
    factors: np.ndarray  # `(3, keys, 1)`
    salts: np.ndarray  # `(keys, 1)`


@dataclasses.dataclass(frozen=True, eq=False)
class Statistics:
    """Turns a row into features: a rate for each key, a count for most, and the rank of each number.

    A key is one column's value, or a cross of two or three. Its rate is a logit, shrunken towards the mean label by
    a prior that is fitted for that key.

    Attributes:
        sources: Fields that read the columns. Their `keys`, in order, are the parts.
        keys: For each key, the positions of its parts.
        priors: For each key, as how many trials its prior counts.
        centres: For each key, the mean of its log count. Training's counts lie about `spreads` away from it.
        mean: The mean click rate.
        scale: By which labels count as trials and clicks.
        label: The name of the label, if it was the first of several.
    """

    sources: list[Source]
    keys: list[list[int]]
    priors: np.ndarray
    centres: np.ndarray
    spreads: np.ndarray
    mean: float
    cells: Cells = dataclasses.field(default_factory=Cells)
    scale: Scale = Scale()  # noqa: RUF009  (it is frozen)
    label: str | None = None

    @classmethod
    def design(cls, sources: list[Source], sample: pd.DataFrame, outcomes: Outcomes, rows: int) -> Self:
        """Chooses the keys and their priors from a sample of `rows` rows. The cells are still empty."""
        for source in sources:
            source.choose_keys(sample, functools.partial(evidence.telling, outcomes=outcomes))
        sources = [source for source in sources if source.keys()]
        parts = [key for source in sources for key in source.keys()]  # noqa: SIM118  (a field is no dict)
        columns = np.array(part_values(sources, ArrowReader(sample)), np.int64)
        varied = [place for place, part in enumerate(parts) if not part.is_share and np.ptp(columns[place])]
        crossable = [place for place in varied if parts[place].crossed]
        keys = [[place] for place in varied if parts[place].rated]
        are_ids = [parts[place].counted for place in crossable]
        crosses = find_crosses(list(columns[crossable]), are_ids, outcomes, rows)
        keys += [[crossable[n] for n in cross] for cross in crosses]

        groups = [combined(*columns[key]) for key in keys]
        priors = [evidence.prior_trials(group, outcomes) for group in groups]
        scales = [_count_scale(group, outcomes, rows / len(sample)) for group in groups]
        centres, spreads = np.reshape(scales, (-1, 2)).T
        return cls(sources, keys, np.array(priors), centres, spreads, outcomes.mean)

    @functools.cached_property
    def _parts(self) -> list[tuple[str, Key]]:
        return [(source.name, key) for source in self.sources for key in source.keys()]  # noqa: SIM118

    @functools.cached_property
    def _counted(self) -> np.ndarray:
        return np.flatnonzero([any(self._parts[place][1].counted for place in key) for key in self.keys])

    @functools.cached_property
    def _shares(self) -> np.ndarray:
        return np.flatnonzero([key.is_share for _, key in self._parts])

    @functools.cached_property
    def _hashing(self) -> _Hashing:
        places, factors = np.zeros((2, 3, len(self.keys)), np.int64)
        numbers = np.arange(1, 4 * len(self.keys) + 1, dtype=np.uint64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 0x9E3779B97F4A7C15)):
            numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)  # after SplitMix64
        draws, used = numbers.reshape(-1, 4), sorted({place for key in self.keys for place in key}) or [0]
        for number, key in enumerate(self.keys):
            places[: len(key), number] = np.searchsorted(used, key)
            factors[: len(key), number] = draws[number, : len(key)] >> np.uint64(25)
        return _Hashing(used, places, factors[..., None], (draws[:, 3:] >> np.uint64(4)).astype(np.int64))

    @property
    def names(self) -> list[str]:
        """Of the keys."""
        return [" × ".join(self._parts[p][0] + self._parts[p][1].suffix for p in key) for key in self.keys]

    @functools.cached_property
    def _filling(self) -> int:
        """The number of zeros that fill the last group."""
        return -(len(self.keys) + len(self._counted) + len(self._shares)) % GROUP

    @property
    def width(self) -> int:
        return len(self.keys) + len(self._counted) + len(self._shares) + self._filling

    @functools.cached_property
    def groups(self) -> list[Field]:
        """The features as fields of the model."""
        hidden_with = [[self._parts[p][0] for p in key if self._parts[p][1].can_be_new] for key in self.keys]
        names, blanks = self.names, self._count_features(np.zeros((len(self.keys), 1)))[:, 0]
        features = [(f"rate of {name}", hidden, 0.0) for name, hidden in zip(names, hidden_with, strict=True)]
        features += [(f"count of {names[k]}", hidden_with[k], float(blanks[n])) for n, k in enumerate(self._counted)]
        features += [(f"rank of {self._parts[place][0]}", [], 0.0) for place in self._shares]
        features += [("", [], 0.0)] * self._filling
        groups: list[Field] = []
        for start in range(0, self.width, GROUP):
            group = StatisticsGroup()
            group.name, group.counts = f"(statistics {len(groups) + 1})", np.ones(GROUP, np.int64)
            own = features[start : start + GROUP]
            group.features, group.hidden_with, group.blanks = map(list, zip(*own, strict=True))
            groups.append(group)
        return groups

    def encode(self, read: Reader) -> tuple[Array, Array]:
        """The features from all rows that the cells hold, `(rows, width)`; and each row's cells, `(rows, keys)`."""
        values = part_values(self.sources, read)
        found = read.find(self.cells.codes, self.codes(read, values))
        sums, counts = read.take(self.cells.sums, found), read.take(self.cells.counts, found)
        rates = evidence.shrunken_logit(sums, counts, self.mean, self.priors.astype(read.precision)[:, None])
        if self.cells.pending is not None:
            counts = read.take(self.cells.counts_with_pending, found)
        blocks = [rates, self._count_features(counts, read.precision)]  # each `(features, rows)`, which is quickest
        if len(self._shares):
            shares = read.stack([values[place] for place in self._shares], 0, read.precision)
            blocks.append(logit(np.where(shares > 0, shares, 0.5)))
        blocks = [block.astype(np.float32) for block in blocks]
        blocks.append(np.zeros_like(values[0], np.float32)[None][np.zeros(self._filling, int)])
        return np.concatenate(blocks).T, found.T

    def codes(self, read: Reader, values: list[Array]) -> Array:
        """From the `part_values` to the code of each row's cell for each key, `(keys, rows)`."""
        used, places, factors, codes = self._hashing
        ids = read.stack([values[place] for place in used], 0, np.int64)
        for place, factor in zip(places, factors, strict=True):
            codes = codes + factor * ids[place]
        return codes

    def _count_features(self, counts: Array, precision: type[np.floating] = np.float64) -> Array:
        centres, spreads = (array[self._counted, None].astype(precision) for array in (self.centres, self.spreads))
        return (np.log1p(counts[self._counted]) - centres) / (spreads / _COUNT_SCALE)

    def fill(self, features: np.ndarray, sums: np.ndarray, trials: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """A copy of `features` with the rates `sums / trials` and with the `counts`, all `(rows, keys)`."""
        features, keys = features.copy(), len(self.keys)
        features[:, :keys] = evidence.shrunken_logit(sums, trials, float(self.mean), self.priors.astype(np.float32))
        features[:, keys : keys + len(self._counted)] = self._count_features(counts.T, np.float32).T
        return features

    def linked(self, fields: Sequence[Field]) -> Self:
        """With copies of the sources, which find their partners among `fields`."""
        sources, by_name = [copy.copy(source) for source in self.sources], {field.name: field for field in fields}
        for source in sources:
            source.link(by_name)
        return dataclasses.replace(self, sources=sources)

    def to_data(self) -> dict[str, Any]:
        numbers = {name: getattr(self, name).tolist() for name in ("priors", "centres", "spreads")}
        sources = [schema.to_data(source) for source in self.sources]
        labels = {"mean": self.mean, "scale": dataclasses.asdict(self.scale), "label": self.label}
        return numbers | labels | {"sources": sources, "keys": self.keys, "cells": self.cells.to_data()}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        priors, centres, spreads = (np.array(data[name], float) for name in ("priors", "centres", "spreads"))
        sources = [cast(Source, schema.from_data(source)) for source in data["sources"]]
        cells, scale = Cells.from_data(data["cells"]), Scale(**data.get("scale", {}))
        return cls(sources, data["keys"], priors, centres, spreads, data["mean"], cells, scale, data.get("label"))


def part_values(sources: Sequence[Source], read: Reader) -> list[Array]:
    return [values for source in sources for values in source.key_values(source.encode(read))]


def _count_scale(groups: np.ndarray, outcomes: Outcomes, growth: float) -> tuple[float, float]:
    """The centre is that of the counts in service. A log's training rows meet smaller ones, so they set the spread."""
    served = np.maximum(np.bincount(groups, outcomes.trials)[groups] - outcomes.trials, 0)
    met = served if outcomes.periods is None else evidence.sums_before(groups, outcomes.trials, outcomes.periods)
    centre = np.log1p(growth * served).mean()
    spread = np.sqrt(np.mean((np.log1p(growth * met) - centre) ** 2))
    return centre, max(spread, 0.5)
