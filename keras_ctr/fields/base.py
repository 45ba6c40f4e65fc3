"""What all field kinds have in common."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from keras_ctr._legacy import frame_kinds
from keras_ctr.fields import histograms
from keras_ctr.fields.arrays import Spec
from keras_ctr.fields.forms import Form, Ids, Slot
from keras_ctr.fields.histograms import Histograms
from keras_ctr.fields.tally import Tallies
from keras_ctr.parsing.arrow_reader import ArrowReader
from keras_ctr.parsing.errors import BadValueError as BadValueError  # for a user's kind, like the next
from keras_ctr.parsing.errors import refuse as refuse
from keras_ctr.parsing.reader import Reader, Tokens
from keras_ctr.parsing.vocabulary import MISSING, RESERVED, UNKNOWN

FEW_VALUES = 12  # up to which a row for each loses nothing

KINDS: dict[str, type[Field]] = {}  # by the name that a saved model gives them


class Key(NamedTuple):
    """Something about a column's value that label statistics can use."""

    suffix: str = ""  # of the column's name
    rated: bool = True  # whether its values get statistics of their own
    crossed: bool = True  # whether it may be part of a cross
    counted: bool = True  # whether it tells anything how often a value occurs
    can_be_new: bool = False  # whether it goes when id dropout takes its field's value
    is_share: bool = False  # whether it is no id but a number from 0 to 1, which the model takes as it is


def require_count(name: str, value: int | None) -> None:
    if value is not None and not (isinstance(value, int | np.integer) and value >= 1):
        raise ValueError(f"`{name}` must be a whole number of at least 1. Received: {name}={value!r}")


def fitted(
    default: Any = None,
    load: Callable[[Any], Any] | None = None,
    saved: bool = True,
    reading: bool = False,
    optional: bool = False,
) -> Any:
    """Declares an attribute that fitting sets.

    It is saved as JSON, and `load` turns that back into an array. One that says how the column is read (`reading`)
    stays, like an option, when the field is fitted anew. An `optional` one is not saved while it is `None`.
    """
    metadata = {"load": load, "saved": saved, "reading": reading, "optional": optional}
    return dataclasses.field(default=default, init=False, repr=False, metadata=metadata)


def floats(values: Any) -> np.ndarray:
    return np.array(values, np.float64)


def integers(values: Any) -> np.ndarray:
    return np.array(values, np.int64)


