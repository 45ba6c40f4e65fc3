"""The forms in which a model takes encoded values.

A form owns its input tensors, says which table rows they read, and pools those rows into one row for each field.
B is the batch size, n the number of fields in the form, and W the width of the table.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from keras_ctr._system.compat import in_xla

Inputs = dict[str, Any]

FORMS: dict[str, type[Form]] = {}


class Slot(NamedTuple):
    """As much of a field as the table needs to know."""

    name: str
    size: int
    form: str = "id"
    shares: int | None = None  # the position of the field whose rows it reads
    interact: bool = False
    training_only: bool = False
    only_first_is_new: bool = False  # whether hiding a bag's value leaves all but its first row, which is an id
    hidden_with: Sequence[Sequence[int]] = ()  # for each feature, the fields along with which it is hidden
    blanks: Sequence[float] = ()  # for each feature, its value when it is hidden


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
    prefix: ClassVar[str]  # of its inputs' names

    def __init_subclass__(cls) -> None:
        FORMS[cls.name] = cls

    def __init__(self, fields: np.ndarray, slots: Sequence[Slot], offsets: np.ndarray, sizes: np.ndarray) -> None:
        self.fields, self.slots = fields, slots
        self.offsets, self.sizes = offsets, sizes
        self.key = self.prefix

    def specs(self) -> dict[str, tf.TensorSpec]:
        """The input tensors, by name."""
        raise NotImplementedError

    def pack(self, values: Sequence[Any], stack: Callable[..., Any]) -> Inputs:
        """Makes the inputs from what each field encoded. `stack` is NumPy's or TensorFlow's."""
        return {self.key: stack(values, axis=1)}

    def rows(self, inputs: Inputs) -> tf.Tensor:
        """The table rows that the inputs read."""
        return inputs[self.key] + self.offsets

    def most_rows(self, inputs: Inputs) -> tf.Tensor:
        """How many different rows inputs of these shapes can read."""
        reads = tf.size(self.rows(inputs)) // len(self.fields)
        return tf.reduce_sum(tf.minimum(reads, self.sizes))

    def by_read(self, flags: np.ndarray) -> np.ndarray:
        """Spreads one flag for each field over the last axis of `rows`."""
        return flags

    def pool(self, values: tf.Tensor, inputs: Inputs, pair_weights: Any) -> tf.Tensor:
        """From the table's `values` at `rows` to `(B, n, W)`. `pair_weights` are for lists that `interact`."""
        return values

    def hide(self, inputs: Inputs, hidden: tf.Tensor) -> Inputs:
        """This form's inputs, with the unknown row wherever `hidden`, `(B, F)`, says so."""
        return {self.key: inputs[self.key] * tf.cast(~self._own(hidden), inputs[self.key].dtype)}

    def _own(self, flags: tf.Tensor) -> tf.Tensor:
        """From `(B, F)` to `(B, n)`."""
        return flags if flags.shape[1] == len(self.fields) else tf.gather(flags, self.fields, axis=1)

    def place_of(self, field: int) -> dict[str, Any]:
        """Where a client must put a field's encoded value."""
        return {"input": self.key, "column": self.fields.tolist().index(field)}


class Ids(Form):
    """One row for each field. A field encodes an example as one integer."""

    name = "id"
    prefix = "ids"

    def specs(self) -> dict[str, tf.TensorSpec]:
        return {self.key: tf.TensorSpec((None, len(self.fields)), tf.int32)}


class Positions(Form):
    """A blend of two neighbouring rows. A field encodes an example as one float: 2.25 is ¾ of row 2 and ¼ of row 3."""

    name = "number"
    prefix = "numbers"

    def specs(self) -> dict[str, tf.TensorSpec]:
        return {self.key: tf.TensorSpec((None, len(self.fields)), tf.float32)}

    def rows(self, inputs: Inputs) -> tf.Tensor:
        below, above = tf.floor(inputs[self.key]), tf.math.ceil(inputs[self.key])
        return tf.cast(tf.concat([below, above], axis=1), tf.int32) + self.by_read(self.offsets)

    def by_read(self, flags: np.ndarray) -> np.ndarray:
        return np.tile(flags, 2)

    def pool(self, values: tf.Tensor, inputs: Inputs, pair_weights: Any) -> tf.Tensor:
        below, above = tf.split(values, 2, axis=1)
        share = (inputs[self.key] - tf.floor(inputs[self.key]))[..., None]
        return below + share * (above - below)


