"""The forms in which a model takes encoded values.

A form owns its input tensors, says which table rows they read, and pools those rows into one row for each field.
A row is always one of the table here. B is the number of examples, n the number of fields in the form, and W the
width of the table.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from keras import KerasTensor, ops

from keras_ctr.backend import tensors
from keras_ctr.fields.arrays import Spec

Inputs = dict[str, Any]
PairWeights: TypeAlias = KerasTensor | float | None

FORMS: dict[str, type[Form]] = {}


class Slot(NamedTuple):
    """As much of a field as the table needs to know."""

    name: str
    size: int
    form: str = "id"
    shares: int | None = None  # the position of the field whose rows it reads
    interact: bool = False
    training_only: bool = False
    only_first_is_new: bool = False  # whether id dropout leaves all but a bag's first row, which is an id
    hidden_with: Sequence[Sequence[int]] = ()  # for each feature, the fields whose id dropout takes it too
    blanks: Sequence[float] = ()  # for each feature, its value when it is dropped


class Bag(NamedTuple):
    """Several rows of one field for each example, both `(B, L)`. A weight of 0 marks padding."""

    ids: Any
    weights: Any


class Form:
    """The input of some fields.

    Args:
        fields: Their positions among all fields.
        slots: Their slots.
        offsets: The first table row of each.
        sizes: The number of table rows of each.
    """

    name: ClassVar[str]  # as it is saved
    joint: ClassVar[bool] = True  # whether all fields of this form come in one tensor
    holds_ids: ClassVar[bool] = True  # whether the input `key` names rows, counted from 0 within each field
    is_sum = False  # whether `pool` only adds up each field's rows, by their `weights`
    prefix: ClassVar[str]  # of its inputs' names

    def __init_subclass__(cls) -> None:
        FORMS[cls.name] = cls

    def __init__(self, fields: np.ndarray, slots: Sequence[Slot], offsets: np.ndarray, sizes: np.ndarray) -> None:
        self.fields, self.slots = fields, slots
        self.offsets, self.sizes = offsets, sizes
        self.key = self.prefix

    def specs(self) -> dict[str, Spec]:
        """The input tensors, by name. Anything with a `shape` and a `dtype` serves, such as a `TensorSpec`."""
        raise NotImplementedError

    def pack(self, values: Sequence[Any], stack: Callable[..., Any]) -> Inputs:
        """Makes the inputs from what each field encoded. `stack` is the reader's."""
        return {self.key: stack(values, axis=1)}

    def rows(self, inputs: Inputs) -> KerasTensor:
        """The table rows that the inputs read."""
        return inputs[self.key] + tensors.constant(self.offsets)

    def most_rows(self, inputs: Inputs) -> KerasTensor:
        """How many different rows inputs of these shapes can read."""
        reads = ops.size(self.rows(inputs)) // len(self.fields)
        return ops.sum(ops.minimum(reads, self.sizes))

    def weights(self, inputs: Inputs) -> KerasTensor:
        """Of the `rows`, in a form that `is_sum`."""
        return ops.ones_like(inputs[self.key], "float32")

    def read(self, table: KerasTensor, rows: KerasTensor, inputs: Inputs) -> KerasTensor:
        """The values for `pool`."""
        return tensors.materialized(tensors.take(table, rows))

    def by_read(self, flags: np.ndarray) -> np.ndarray:
        """Spreads one flag for each field over the last axis of `rows`."""
        return flags

    def pool(self, values: KerasTensor, inputs: Inputs, pair_weights: PairWeights) -> KerasTensor:
        """From the table's `values` at `rows` to `(B, n, W)`. `pair_weights` are for lists that `interact`."""
        return values

    def hide(self, inputs: Inputs, dropped: KerasTensor) -> Inputs:
        """Id dropout: this form's inputs, with the unknown row wherever `dropped`, `(B, F)`, says so."""
        return {self.key: ops.where(self._own(dropped), 0, inputs[self.key])}

    def _own(self, flags: KerasTensor) -> KerasTensor:
        """From `(B, F)` to `(B, n)`."""
        return flags if flags.shape[1] == len(self.fields) else tensors.take(flags, self.fields, axis=1)

    def place_of(self, field: int) -> dict[str, Any]:
        """Where a client must put a field's encoded value."""
        return {"input": self.key, "column": self.fields.tolist().index(field)}


