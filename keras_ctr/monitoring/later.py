"""Whether rows come from after a model's training period."""

import warnings
from collections.abc import Iterable

from keras_ctr.encoder import FieldEncoder
from keras_ctr.exceptions import ModelWarning
from keras_ctr.fields.arrays import Arrays
from keras_ctr.fields.layout import Layout
from keras_ctr.fields.timestamp import Timestamp

_SHARE = 0.05  # of the rows; a few of any fresh sample lie beyond the last day that training happened to see


def later_column(encoder: FieldEncoder, layout: Layout, rows: Iterable[Arrays]) -> str | None:
    """A column of times by which some of the encoded `rows` are later than all that the encoder was fitted on."""
    fields = encoder.table_fields
    times = {form.key: field for form in layout.forms if isinstance(field := fields[form.fields[0]], Timestamp)}
    for shard in rows if times else ():
        for key, field in times.items():
            if field.count_later(shard[key]) > _SHARE * len(shard[key]):
                return field.name
    return None


def warn(column: str) -> None:
    warnings.warn(
        f"By column {column!r}, these rows come from after the training period. The model was validated on rows from "
        f"within that period, and may do much worse here. Train it with split_by_time={column!r}.",
        ModelWarning,
        stacklevel=5,
    )
