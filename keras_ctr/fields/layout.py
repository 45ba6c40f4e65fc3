"""Where each field stands, in a model's inputs and in its table."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields import Sequence
from keras_ctr.fields.schema import bag_keys


class Slot(NamedTuple):
    """As much of a field as the table needs to know."""

    name: str
    size: int
    form: str = "id"
    shares: int | None = None
    interact: bool = False
    training_only: bool = False


class Layout:
    """Attributes:
    keys: For each input that holds ids, the fields that it holds.
    offsets: The first table row of each field.
    runs: `(key, first, last)` slices of the inputs' fields which, joined, put the fields in order.
    """

    def __init__(self, slots: list[Slot]) -> None:
        self.slots = slots
        owners = [self.owner(index) for index in range(len(slots))]
        sizes = np.array([slot.size for slot in slots])
        self.rows = int(sizes.sum())
        if self.rows >= 2**31:
            raise ValueError(f"The fields have {self.rows:,} rows in all; the limit is {2**31 - 1:,}.")
        self.sizes, self.offsets = sizes[owners].astype(np.int32), (np.cumsum(sizes) - sizes)[owners].astype(np.int32)
        self.histories = [index for index, slot in enumerate(slots) if slot.shares is not None]

        key_of = [{"id": "ids", "number": "numbers"}.get(s.form, bag_keys(i)[0]) for i, s in enumerate(slots)]
        self.keys = {key: np.flatnonzero(np.array(key_of) == key) for key in dict.fromkeys(key_of)}
        self.runs = []
        for key, run in itertools.groupby(range(len(slots)), key_of.__getitem__):
            places = np.searchsorted(self.keys[key], list(run))
            self.runs.append((key, int(places[0]), int(places[-1]) + 1))

    @classmethod
    def of(cls, fields: Any) -> Layout:
        """From a fitted encoder, a list of sizes, or saved slots."""
        if isinstance(fields, FieldEncoder):
            fields.require_fitted()
            served = fields.served_fields
            return cls(
                [
                    Slot(
                        field.name,
                        field.size,
                        field.form,
                        fields.index(field.shares) if isinstance(field, Sequence) else None,
                        getattr(field, "interact", False),
                        field not in served,
                    )
                    for field in fields.fields_
                ]
            )
        if len(fields) and all(isinstance(slot, Mapping) for slot in fields):
            return cls([Slot(**slot) for slot in fields])
        if not len(fields) or not all(isinstance(size, int | np.integer) and size > 0 for size in fields):
            raise ValueError(f"`fields` must be a fitted FieldEncoder or a list of field sizes. Received: {fields!r}")
        return cls([Slot(str(index), int(size)) for index, size in enumerate(fields)])

    def owner(self, field: int) -> int:
        """The field whose rows `field` reads."""
        shares = self.slots[field].shares
        return field if shares is None else shares

    def span(self, field: int | np.integer) -> slice:
        """A field's rows of the table."""
        return slice(int(self.offsets[field]), int(self.offsets[field] + self.sizes[field]))

    def weights_key(self, key: str) -> str:
        return bag_keys(self.keys[key][0])[1]

    def specs(self) -> dict[str, tf.TensorSpec]:
        specs: dict[str, tuple[Any, tf.DType]] = {}
        for key, fields in self.keys.items():
            if key in ("ids", "numbers"):
                specs[key] = ((None, len(fields)), tf.int32 if key == "ids" else tf.float32)
            else:
                specs |= {key: ((None, None), tf.int32), self.weights_key(key): ((None, None), tf.float32)}
        return {key: tf.TensorSpec(shape, dtype, key) for key, (shape, dtype) in specs.items()}

    def inputs(self) -> dict[str, keras.KerasTensor]:
        return {key: keras.Input(spec.shape[1:], dtype=spec.dtype.name, name=key) for key, spec in self.specs().items()}

    def check(self, arrays: Mapping[str, Any]) -> None:
        """Refuses arrays that this layout's encoder cannot have made."""
        self._check_shapes(arrays)
        for key, fields in self.keys.items():
            ids = np.asarray(arrays[key])
            for extreme in (ids.min(axis=0, initial=0), ids.max(axis=0, initial=0)):
                if (outside := ~((extreme >= 0) & (extreme <= self.sizes[fields] - 1))).any():
                    field = np.broadcast_to(fields, outside.shape)[outside][0]
                    raise ValueError(
                        f"Field {self.slots[field].name!r} has ids from 0 to {self.sizes[field] - 1}, "
                        f"but received the id {extreme[outside][0]}. Was it made by another encoder?"
                    )

    def _check_shapes(self, inputs: Mapping[str, Any]) -> None:
        expected = {key: spec.shape for key, spec in self.specs().items()}
        if set(inputs) != set(expected) or not all(expected[k].is_compatible_with(inputs[k].shape) for k in expected):
            received = {key: tuple(array.shape) for key, array in inputs.items()}
            raise ValueError(f"Expected inputs of shapes {expected}, as `transform` makes them. Received: {received}")

    def checked(self, inputs: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        """`check` for tensors, eager or in a graph. Returns them in the right dtypes."""
        inputs, guards = dict(inputs), []
        if tf.executing_eagerly():
            self.check(inputs)
        else:
            self._check_shapes(inputs)
            for key, fields in self.keys.items():
                ids = inputs[key]
                inside = (tf.reduce_min(ids) >= 0) & tf.reduce_all(ids <= tf.cast(self.sizes[fields] - 1, ids.dtype))
                names = [self.slots[field].name for field in fields]
                message = f"An id is outside its field. Fields {names} have the sizes {self.sizes[fields].tolist()}."
                guards.append(tf.raw_ops.Assert(condition=inside, data=[message]))
        with tf.control_dependencies(guards):
            return {key: tf.identity(tf.cast(inputs[key], spec.dtype)) for key, spec in self.specs().items()}

    def most_rows(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """How many different table rows inputs of these shapes can read."""
        reads = {
            key: tf.size(inputs[key]) // len(fields) * (1 + (key == "numbers")) for key, fields in self.keys.items()
        }
        return sum(tf.reduce_sum(tf.minimum(reads[key], self.sizes[fields])) for key, fields in self.keys.items())

    def hidden(self, inputs: dict[str, tf.Tensor], hide: tf.Tensor) -> dict[str, tf.Tensor]:
        """The inputs with id 0 wherever `hide`, `(B, F)`, says so."""
        inputs = dict(inputs)
        for key, fields in self.keys.items():
            mask = hide if len(self.keys) == 1 else tf.gather(hide, fields, axis=1)
            inputs[key] = inputs[key] * tf.cast(~mask, inputs[key].dtype)
        return inputs
