import dataclasses
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from keras_ctr.fields import histograms
from keras_ctr.fields.arrays import Spec
from keras_ctr.fields.base import MISSING, RESERVED, Field, fitted, floats
from keras_ctr.fields.forms import Form, Mixture
from keras_ctr.fields.histograms import Histograms
from keras_ctr.parsing.reader import Array, Reader
from keras_ctr.parsing.vectors import read_components, read_vectors

_FURTHEST = 10  # standard deviations; a wild value counts as that far out
_COMPARED_COMPONENTS = 8  # by drift
_COMPONENT_EDGES = (-2, -1, -0.5, 0, 0.5, 1, 2)  # in standard deviations, like the next
_LENGTH_EDGES = (0.25, 0.5, 0.8, 1, 1.25, 2, 4)


@dataclasses.dataclass(eq=False)
class Vector(Field):
    """Floats of one length, such as a sentence embedding. A learned linear map makes them the field's vector.

    So they take part in pairs like any field, and an item that training never saw is scored by its content. Each
    component is standardised, so none needs scaling. A cell that is empty, or all NaN, is missing.

    Example:
        >>> from keras_ctr import FieldEncoder
        >>> FieldEncoder().fit({"content": np.random.rand(50, 3)}).summary().loc["content", ["kind", "note"]].tolist()
        ['Vector', '3 numbers']
    """

    form: ClassVar[type[Form]] = Mixture
    takes_lists: ClassVar[bool] = True

    dtype: str = fitted("float64")
    means: np.ndarray = fitted(load=floats)
    deviations: np.ndarray = fitted(load=floats)

    @property
    def inputs(self) -> dict[str, Spec]:
        return {self.name: Spec((None, len(self.means)), "float64")}

    def prepare(self, sample: pd.DataFrame) -> None:
        lengths = read_components(sample[self.name].head(1000))[1]
        if not lengths.any():
            lengths = read_components(sample[self.name])[1]
        if not lengths.any():
            raise ValueError(f"Column {self.name!r} holds no vector.")
        vectors = read_vectors(sample[self.name], int(np.bincount(lengths[lengths > 0]).argmax()))
        vectors = vectors[~np.isnan(vectors[:, 0])] if np.isfinite(vectors).any() else np.nan_to_num(vectors)
        self.means, deviations = vectors.mean(axis=0), vectors.std(axis=0)
        self.deviations = np.where(deviations > 1e-9 * np.abs(self.means), deviations, 1)

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        missing = np.isnan(read_vectors(frame[self.name], len(self.means))[:, 0]).sum()
        return np.array([0, missing, *[len(frame) - missing] * len(self.means)])

    @property
    def missing_share(self) -> float:
        return self.counts[MISSING] / (self.counts[MISSING] + self.counts[RESERVED])

    def encode(self, read: Reader) -> Array:
        vectors = read.vectors(self.name, len(self.means))
        weights = (self._standardised(vectors) * self._scale).astype(np.float32)
        weights = np.concatenate([np.zeros_like(weights[:, :1])] * RESERVED + [weights], axis=1)
        return np.where(np.isnan(vectors[:, :1]), np.eye(1, self.size, self.missing_id, np.float32), weights)

    def _standardised(self, vectors: Array) -> Array:
        return np.clip((vectors - self.means) / self.deviations, -_FURTHEST, _FURTHEST)

    def is_one_cell(self, values: Any, candidates: int | None) -> bool:
        """Texts such as "[0.1, 0.2]" are cells themselves, and so is `None`."""
        are_cells = len(values) > 0 and all(isinstance(value, str | None) for value in values)
        return super().is_one_cell(values, candidates) and not are_cells

    @property
    def _scale(self) -> float:
        """It gives the weights a length of about 1, as one id has."""
        return len(self.means) ** -0.5

    def l2_scales(self) -> float:
        return self._scale

    def meaning(self) -> list[Any]:
        return [self.means, self.deviations]

    def example(self) -> dict[str, Any]:
        return {self.name: self.means.tolist()}

    def describe(self) -> str:
        return f"{len(self.means):,} numbers"

    def histograms(self, frame: pd.DataFrame) -> Histograms:
        vectors = read_vectors(frame[self.name], len(self.means))
        standard = self._standardised(vectors[~np.isnan(vectors[:, 0])])
        found = {"missing": histograms.share(len(frame) - len(standard), len(frame))}
        found["size"] = histograms.binned(np.sqrt(np.mean(standard**2, axis=1)), _LENGTH_EDGES)
        for number, values in enumerate(standard.T[:_COMPARED_COMPONENTS]):
            found[f"component {number}"] = histograms.binned(values, _COMPONENT_EDGES)
        return found

    def draw(self, rows: int, rng: np.random.Generator) -> list[np.ndarray]:
        return [self.means] * rows