@dataclasses.dataclass(eq=False)
class Field(frame_kinds.Server):
    """A kind of column. The user gives its options, and `FieldEncoder` fits a copy.

    A kind is a dataclass with a `size` and an `encode`, which serves training, scoring and both exports. Defining
    it registers it for loading. Its first two ids are `UNKNOWN` and `MISSING`. An attribute that is added later needs
    a default on the class that reads columns as before, since older files and pickles lack it.
    """

    kind: ClassVar[str]
    form: ClassVar[type[Form]] = Ids  # of what `encode` returns
    has_column: ClassVar[bool] = True  # whether its name is that of a column
    takes_lists: ClassVar[bool] = False  # whether one cell may be a list
    least_unknown_rate: ClassVar[float] = 0.0  # for a kind whose new values training cannot foresee

    name: str = fitted("")
    dtype: str = fitted("string")  # of the export's input
    counts: np.ndarray = fitted(load=integers)  # how often training uses each row
    reason: str = fitted("")  # why inference chose this kind
    alternative: str = fitted("")  # where that was a close call: the other kind, as a user would write it

    def __init_subclass__(cls) -> None:
        package = cls.__module__.split(".")[0]
        cls.kind = cls.__name__ if package == "keras_ctr" else f"{package}>{cls.__name__}"
        KINDS[cls.kind] = cls
        frame_kinds.adapt(cls)

    def encode(self, read: Reader) -> Any:
        """The column in the field's `form`, from the primitives of `read` and NumPy's arithmetic."""
        raise NotImplementedError

    def cross_tokens(self, read: Reader) -> Tokens:
        """Its value within a `Cross`."""
        raise ValueError(f"Column {self.name!r} is {type(self).__name__}, which cannot be part of a Cross.")

    @property
    def size(self) -> int:
        """The number of its ids. A kind that knows it beforehand sets it on its class."""
        return len(self.counts)

    @property
    def missing_id(self) -> int:
        """Missing values have a row of their own only if training has some to train it with."""
        return MISSING if self.counts is None or self.counts[MISSING] else UNKNOWN

    @property
    def missing_share(self) -> float:
        return self.counts[MISSING] / self.counts.sum() if self.size else np.nan

    @property
    def vocabulary(self) -> Any:
        """The `VocabularyField` in which it looks values up, if there is one."""
        return None

    @property
    def inputs(self) -> dict[str, Spec]:
        """The columns that the field reads, as the export takes them."""
        return {self.name: Spec((None,), self.dtype)}

    @property
    def has_marks(self) -> bool:
        """Whether a comma or a percent sign is part of its values, so that a file's 3,7 is not read as 3.7."""
        return self.takes_lists

    @property
    def side_columns(self) -> list[str]:
        """Other columns that only serve this field, and so become no fields."""
        return []

    @property
    def partners(self) -> list[str]:
        """Other fields on whose kind this one depends."""
        return []

    # Fitting, in the order of the calls.

    def take_defaults(self, min_count: int | None, max_size: int | None) -> None:
        """Takes the encoder's options where the user gave the field none."""

    def prepare(self, sample: pd.DataFrame) -> None:
        """Learns what it can from a sample of the rows, before they are counted."""

    def sizes(self, sample: pd.DataFrame) -> np.ndarray:
        """For a kind that places values by their size: that of each row's value. NaN stands for none."""
        return np.full(len(sample), np.nan)

    def link(self, fields: Mapping[str, Field]) -> None:
        """Finds its partners among all fields, by name."""

    def observe(self, frame: pd.DataFrame, tallies: Tallies) -> None:
        """Takes in one chunk of the rows."""
        self.counts = self.count(frame) + (0 if self.counts is None else self.counts)

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        """How often `frame` uses each id, for the kinds whose ids `prepare` has fixed."""
        return np.bincount(self.uncounted().encode(ArrowReader(frame)), minlength=self.size)

    def uncounted(self) -> Any:
        """A copy that gives every missing value the id `MISSING`, whatever training has seen so far."""
        twin: Any = copy.copy(self)
        twin.counts = None
        return twin

    def finish(self, tallies: Tallies, rows: int) -> None:
        """Settles its rows, once it has observed a table of `rows` rows."""

    def grow(self, tallies: Tallies) -> np.ndarray:
        """In place of `finish`, after further rows. Returns, for every row, the row that stood for it so far."""
        return np.arange(self.size)

    # Use.

    def slot(self, positions: Mapping[str, int]) -> Slot:
        """What the table needs to know. `positions` are those of all fields, by name."""
        return Slot(self.name, self.size, self.form.name)

    def sources(self) -> list[Any]:
        """Unfitted fields that read this one's columns for label statistics. Each is a `Source`."""
        return []

    def shares_of_use(self) -> np.ndarray:
        """For L2 by frequency: the share of the field's use that falls on each row."""
        return self.counts / max(self.counts.sum(), 1)

    def l2_scales(self) -> Any:
        """A factor for the L2 of each row, or of all. Rows that are read with small weights need larger numbers."""
        return 1.0

    def meaning(self) -> list[Any]:
        """Arrays that are equal for two fields of a kind and size if each row stands for the same values in both."""
        return []

    def is_one_cell(self, values: Any, candidates: int | None) -> bool:
        """For a kind that `takes_lists`: whether `values`, beside so many `candidates`, are a cell and no column."""
        return not any(map(pd.api.types.is_list_like, values))

    def example(self) -> dict[str, Any]:
        """A typical value for each of its columns, for the export's sample request."""
        return {self.name: "" if self.dtype == "string" else 0.0}

    def client_facts(self) -> dict[str, Any]:
        """What a client that encodes by itself needs beside the saved attributes."""
        return {"missing_id": (self.vocabulary or self).missing_id}

    def describe(self) -> str:
        """A few words on the rows, for the encoder's summary."""
        return f"{self.size - RESERVED:,} values"

    def is_too_sparse(self) -> bool:
        """Whether no value is frequent enough to learn from."""
        return np.flatnonzero(self.counts).tolist() == [UNKNOWN]

    # Drift and explanations.

    def histograms(self, frame: pd.DataFrame) -> Histograms:
        """Its column, in a form by which two sets of rows can be compared."""
        return histograms.of_counts(self.count(frame), self.counts)

    def fitted_histograms(self, rows: int) -> Histograms:
        """What its own counts tell of the `rows` rows that it was fitted on, for a model with no profile."""
        return {"missing": histograms.share(self.missing_share * rows, rows)} if self.size else {}

    def as_in_training(self, column: pd.Series, rng: np.random.Generator) -> Any:
        """The column without the change that is certain to come, such as later days."""
        return column

    def known_only(self, column: pd.Series) -> Any:
        """The column with a value that no model has seen in place of each id that this field has no row for."""
        return column

    def draw(self, rows: int, rng: np.random.Generator) -> Any:
        """Made-up raw values, as frequent as in training. A kind that cannot make any gives missing ones."""
        return [None] * rows

    def concatenate(self, parts: Sequence[pd.Series]) -> pd.Series:
        """One column of raw values, in which each means what it meant in its part, whatever their types."""
        if len({part.dtype for part in parts}) > 1:
            parts = [part.astype(object) for part in parts]
        return pd.concat(parts, ignore_index=True)


def columns_of(fields: Iterable[Field]) -> list[str]:
    return list(dict.fromkeys(name for field in fields for name in field.inputs))