class Bags(Form):
    """A weighted sum of any number of rows. A field encodes its examples as a `Bag`, and has inputs of its own."""

    name = prefix = "bag"
    joint = False

    def __init__(self, fields: np.ndarray, slots: Sequence[Slot], offsets: np.ndarray, sizes: np.ndarray) -> None:
        super().__init__(fields, slots, offsets, sizes)
        self.key, self.weights_key = f"bag_{fields[0]}_ids", f"bag_{fields[0]}_weights"

    def specs(self) -> dict[str, tf.TensorSpec]:
        return {
            self.key: tf.TensorSpec((None, None), tf.int32),
            self.weights_key: tf.TensorSpec((None, None), tf.float32),
        }

    def pack(self, values: Sequence[Any], stack: Callable[..., Any]) -> Inputs:
        return {self.key: values[0].ids, self.weights_key: values[0].weights}

    def pool(self, values: tf.Tensor, inputs: Inputs, pair_weights: Any) -> tf.Tensor:
        weighted = values * inputs[self.weights_key][..., None]
        # XLA fuses the product and the sum. Without it, a matrix product takes a third of their time.
        total = tf.reduce_sum(weighted, 1, keepdims=True) if in_xla() else inputs[self.weights_key][:, None] @ values
        if pair_weights is None:
            return total
        # The pairs within a list are lost by pooling, so their FM term joins the field's weight.
        w, v = total[..., :1], total[..., 1:]
        squares = tf.square(v) - tf.reduce_sum(tf.square(weighted[..., 1:]), axis=1, keepdims=True)
        return tf.concat([w + 0.5 * tf.reduce_sum(pair_weights * squares, axis=2, keepdims=True), v], axis=2)

    def hide(self, inputs: Inputs, hidden: tf.Tensor) -> Inputs:
        if not self.slots[0].only_first_is_new or self.slots[0].training_only:
            return super().hide(inputs, hidden)
        first = tf.range(tf.shape(inputs[self.key])[1]) < 1
        return {self.key: tf.where(self._own(hidden) & first, 0, inputs[self.key])}

    def place_of(self, field: int) -> dict[str, Any]:
        return {"input": self.key, "weights_input": self.weights_key}


class Mixture(Form):
    """A weighted sum of all the field's rows, which is a linear map. A field encodes an example as `size` floats."""

    name = prefix = "mixture"
    joint = False
    holds_ids = False

    def __init__(self, fields: np.ndarray, slots: Sequence[Slot], offsets: np.ndarray, sizes: np.ndarray) -> None:
        super().__init__(fields, slots, offsets, sizes)
        self.key, self.size = f"mixture_{fields[0]}", int(sizes[0])

    def specs(self) -> dict[str, tf.TensorSpec]:
        return {self.key: tf.TensorSpec((None, self.size), tf.float32)}

    def pack(self, values: Sequence[Any], stack: Callable[..., Any]) -> Inputs:
        return {self.key: values[0]}

    def rows(self, inputs: Inputs) -> tf.Tensor:
        return tf.range(self.size) + self.offsets

    def pool(self, values: tf.Tensor, inputs: Inputs, pair_weights: Any) -> tf.Tensor:
        return tf.matmul(inputs[self.key], values)[:, None]

    def hide(self, inputs: Inputs, hidden: tf.Tensor) -> Inputs:
        only_unknown = np.eye(1, self.size, dtype=np.float32)
        return {self.key: tf.where(self._own(hidden), only_unknown, inputs[self.key])}

    def place_of(self, field: int) -> dict[str, Any]:
        return {"input": self.key}


class Features(Form):
    """Label statistics, as one matrix. Each field of it is a weighted sum of all its rows, like a `Mixture`."""

    name = prefix = "statistics"
    holds_ids = False

    def specs(self) -> dict[str, tf.TensorSpec]:
        return {self.key: tf.TensorSpec((None, int(self.sizes.sum())), tf.float32)}

    def pack(self, values: Sequence[Any], stack: Callable[..., Any]) -> Inputs:
        return {self.key: values[0]}

    def rows(self, inputs: Inputs) -> tf.Tensor:
        return tf.constant(np.arange(self.sizes[0], dtype=np.int32)[:, None] + self.offsets)

    def pool(self, values: tf.Tensor, inputs: Inputs, pair_weights: Any) -> tf.Tensor:
        features = tf.unstack(tf.reshape(inputs[self.key], [-1, len(self.fields), int(self.sizes[0])]), axis=1)
        return tf.stack([x @ rows for x, rows in zip(features, tf.unstack(values, axis=1), strict=True)], axis=1)

    def hide(self, inputs: Inputs, hidden: tf.Tensor) -> Inputs:
        """A new value has no statistics, so those of a hidden one go too."""
        depends = np.zeros((hidden.shape[1], self.sizes.sum()), np.float32)
        for feature, fields in enumerate(fields for slot in self.slots for fields in slot.hidden_with):
            depends[fields, feature] = 1
        blanks = np.concatenate([slot.blanks for slot in self.slots], dtype=np.float32)
        return {self.key: tf.where(tf.cast(hidden, tf.float32) @ depends > 0, blanks, inputs[self.key])}

    def place_of(self, field: int) -> dict[str, Any]:
        return {"input": self.key}
