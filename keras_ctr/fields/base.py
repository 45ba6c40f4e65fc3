"""What all field kinds have in common."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf

from keras_ctr.fields.forms import Form, Ids, Slot
from keras_ctr.fields.onnx.graph import Value
from keras_ctr.fields.onnx.inputs import RawInputs
from keras_ctr.fields.tally import Tallies
from keras_ctr.statistics.outcomes import Outcomes

# The first two rows of every field.
UNKNOWN, MISSING = 0, 1
RESERVED = 2
FEW_VALUES = 12  # up to which a row for each loses nothing
MOST_KEYED_VALUES = 1_000_000  # of a column, in label statistics


Server = Callable[[Mapping[str, tf.Tensor]], Any]
Quick = Callable[[Any], Any]  # takes a `Request`

# The optional methods of a kind that say again, for some purpose, what its `encode` and `cross_tokens` say.
_RESTATEMENTS = {"quick_encoder", "quick_cross_tokens", "encode_onnx", "cross_onnx"}

KINDS: dict[str, type[Field]] = {}  # by the name that a saved model gives them


class Key(NamedTuple):
    """Something about a column's value that label statistics can use."""

    suffix: str = ""  # of the column's name
    rated: bool = True  # whether its values get statistics of their own
    crossed: bool = True  # whether it may be part of a cross
    counted: bool = True  # whether it tells anything how often a value occurs
    can_be_new: bool = False  # whether training hides it along with its field
    is_share: bool = False  # whether it is no id but a number from 0 to 1, which the model takes as it is