class Ids(Form):
    """One row for each field. A field encodes an example as one integer."""

    name = "id"
    prefix = "ids"
    is_sum = True

    def specs(self) -> dict[str, Spec]:
        return {self.key: Spec((None, len(self.fields)), "int32")}


class Positions(Form):
    """A blend of two neighbouring rows. A field encodes an example as one float: 2.25 is ¾ of row 2 and ¼ of row 3."""

    name = "number"
    prefix = "numbers"
    is_sum = True

    def specs(self) -> dict[str, Spec]:
        return {self.key: Spec((None, len(self.fields)), "float32")}

    def rows(self, inputs: Inputs) -> KerasTensor:
        below, above = ops.floor(inputs[self.key]), ops.ceil(inputs[self.key])
        return ops.cast(ops.concatenate([below, above], axis=1), "int32") + tensors.constant(self.by_read(self.offsets))

    def weights(self, inputs: Inputs) -> KerasTensor:
        share = inputs[self.key] - ops.floor(inputs[self.key])
        return ops.concatenate([1 - share, share], axis=1)

    def by_read(self, flags: np.ndarray) -> np.ndarray:
        return np.tile(flags, 2)

    def pool(self, values: KerasTensor, inputs: Inputs, pair_weights: PairWeights) -> KerasTensor:
        below, above = ops.split(values, 2, axis=1)
        share = (inputs[self.key] - ops.floor(inputs[self.key]))[..., None]
        return below + share * (above - below)


class Bags(Form):
    """A weighted sum of any number of rows. A field encodes its examples as a `Bag`, and has inputs of its own."""

    name = prefix = "bag"
    joint = False

    def __init__(self, fields: np.ndarray, slots: Sequence[Slot], offsets: np.ndarray, sizes: np.ndarray) -> None:
        super().__init__(fields, slots, offsets, sizes)
        self.key, self.weights_key = f"bag_{fields[0]}_ids", f"bag_{fields[0]}_weights"
        self.is_sum = not slots[0].interact and slots[0].shares is None  # a history is also read step by step

    def specs(self) -> dict[str, Spec]:
        return {self.key: Spec((None, None), "int32"), self.weights_key: Spec((None, None), "float32")}

    def pack(self, values: Sequence[Any], stack: Callable[..., Any]) -> Inputs:
        return {self.key: values[0].ids, self.weights_key: values[0].weights}

    def weights(self, inputs: Inputs) -> KerasTensor:
        return inputs[self.weights_key]

    def pool(self, values: KerasTensor, inputs: Inputs, pair_weights: PairWeights) -> KerasTensor:
        weights = self.weights(inputs)
        weighted = values * weights[..., None]
        # XLA fuses the product and the sum. Without it, a matrix product takes a third of their time.
        total = ops.sum(weighted, 1, keepdims=True) if tensors.in_xla() else weights[:, None] @ values
        if pair_weights is None:
            return total
        # The pairs within a list are lost by pooling, so their FM term joins the field's weight.
        w, v = total[..., :1], total[..., 1:]
        squares = ops.square(v) - ops.sum(ops.square(weighted[..., 1:]), axis=1, keepdims=True)
        return ops.concatenate([w + 0.5 * ops.sum(pair_weights * squares, axis=2, keepdims=True), v], axis=2)

    def hide(self, inputs: Inputs, dropped: KerasTensor) -> Inputs:
        if not self.slots[0].only_first_is_new or self.slots[0].training_only:
            return super().hide(inputs, dropped)
        first = ops.arange(ops.shape(inputs[self.key])[1]) < 1
        return {self.key: ops.where(self._own(dropped) & first, 0, inputs[self.key])}

    def place_of(self, field: int) -> dict[str, Any]:
        return {"input": self.key, "weights_input": self.weights_key}


