"""Fields with several values a row."""

import dataclasses
import warnings
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_ctr.exceptions import DataWarning
from keras_ctr.fields.arrays import Spec
from keras_ctr.fields.base import Field, fitted, require_count
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.forms import Bag, Bags, Form, Slot
from keras_ctr.fields.histograms import Histograms
from keras_ctr.fields.tally import Tallies
from keras_ctr.fields.vocabulary import VocabularyField
from keras_ctr.parsing import brackets
from keras_ctr.parsing.arrow_reader import ArrowReader
from keras_ctr.parsing.items import Items, flatten, holds_lists
from keras_ctr.parsing.reader import Reader
from keras_ctr.parsing.tokens import factorize, holds_numbers

_LARGE_WEIGHT = 1000


@dataclasses.dataclass(eq=False, kw_only=True)
class ListField(Field):
    """Reads lists, drops their missing items, cuts them, and pools what is left. An empty list is a missing value."""

    form: ClassVar[type[Form]] = Bags
    takes_lists: ClassVar[bool] = True
    keeps_last: ClassVar[bool] = False

    separator: str | None = None
    max_length: int = 256
    pooling: str = "mean"
    weights: Hashable | None = None

    from_text: bool = fitted(False)  # whether the export takes text to split, and not padded lists
    bracketed: bool = fitted(False, reading=True)  # whether that text is like `[3, 7]`

    def __post_init__(self) -> None:
        require_count("max_length", self.max_length)
        if self.pooling not in ("mean", "sum"):
            raise ValueError(f"`pooling` must be 'mean' or 'sum'. Received: pooling={self.pooling!r}")
        if self.separator == "":
            raise ValueError("`separator` must not be empty.")
        self.weights = None if self.weights is None else str(self.weights)

    @property
    def inputs(self) -> dict[str, Spec]:
        shape = (None,) if self.from_text else (None, None)
        weights = dict.fromkeys(self.side_columns, Spec(shape, "string" if self.from_text else "float64"))
        return {self.name: Spec(shape, "string")} | weights

    @property
    def side_columns(self) -> list[str]:
        return [] if self.weights is None else [str(self.weights)]

    def example(self) -> dict[str, Any]:
        """A list starts with a blank, since TensorFlow Serving may pad it with its tensor's first element."""
        value = self.vocabulary.commonest()
        cells = [value, "1" if value else ""] if self.from_text else [["", value], [0.0, 1.0]]
        return dict(zip(self.inputs, cells, strict=False))

    def prepare(self, sample: pd.DataFrame) -> None:
        column = sample[self.name]
        as_text = not holds_lists(column)
        if as_text and (separator := brackets.separator_in(factorize(column)[1])):
            self.separator, self.bracketed = separator, True
        self.from_text = as_text and self.separator is not None

    def encode(self, read: Reader) -> Bag:
        items = self._items(read)
        ids, weights = read.lookup(self.vocabulary, items.values), items.weights
        if self.pooling == "mean":
            totals = items.sums(abs(weights))
            weights = weights / items.spread(np.where(totals > 0, totals, 1))
        return Bag(items.padded(ids, self.vocabulary.missing_id), items.padded(weights.astype(np.float32), 1))

    def _items(self, read: Reader) -> Items:
        items = read.items(self.name, self.separator, self.bracketed, *self.side_columns)
        return items.where(items.places(from_end=self.keeps_last) < self.max_length)

    def factorize(self, frame: pd.DataFrame) -> tuple[np.ndarray, pa.Array]:
        """The items that count, and "" for each empty list."""
        items = self._items(ArrowReader(frame))
        codes, tokens = items.values
        if self.pooling == "sum" and np.abs(items.weights).max(initial=0) > _LARGE_WEIGHT:
            warnings.warn(
                f"Column {self.weights!r} has values above {_LARGE_WEIGHT:,}. They multiply the vectors as they are, "
                "which swamps the other fields: scale them to about 1.",
                DataWarning,
                stacklevel=2,
            )
        empty = len(frame) - np.count_nonzero(items.places() == 0)
        return np.append(codes, np.full(empty, len(tokens) - 1)), tokens

    def observe(self, frame: pd.DataFrame, tallies: Tallies) -> None:
        tallies.of(self.vocabulary).add(*self.factorize(frame))

    def histograms(self, frame: pd.DataFrame) -> Histograms:
        return self.vocabulary.histograms_of(*self.factorize(frame), len(frame))

    def is_one_cell(self, values: Any, candidates: int | None) -> bool:
        """Where cells are text, such as "war|drama", a list of texts may as well be a cell for each candidate."""
        if not super().is_one_cell(values, candidates):
            return False
        if not self.from_text:
            return True
        mark = "[" if self.bracketed else str(self.separator)
        if any(isinstance(value, str) and mark in value for value in values):
            return False
        return self.bracketed or self.keeps_last or len(values) != candidates


