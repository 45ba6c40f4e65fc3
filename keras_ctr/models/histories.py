"""What the models that attend to a history share: finding it, its side fields and its candidate."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from keras import KerasTensor, ops

from keras_ctr import fields
from keras_ctr.encoder import FieldEncoder
from keras_ctr.layers import AlignedSteps

SideFields = Mapping[Any, Sequence[Any]]


class AttendedSteps(NamedTuple):
    """A history's tensors. With n side fields, a vector is that of the item and those n side by side."""

    field: fields.Sequence
    positions: list[int]  # of its field and its side fields, among all fields
    candidate: KerasTensor
    steps: KerasTensor
    weights: KerasTensor

    def replace_in(self, vectors: list[KerasTensor], pooled: KerasTensor) -> None:
        """Puts the parts of `pooled` in the places of the fields' own vectors."""
        for position, part in zip(self.positions, ops.split(pooled, len(self.positions), axis=1), strict=True):
            vectors[position] = part


def histories_of(
    encoder: FieldEncoder, vectors: Sequence[KerasTensor], looked_up: Sequence[Any], side_fields: SideFields | None
) -> Iterator[AttendedSteps]:
    """Each `Sequence` that is no side field, from the fields' `vectors` and the lookup's histories."""
    sequences = {field.name: field for field in encoder.fields_ if isinstance(field, fields.Sequence)}
    tensors = dict(zip(sequences, looked_up, strict=True))
    sides = _checked(side_fields or {}, sequences)
    for name, field in sequences.items():
        if any(name in others for others in sides.values()):
            continue
        names = [name, *sides.get(name, [])]
        steps, weights = tensors[name]
        steps = [steps, *(AlignedSteps()([weights, *tensors[side]]) for side in names[1:])]
        candidate = [vectors[encoder.index(sequences[part].shares)] for part in names]
        yield AttendedSteps(field, [encoder.index(part) for part in names], _joined(candidate), _joined(steps), weights)


def _joined(parts: list[KerasTensor]) -> KerasTensor:
    return ops.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]


def _checked(side_fields: SideFields, sequences: Mapping[str, fields.Sequence]) -> dict[str, list[str]]:
    if not isinstance(side_fields, Mapping):
        raise TypeError(f"`side_fields` must be like {{'history': ['history_category']}}. Received: {side_fields!r}")
    sides = {
        str(n): [others] if isinstance(others, str) else list(map(str, others)) for n, others in side_fields.items()
    }
    named = [name for history, others in sides.items() for name in (history, *others)]
    for name in named:
        if name not in sequences:
            raise ValueError(f"`side_fields` names {name!r}, but the Sequence fields are {list(sequences)}.")
        if named.count(name) > 1:
            raise ValueError(f"`side_fields` names {name!r} more than once.")
    for history, others in sides.items():
        if odd := [name for name in others if sequences[name].max_length != sequences[history].max_length]:
            raise ValueError(f"The side field {odd[0]!r} needs the same `max_length` as its history {history!r}.")
    return sides
