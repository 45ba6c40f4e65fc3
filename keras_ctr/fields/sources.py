"""What a field offers to label statistics."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from keras_ctr.fields.base import Field, Key
from keras_ctr.parsing.reader import Array

MOST_KEYED_VALUES = 1_000_000  # of a column

# From the bins that are known anyway, and further ones by their scale, to the scales that the labels follow.
Telling = Callable[[np.ndarray, Mapping[int, np.ndarray]], list[int]]


@dataclasses.dataclass(eq=False)
class Source(Field):
    """A field that can read a column for label statistics. By default its one key is its id."""

    def reading_like(self, other: Field) -> Self:
        """Makes this field read the column of `other`, in the same type."""
        self.name, self.dtype = other.name, other.dtype
        return self

    def choose_keys(self, sample: pd.DataFrame, telling: Telling) -> None:
        """Lets the labels decide which `keys` it has."""

    def keys(self) -> list[Key]:
        return [Key(can_be_new=True)]

    def key_values(self, encoded: Any) -> list[Array]:
        """From what `encode` gave to one number a row for each key."""
        return [encoded]