class BadValueError(ValueError):
    """A cell that its field cannot read. `row` lets a file reader add the file and line."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def refuse(column: pd.Series, bad: np.ndarray, problem: str) -> None:
    """Raises for the first cell of `column` that `bad` marks."""
    if bad.any():
        row = int(bad.argmax())
        raise BadValueError(f"Column {column.name!r} has the value {str(column.iloc[row])[:80]!r}, {problem}.", row)


def require_count(name: str, value: int | None) -> None:
    if value is not None and not (isinstance(value, int | np.integer) and value >= 1):
        raise ValueError(f"`{name}` must be a whole number of at least 1. Received: {name}={value!r}")


def fitted(
    default: Any = None, load: Callable[[Any], Any] | None = None, saved: bool = True, reading: bool = False
) -> Any:
    """Declares an attribute that fitting sets.

    It is saved as JSON, and `load` turns that back into an array. One that says how the column is read (`reading`)
    stays, like an option, when the field is fitted anew.
    """
    metadata = {"load": load, "saved": saved, "reading": reading}
    return dataclasses.field(default=default, init=False, repr=False, metadata=metadata)


def floats(values: Any) -> np.ndarray:
    return np.array(values, np.float64)


def integers(values: Any) -> np.ndarray:
    return np.array(values, np.int64)


@dataclasses.dataclass(eq=False)
class Field:
    """A kind of column. The user gives its options, and `FieldEncoder` fits a copy.

    A kind is a dataclass that defines `count`, `encode`, `server` and `describe`. Defining it registers it for
    loading. Its first two rows are `UNKNOWN` and `MISSING`. An attribute that is added after a release needs a
    default on the class that reads columns as that release did, since older files and pickles lack it.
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
        if package != "keras_ctr":  # it may read values otherwise than the kind that it extends
            for name in _RESTATEMENTS - set(vars(cls)):
                setattr(cls, name, getattr(Field, name))

    @property
    def size(self) -> int:
        return len(self.counts)

    @property
    def missing_id(self) -> int:
        """Missing values have a row of their own only if training has some to train it with."""
        return MISSING if self.counts[MISSING] else UNKNOWN

    @property
    def missing_share(self) -> float:
        return self.counts[MISSING] / self.counts.sum() if self.size else np.nan

    @property
    def vocabulary(self) -> Any:
        """The `VocabularyField` in which it looks values up, if there is one."""
        return None

    @property
    def inputs(self) -> dict[str, tf.TensorSpec]:
        """The columns that the field reads, as the export takes them."""
        return {self.name: tf.TensorSpec([None], self.dtype)}

    @property
    def onnx_inputs(self) -> dict[str, tf.TensorSpec]:
        """`inputs`, as the ONNX file takes them."""
        return self.inputs

    @property
    def columns_read(self) -> list[str]:
        """The names of `inputs`, which take less time to list."""
        return [self.name, *self.side_columns]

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

    def link(self, fields: Mapping[str, Field]) -> None:
        """Finds its partners among all fields, by name."""

    def observe(self, frame: pd.DataFrame, tallies: Tallies) -> None:
        """Takes in one chunk of the rows."""
        self.counts = self.count(frame) + (0 if self.counts is None else self.counts)

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        """How often `frame` uses each row, for the kinds whose rows `prepare` has fixed."""
        raise NotImplementedError

    def finish(self, tallies: Tallies, rows: int) -> None:
        """Settles its rows, once it has observed a table of `rows` rows."""

    def grow(self, tallies: Tallies) -> np.ndarray:
        """In place of `finish`, after further rows. Returns, for every row, the row that stood for it so far."""
        return np.arange(self.size)

    # Use.

    def slot(self, positions: Mapping[str, int]) -> Slot:
        """What the table needs to know. `positions` are those of all fields, by name."""
        return Slot(self.name, self.size, self.form.name)

    def sources(self) -> list[Field]:
        """Unfitted fields that read this one's columns for label statistics. Each defines `keys` and `key_values`."""
        return []

    def reading_like(self, other: Field) -> Field:
        """Makes this field read the column of `other`, in the same type."""
        self.name, self.dtype = other.name, other.dtype
        return self

    def choose_keys(self, sample: pd.DataFrame, outcomes: Outcomes) -> None:
        """Lets the labels decide which `keys` a source has."""

    def keys(self) -> list[Key]:
        """What `key_values` gives."""
        raise NotImplementedError

    def key_values(self, encoded: Any) -> list[Any]:
        """From what `encode` or `server` gave to one number a row for each key, by operators that both have."""
        raise NotImplementedError

    def cross_tokens(self, frame: pd.DataFrame) -> tuple[np.ndarray, pa.Array]:
        """Its value within a `Cross`, as `(codes, tokens)`."""
        raise ValueError(f"Column {self.name!r} is {type(self).__name__}, which cannot be part of a Cross.")

    def quick_cross_tokens(self, request: Any) -> list[str]:
        """The token of `cross_tokens` for each row of a `Request`."""
        codes, tokens = self.cross_tokens(request.frame(self.inputs))
        return tokens.take(codes).to_pylist()

    def cross_tensor(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """`cross_tokens` in TensorFlow."""
        raise NotImplementedError

    def cross_onnx(self, inputs: RawInputs) -> Value:
        """`cross_tokens` in ONNX."""
        raise self._no_onnx()

    def shares_of_use(self) -> np.ndarray:
        """For L2 by frequency: the share of the field's use that falls on each row."""
        return self.counts / max(self.counts.sum(), 1)

    def l2_scales(self) -> Any:
        """A factor for the L2 of each row, or of all. Rows that are read with small weights need larger numbers."""
        return 1.0

    def meaning(self) -> list[Any]:
        """Arrays that are equal for two fields of a kind and size if each row stands for the same values in both."""
        return []

    def encode(self, frame: pd.DataFrame) -> Any:
        """The column in the field's `form`."""
        raise NotImplementedError

    def quick_encoder(self) -> Quick:
        """Returns `encode` for a `Request`, with whatever index makes that quick."""
        return lambda request: self.encode(request.frame(self.inputs))

    def is_one_cell(self, values: Any, candidates: int | None) -> bool:
        """For a kind that `takes_lists`: whether `values`, beside so many `candidates`, are a cell and no column."""
        return not any(map(pd.api.types.is_list_like, values))

    def server(self, lookups: list[tf.Module]) -> Server:
        """Returns `encode` in TensorFlow, and adds the tables that it reads to `lookups`."""
        raise NotImplementedError

    @classmethod
    def joint_server(cls, fields: Sequence[Any], lookups: list[tf.Module]) -> Server:
        """Like `server`, for all fields of this kind. Its function returns a list."""
        servers = [field.server(lookups) for field in fields]
        return lambda inputs: [serve(inputs) for serve in servers]

    def encode_onnx(self, inputs: RawInputs) -> Any:
        """`encode` in ONNX, with ids as int64."""
        raise self._no_onnx()

    def _no_onnx(self) -> ValueError:
        return ValueError(
            f"Column {self.name!r} is {type(self).__name__}, which an ONNX file cannot read from raw values. "
            "Give it another kind, such as Categorical, or export a SavedModel, or ONNX without `raw`."
        )

    def common_tokens(self) -> dict[str, float]:
        """What its column often holds, and the number that each such token spells or NaN."""
        return {}

    def onnx_terms(self) -> dict[str, str]:
        """By column, what a client of the ONNX file must know beside the input's type."""
        return {}

    def example(self) -> dict[str, Any]:
        """A typical value for each of its columns, for the export's sample request."""
        return {self.name: "" if self.dtype == "string" else 0.0}

    def client_facts(self) -> dict[str, Any]:
        """What a client that encodes by itself needs beside the saved attributes."""
        return {"missing_id": (self.vocabulary or self).missing_id}

    def describe(self) -> str:
        """A few words on the rows, for the encoder's summary."""
        raise NotImplementedError

    def is_too_sparse(self) -> bool:
        """Whether no value is frequent enough to learn from."""
        return np.flatnonzero(self.counts).tolist() == [UNKNOWN]


def joint_server(fields: Sequence[Field], lookups: list[tf.Module]) -> Server:
    """Serves fields of any kinds, each kind together. Its function returns a list in the order of `fields`."""
    kinds: dict[type[Field], list[Field]] = {}
    for field in fields:
        kinds.setdefault(type(field), []).append(field)
    servers = [(members, kind.joint_server(members, lookups)) for kind, members in kinds.items()]

    def serve(inputs: Mapping[str, tf.Tensor]) -> list[Any]:
        encoded: dict[Field, Any] = {}
        for members, serve_kind in servers:
            encoded.update(zip(members, serve_kind(inputs), strict=True))
        return [encoded[field] for field in fields]

    return serve
