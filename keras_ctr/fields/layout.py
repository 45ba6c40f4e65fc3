"""Where each field stands, in a model's inputs and in its table."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from keras_ctr.backend import tensors
from keras_ctr.fields.arrays import Arrays, Spec, widen
from keras_ctr.fields.forms import FORMS, Form, Inputs, Slot


class Layout:
    """The fields' places.

    Attributes:
        forms: The groups of fields that share an input.
        offsets: The first table row that each field reads.
        sizes: The number of table rows that each field reads.
        rows: The number of rows in the table.
    """

    def __init__(self, slots: list[Slot]) -> None:
        self.slots = slots
        own_sizes = np.array([slot.size for slot in slots])
        self.rows = int(own_sizes.sum())
        if self.rows >= 2**31:
            raise ValueError(f"The fields have {self.rows:,} rows in all; the limit is {2**31 - 1:,}.")
        owners = [self.owner(field) for field in range(len(slots))]
        self.sizes = own_sizes[owners].astype(np.int32)
        self.offsets = (np.cumsum(own_sizes) - own_sizes)[owners].astype(np.int32)

        groups: dict[str | int, list[int]] = {}
        for field, slot in enumerate(slots):
            groups.setdefault(slot.form if FORMS[slot.form].joint else field, []).append(field)
        self.forms = [self._form(fields) for fields in groups.values()]
        self._specs = {key: Spec.of(spec) for form in self.forms for key, spec in form.specs().items()}

    def _form(self, fields: list[int]) -> Form:
        slots = [self.slots[field] for field in fields]
        return FORMS[slots[0].form](np.array(fields), slots, self.offsets[fields], self.sizes[fields])

    def owner(self, field: int) -> int:
        """The field whose rows `field` reads."""
        shares = self.slots[field].shares
        return field if shares is None else shares

    def span(self, field: int | np.integer) -> slice:
        """A field's rows of the table."""
        return slice(int(self.offsets[field]), int(self.offsets[field] + self.sizes[field]))

    def specs(self) -> dict[str, Spec]:
        return self._specs

    def inputs(self) -> dict[str, KerasTensor]:
        return {key: keras.Input(spec.shape[1:], dtype=spec.dtype, name=key) for key, spec in self.specs().items()}

    def pack(self, values: Sequence[Any], stack: Callable[..., Any]) -> Inputs:
        """Lays out what each field encoded as a model's inputs. `stack` is the reader's.

        The fields of the statistics come last, and have one value together.
        """
        inputs: Inputs = {}
        for form in self.forms:
            inputs |= form.pack([values[field] for field in form.fields if field < len(values)], stack)
        return inputs

    def join(self, pooled: Mapping[Form, KerasTensor]) -> KerasTensor:
        """From one tensor `(B, n, W)` for each form to `(B, F, W)`, with the fields in their order."""
        form_of = {field: form for form in pooled for field in form.fields.tolist()}
        runs = [(form, len(list(run))) for form, run in itertools.groupby(form_of[field] for field in sorted(form_of))]
        pieces = {}
        for form, block in pooled.items():
            lengths = [length for owner, length in runs if owner is form]
            # The gradient of one split is one concatenation, where each slice's would be as large as the block.
            pieces[form] = iter(tensors.split(block, lengths, axis=1) if len(lengths) > 1 else [block])
        in_order = [next(pieces[form]) for form, _ in runs]
        return ops.concatenate(in_order, axis=1) if len(runs) > 1 else in_order[0]

    def drop_ids(self, inputs: Inputs, dropped: KerasTensor) -> Inputs:
        """The inputs with the unknown row wherever `dropped`, `(B, F)`, says so."""
        inputs = dict(inputs)
        for form in self.forms:
            inputs |= form.hide(inputs, dropped)
        return inputs

    def check(self, arrays: Mapping[str, Any]) -> None:
        """Refuses arrays that this layout's encoder cannot have made."""
        self.check_shapes(arrays)
        for form in (form for form in self.forms if form.holds_ids):
            ids = arrays[form.key]
            ids = ops.convert_to_numpy(ids) if ops.is_tensor(ids) else np.asarray(ids)
            for extreme in (ids.min(axis=0, initial=0), ids.max(axis=0, initial=0)):
                outside = ~((extreme >= 0) & (extreme <= form.sizes - 1))
                if outside.any():
                    field = np.broadcast_to(form.fields, outside.shape)[outside][0]
                    raise ValueError(
                        f"Field {self.slots[field].name!r} has ids from 0 to {self.sizes[field] - 1}, "
                        f"but received the id {extreme[outside][0]}. Was it made by another encoder?"
                    )

    def check_shapes(self, inputs: Mapping[str, Any]) -> None:
        expected = {key: spec.shape for key, spec in self.specs().items()}
        received = {key: tuple(array.shape) for key, array in inputs.items()}
        if set(received) != set(expected) or not all(_are_compatible(expected[key], received[key]) for key in expected):
            raise ValueError(f"Expected inputs of shapes {expected}, as `transform` makes them. Received: {received}")

    def checked(self, inputs: Mapping[str, Any] | KerasTensor) -> Inputs:
        """`check` for tensors, eager or in a graph. Returns them in the right dtypes."""
        inputs, specs = _named(inputs), self.specs()
        if tensors.has_values(inputs):
            self.check(inputs)
        else:
            inputs |= {key: tensors.with_rank(inputs[key], len(specs[key].shape)) for key in specs if key in inputs}
            self.check_shapes(inputs)
            inputs |= {form.key: _inside(form, inputs[form.key]) for form in self.forms if form.holds_ids}
        return self.typed(inputs)

    def padded(self, arrays: Arrays | np.ndarray) -> Arrays:
        """`check` for a batch on the host. Returns it with lists of the lengths that suit the backend."""
        self.check(arrays := _named(arrays))
        widths = {
            key: spec.shape[1] or tensors.padded_length(arrays[key].shape[1]) for key, spec in self.specs().items()
        }
        return {key: widen(arrays[key], (width,)) for key, width in widths.items()}

    def typed(self, inputs: Mapping[str, Any]) -> Inputs:
        return {key: ops.cast(inputs[key], spec.dtype) for key, spec in self.specs().items()}


def _named(inputs: Any) -> Inputs:
    """One tensor alone is the ids."""
    return dict(inputs) if isinstance(inputs, Mapping) else {"ids": inputs}


def _are_compatible(shape: tuple[int | None, ...], other: tuple[int | None, ...]) -> bool:
    return len(shape) == len(other) and all(a == b or None in (a, b) for a, b in zip(shape, other, strict=True))


def _inside(form: Form, ids: KerasTensor) -> KerasTensor:
    names = [slot.name for slot in form.slots]
    message = f"An id is outside its field. Fields {names} have the sizes {form.sizes.tolist()}."
    return tensors.asserted(ids, (ids >= 0) & (ids <= ops.cast(form.sizes - 1, ids.dtype)), message)