@dataclasses.dataclass(eq=False, kw_only=True)
class MultiValued(ListField, VocabularyField):
    """A set of values, such as genres or tags: cells that hold lists, text such as `[3, 7]`, or text with a separator.

    Args:
        separator: What stands between the values of a text cell.
        pooling: "mean" or "sum" of the values' vectors. With weights, the mean divides by the sum of their sizes.
        weights: The column that holds one weight for each value, in the same form.
        max_length: Only the first so many values of a cell count.
        interact: Whether the values of one cell also form pairs with each other, as the features of libFM do.
        min_count: As in `Categorical`.
        max_size: As in `Categorical`.

    Example:
        >>> from keras_ctr import FieldEncoder
        >>> encoder = FieldEncoder({"genres": MultiValued(separator="/")}).fit({"genres": ["war/drama", "drama"]})
        >>> encoder.transform({"genres": ["drama/war"]})["bag_0_weights"].tolist()
        [[0.5, 0.5]]
    """

    interact: bool = False

    def __post_init__(self) -> None:
        ListField.__post_init__(self)
        VocabularyField.__post_init__(self)

    def slot(self, positions: Mapping[str, int]) -> Slot:
        return super().slot(positions)._replace(interact=self.interact)

    def prepare(self, sample: pd.DataFrame) -> None:
        super().prepare(sample)
        self.from_numbers = holds_numbers(flatten(sample[self.name].head(1000), self.separator, self.bracketed)[0])

    def describe(self) -> str:
        split = ", in brackets" if self.bracketed else f", split at {self.separator!r}" if self.separator else ""
        return f"{super().describe()}{split}, {self.pooling} of the first {self.max_length:,} in a cell"


@dataclasses.dataclass(eq=False)
class Sequence(ListField):
    """A history, oldest first, whose values use the rows of another field: the items that a user has seen, say.

    Most models take the mean of its vectors. `DIN` weighs them against the shared field's value.

    Args:
        shares: The `Categorical` column whose rows it uses. The history's values join that vocabulary.
        max_length: Only the last so many values count.
        separator: As in `MultiValued`, like `pooling` and `weights`.

    Example:
        >>> from keras_ctr import FieldEncoder
        >>> encoder = FieldEncoder({"seen": Sequence("item")}).fit({"item": ["a", "b"], "seen": [["b"], ["c", "a"]]})
        >>> encoder.summary()["size"].tolist()
        [5, 0]
    """

    keeps_last: ClassVar[bool] = True

    shares: Hashable  # type: ignore[misc]  # the attributes before it are no positional arguments
    max_length: int = dataclasses.field(default=50, kw_only=True)

    shared: Any = fitted(saved=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.shares = str(self.shares)

    @property
    def vocabulary(self) -> VocabularyField:
        return self.shared

    @property
    def partners(self) -> list[str]:
        return [str(self.shares)]

    def link(self, fields: Mapping[str, Field]) -> None:
        self.shared = fields.get(str(self.shares))
        if not isinstance(self.shared, Categorical):
            raise ValueError(f"The sequence {self.name!r} shares {self.shares!r}, which is no Categorical field.")

    def slot(self, positions: Mapping[str, int]) -> Slot:
        return super().slot(positions)._replace(shares=positions[str(self.shares)])

    def prepare(self, sample: pd.DataFrame) -> None:
        super().prepare(sample)
        self.counts = np.empty(0, np.int64)

    def describe(self) -> str:
        return f"the last {self.max_length:,} values, on the rows of {self.shares!r}"
