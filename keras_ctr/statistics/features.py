"""Label statistics: how often each value, and each combination of some columns, occurred, and how often it clicked."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy.special import logit

from keras_ctr.fields import schema
from keras_ctr.fields.base import Field, Key, Quick, Server, fitted, joint_server
from keras_ctr.fields.forms import Features, Form, Slot
from keras_ctr.fields.integer_index import IntegerIndex
from keras_ctr.fields.onnx import tables
from keras_ctr.fields.onnx.graph import Value, concatenate, repeated, stack, where
from keras_ctr.fields.onnx.inputs import RawInputs
from keras_ctr.fields.request import Request
from keras_ctr.statistics import evidence
from keras_ctr.statistics.cells import Cells
from keras_ctr.statistics.cross_search import find_crosses
from keras_ctr.statistics.outcomes import Outcomes, Scale

GROUP = 16  # features that make one field for the network, as many as the default vector has room for
_COUNT_SCALE = 0.5  # counts say less than rates, and a network learns single cells by heart from them
# In ONNX, up to these sizes a matrix product gives the cells' codes, and a table their features. Both are quicker.
_FEW_PARTS, _MOST_TABULATED = 24, 1_000_000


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


@dataclasses.dataclass(frozen=True, eq=False)
class Statistics:
    """Turns a row into features: a rate for each key, a count for most, and the rank of each number.

    A key is one column's value, or a cross of two or three. Its rate is a logit, shrunken towards the mean label by
    a prior that is fitted for that key.

    Attributes:
        sources: Fields that read the columns. Their `keys`, in order, are the parts.
        keys: For each key, the positions of its parts.
        priors: For each key, as how many trials its prior counts.
        centres: For each key, the mean of its log count, whose deviation is in `spreads`.
        mean: The mean click rate.
        scale: By which labels count as trials and clicks.
        label: The name of the label, if it was the first of several.
    """

    sources: list[Field]
    keys: list[list[int]]
    priors: np.ndarray
    centres: np.ndarray
    spreads: np.ndarray
    mean: float
    cells: Cells = dataclasses.field(default_factory=Cells)
    scale: Scale = Scale()  # noqa: RUF009  (it is frozen)
    label: str | None = None

    @classmethod
    def design(cls, sources: list[Field], sample: pd.DataFrame, outcomes: Outcomes, rows: int) -> Statistics:
        """Chooses the keys and their priors from a sample of `rows` rows. The cells are still empty."""
        for source in sources:
            source.choose_keys(sample, outcomes)
        sources = [source for source in sources if source.keys()]
        parts = [key for source in sources for key in source.keys()]  # noqa: SIM118  (a field is no dict)
        columns = _part_values(sources, sample).astype(np.int64).T
        varied = [place for place, part in enumerate(parts) if not part.is_share and np.ptp(columns[place])]
        crossable = [place for place in varied if parts[place].crossed]
        keys = [[place] for place in varied if parts[place].rated]
        are_ids = [parts[place].counted for place in crossable]
        crosses = find_crosses(list(columns[crossable]), are_ids, outcomes, rows)
        keys += [[crossable[n] for n in cross] for cross in crosses]

        groups = [evidence.combined(*columns[key]) for key in keys]
        priors = [evidence.prior_trials(group, outcomes) for group in groups]
        others = [np.maximum(np.bincount(group, outcomes.trials)[group] - outcomes.trials, 0) for group in groups]
        counts = [np.log1p(trials * rows / len(sample)) for trials in others]
        centres, spreads = [count.mean() for count in counts], [max(count.std(), 0.5) for count in counts]
        return cls(sources, keys, np.array(priors), np.array(centres), np.array(spreads), outcomes.mean)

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
    def _hashes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A cell's code is `salt + Σ factor · id` over three parts, which stays below 2⁶³ for ids below 2²²."""
        places, factors = np.zeros((2, len(self.keys), 3), np.int64)
        numbers = np.arange(1, 4 * len(self.keys) + 1, dtype=np.uint64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 0x9E3779B97F4A7C15)):
            numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)  # after SplitMix64
        draws = numbers.reshape(-1, 4)
        for row, key in enumerate(self.keys):
            places[row, : len(key)] = key
            factors[row, : len(key)] = draws[row, : len(key)] >> np.uint64(25)
        return places, factors, (draws[:, 3] >> np.uint64(4)).astype(np.int64)

    @property
    def names(self) -> list[str]:
        """Of the keys."""
        return [" × ".join(self._parts[p][0] + self._parts[p][1].suffix for p in key) for key in self.keys]

    @property
    def width(self) -> int:
        """The number of features, with the zeros that fill the last group."""
        return -((len(self.keys) + len(self._counted) + len(self._shares)) // -GROUP) * GROUP

    @functools.cached_property
    def groups(self) -> list[Field]:
        """The features as fields of the model."""
        hidden_with = [[self._parts[p][0] for p in key if self._parts[p][1].can_be_new] for key in self.keys]
        names, blanks = self.names, self._count_features(np.zeros(len(self.keys)))
        features = [(f"rate of {name}", hidden, 0.0) for name, hidden in zip(names, hidden_with, strict=True)]
        features += [
            (f"count of {names[k]}", hidden_with[k], float(b)) for k, b in zip(self._counted, blanks, strict=True)
        ]
        features += [(f"rank of {self._parts[place][0]}", [], 0.0) for place in self._shares]
        features += [("", [], 0.0)] * (self.width - len(features))
        groups: list[Field] = []
        for start in range(0, self.width, GROUP):
            group = StatisticsGroup()
            group.name, group.counts = f"(statistics {len(groups) + 1})", np.ones(GROUP, np.int64)
            group.features, group.hidden_with, group.blanks = map(
                list, zip(*features[start : start + GROUP], strict=True)
            )
            groups.append(group)
        return groups

    def read(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The code of each row's cell for each key, and the features that need no cell."""
        return self._read_values(_part_values(self.sources, frame))

    def _read_values(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places, factors, salts = self._hashes
        ids = values.astype(np.int64)
        codes = salts + (ids.T[places.T] * factors.T[..., None]).sum(axis=0).T
        shares = values[:, self._shares]
        return codes, logit(np.where(shares > 0, shares, 0.5))

    def rates(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The first features, one for each key."""
        return evidence.shrunken_logit(sums, counts, self.mean, self.priors)

    def _count_features(self, counts: np.ndarray) -> np.ndarray:
        standard = (np.log1p(counts) - self.centres) / self.spreads
        return _COUNT_SCALE * standard[..., self._counted]

    def fill(self, features: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """A copy of `features` with the rates and counts of these totals, `(rows, keys)`."""
        features, keys = features.copy(), len(self.keys)
        features[:, :keys] = self.rates(sums, counts)
        features[:, keys : keys + len(self._counted)] = self._count_features(counts)
        return features

    def encode(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The features from all rows that the cells hold, and each row's cells."""
        codes, ranks = self.read(frame)
        found = self.cells.find(codes)
        return self._features(found, ranks), found

    def _features(self, found: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        features, first = np.zeros((len(found), self.width), np.float32), len(self.keys) + len(self._counted)
        features[:, first : first + ranks.shape[1]] = ranks
        return self.fill(features, self.cells.sums[found], self.cells.counts[found])

    def quick_encoder(self) -> Quick:
        """The features of `encode`, for a `Request`."""
        sources = [(source, source.quick_encoder()) for source in self.sources]
        find = IntegerIndex(self.cells.codes)  # its -1 is the last cell, that of unseen values

        def encode(request: Request) -> np.ndarray:
            values = [value for source, read in sources for value in source.key_values(read(request))]
            codes, ranks = self._read_values(np.array(values, float).T)
            return self._features(find(codes.T.ravel()).reshape(codes.T.shape).T, ranks)

        return encode

    def server(self, lookups: list[tf.Module]) -> Server:
        """The features of `encode`, in TensorFlow."""
        serve_sources = joint_server(self.sources, lookups)
        places, factors, salts = self._hashes
        totals = np.stack([self.cells.sums, self.cells.counts], axis=1)

        def serve(inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
            encoded = tf.nest.map_structure(lambda tensor: tf.cast(tensor, tf.float64), serve_sources(inputs))
            pairs = zip(self.sources, encoded, strict=True)
            values = tf.stack([value for source, part in pairs for value in source.key_values(part)], axis=1)
            codes = salts + tf.reduce_sum(tf.gather(tf.cast(values, tf.int64), places, axis=1) * factors, axis=2)
            table = tf.constant(self.cells.codes)
            found = tf.reshape(tf.searchsorted(table, tf.reshape(codes, [-1])), tf.shape(codes))
            found = tf.where(tf.equal(tf.gather(table, found), codes), found, len(totals) - 1)
            sums, counts = tf.unstack(tf.cast(tf.gather(totals, found), tf.float64), 2, axis=2)
            rates = _logit_tensor((sums + self.priors * self.mean) / (counts + self.priors)) - logit(self.mean)
            standard = tf.gather((tf.math.log1p(counts) - self.centres) / self.spreads, self._counted, axis=1)
            shares = tf.gather(values, self._shares, axis=1)
            ranks = _logit_tensor(tf.where(shares > 0, shares, np.float64(0.5)))
            features = tf.cast(tf.concat([rates, _COUNT_SCALE * standard, ranks], axis=1), tf.float32)
            return tf.pad(features, [[0, 0], [0, self.width - features.shape[1]]])

        return serve

    def encode_onnx(self, inputs: RawInputs) -> Value:
        """The features of `encode`, in ONNX. Each is first a row of its matrix, which is quickest to work on."""
        values = [value for source in self.sources for value in source.key_values(source.encode_onnx(inputs))]
        blocks = self._cell_features_onnx(values) if self.keys else []
        if len(self._shares):
            shares = stack([values[place].astype(np.float64) for place in self._shares])
            shares = where(shares > 0, shares, 0.5)
            blocks.append((shares / (1 - shares)).op("Log").astype(np.float32))
        if filling := self.width - len(self.keys) - len(self._counted) - len(self._shares):
            blocks.append(repeated(np.zeros(filling, np.float32), values[0]).op("Transpose"))
        return concatenate(blocks).op("Transpose")

    def _codes_onnx(self, values: list[Value]) -> Value:
        """`(keys, B)`."""
        places, factors, salts = self._hashes
        used, places = np.unique(places, return_inverse=True)
        ids, places = [values[place].astype(np.int64) for place in used], places.reshape(factors.shape)
        if len(used) > _FEW_PARTS:
            return sum(stack(ids)[places[:, n]] * factors[:, n, None] for n in range(3)) + salts[:, None]
        matrix = np.zeros((len(self.keys), len(used)), np.int64)
        np.add.at(matrix, (np.arange(len(matrix))[:, None], places), factors)
        return ids[0].alike(np.column_stack([matrix, salts])).op("MatMul", stack([*ids, repeated(np.int64(1), ids[0])]))

    def _cell_features_onnx(self, values: list[Value]) -> list[Value]:
        """The rates and the counts, as `(features, B)`. Cells with equal totals share their numbers."""
        (sums, counts), kinds = np.unique([self.cells.sums, self.cells.counts], axis=1, return_inverse=True)
        found = tables.look_up(self.cells.codes, kinds.ravel(), self._codes_onnx(values), kinds.ravel()[-1])
        if len(sums) * len(self.keys) <= _MOST_TABULATED:
            rates = tables.take_along_rows(self.rates(sums[:, None], counts[:, None]).T, found)
            counted = tables.take_along_rows(self._count_features(counts[:, None]).T, found[self._counted])
        else:
            hits, misses = tables.take_rows(sums, found), tables.take_rows(counts - sums, found)
            odds = (hits + self.priors[:, None] * self.mean) / (misses + self.priors[:, None] * (1 - self.mean))
            rates = odds.op("Log") - logit(self.mean)
            standard = (tables.take_rows(np.log1p(counts), found) - self.centres[:, None]) / self.spreads[:, None]
            counted = _COUNT_SCALE * standard[self._counted]
        return [rates, counted] if len(self._counted) else [rates]

    def replace(self, **changes: Any) -> Statistics:
        return dataclasses.replace(self, **changes)

    def linked(self, fields: Sequence[Field]) -> Statistics:
        """With copies of the sources, which find their partners among `fields`."""
        sources, by_name = [copy.copy(source) for source in self.sources], {field.name: field for field in fields}
        for source in sources:
            source.link(by_name)
        return self.replace(sources=sources)

    def to_data(self) -> dict[str, Any]:
        numbers = {name: getattr(self, name).tolist() for name in ("priors", "centres", "spreads")}
        sources = [schema.to_data(source) for source in self.sources]
        labels = {"mean": self.mean, "scale": dataclasses.asdict(self.scale), "label": self.label}
        return numbers | labels | {"sources": sources, "keys": self.keys, "cells": self.cells.to_data()}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Statistics:
        priors, centres, spreads = (np.array(data[name], float) for name in ("priors", "centres", "spreads"))
        sources = [schema.from_data(source) for source in data["sources"]]
        cells, scale = Cells.from_data(data["cells"]), Scale(**data.get("scale", {}))
        return cls(sources, data["keys"], priors, centres, spreads, data["mean"], cells, scale, data.get("label"))


def _part_values(sources: Sequence[Field], frame: pd.DataFrame) -> np.ndarray:
    """`(rows, parts)`."""
    return np.stack([value for s in sources for value in s.key_values(s.encode(frame))], axis=1, dtype=float)


def _logit_tensor(p: tf.Tensor) -> tf.Tensor:
    return tf.math.log(p / (1 - p))
