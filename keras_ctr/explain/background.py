"""Made-up rows like those of training, to compare a row with. A model keeps no real ones."""

from __future__ import annotations

import numpy as np
import pandas as pd

from keras_ctr.encoder import FieldEncoder, columns_of
from keras_ctr.fields.base import Field


def drawn(encoder: FieldEncoder, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Each column follows the frequencies that its field counted, whatever the other columns hold."""
    empty = dict.fromkeys(columns_of(encoder.served_fields), [None] * rows)
    values = {field.name: field.draw(rows, rng) for field in encoder.served_fields if field.has_column}
    return pd.DataFrame(empty | values)


def stacked(encoder: FieldEncoder, frames: list[pd.DataFrame]) -> pd.DataFrame:
    """One table of all, in which each cell means what it meant in its own, whatever their types."""
    fields = {field.name: field for field in encoder.fields_}
    parts = {name: [frame[name] for frame in frames] for name in frames[0]}
    return pd.DataFrame({name: fields.get(name, Field()).concatenate(parts[name]) for name in parts})