class Mixture(Form):
    """A weighted sum of all the field's rows, which is a linear map. A field encodes an example as `size` floats."""

    name = prefix = "mixture"
    joint = False
    holds_ids = False

    def __init__(self, fields: np.ndarray, slots: Sequence[Slot], offsets: np.ndarray, sizes: np.ndarray) -> None:
        super().__init__(fields, slots, offsets, sizes)
        self.key = self.prefix if self.joint else f"mixture_{fields[0]}"

    def specs(self) -> dict[str, Spec]:
        return {self.key: Spec((None, int(self.sizes.sum())), "float32")}

    def pack(self, values: Sequence[Any], stack: Callable[..., Any]) -> Inputs:
        return {self.key: values[0]}

    def rows(self, inputs: Inputs) -> KerasTensor:
        return ops.convert_to_tensor(np.arange(self.sizes[0], dtype=np.int32) + self.offsets)

    def pool(self, values: KerasTensor, inputs: Inputs, pair_weights: PairWeights) -> KerasTensor:
        return (inputs[self.key] @ values)[:, None]

    def hide(self, inputs: Inputs, dropped: KerasTensor) -> Inputs:
        only_unknown = np.eye(1, self.sizes[0], dtype=np.float32)
        return {self.key: ops.where(self._own(dropped), only_unknown, inputs[self.key])}

    def place_of(self, field: int) -> dict[str, Any]:
        return {"input": self.key}


class Features(Mixture):
    """Label statistics, as one matrix. Each field of it is a weighted sum of all its rows, as in `Mixture`."""

    name = prefix = "statistics"
    joint = True

    def rows(self, inputs: Inputs) -> KerasTensor:
        return ops.convert_to_tensor(np.arange(self.sizes[0], dtype=np.int32)[:, None] + self.offsets)

    def pool(self, values: KerasTensor, inputs: Inputs, pair_weights: PairWeights) -> KerasTensor:
        features = ops.unstack(ops.reshape(inputs[self.key], [-1, len(self.fields), int(self.sizes[0])]), axis=1)
        return ops.stack([x @ rows for x, rows in zip(features, ops.unstack(values, axis=1), strict=True)], axis=1)

    def hide(self, inputs: Inputs, dropped: KerasTensor) -> Inputs:
        """A new value has no statistics, so those of a dropped one go too."""
        needed = [fields for slot in self.slots for fields in slot.hidden_with]
        never = dropped.shape[1]
        places = list(itertools.zip_longest(*needed, fillvalue=never)) or [[never] * len(needed)]
        by_field = ops.pad(ops.transpose(dropped), [[0, 1], [0, 0]])
        is_gone = ops.transpose(functools.reduce(ops.logical_or, (tensors.take(by_field, list(p)) for p in places)))
        blanks = np.concatenate([slot.blanks for slot in self.slots], dtype=np.float32)
        return {self.key: ops.where(is_gone, blanks, inputs[self.key])}


class JoinedSums(Form):
    """Several forms that are sums, read in one go. It serves the training step, and has no inputs of its own."""

    name = prefix = "sums"

    def __init__(self, forms: Sequence[Form]) -> None:
        self.forms, self.fields = forms, np.sort(np.concatenate([form.fields for form in forms]))

    def rows(self, inputs: Inputs) -> KerasTensor:
        return ops.concatenate([form.rows(inputs) for form in self.forms], axis=1)

    def read(self, table: KerasTensor, rows: KerasTensor, inputs: Inputs) -> KerasTensor:
        weights = [form.weights(inputs) for form in self.forms]
        places = (form.by_read(np.searchsorted(self.fields, form.fields).astype(np.int32)) for form in self.forms)
        owners = [ops.broadcast_to(own, ops.shape(block)[1:]) for own, block in zip(places, weights, strict=True)]
        terms = ops.concatenate(weights, axis=1), ops.concatenate(owners)
        return tensors.weighted_sums(table, rows, *terms, len(self.fields))
