"""`FieldEncoder.transform` for a few rows, in a fraction of a millisecond."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from keras_ctr.encoder import FieldEncoder, columns_of
from keras_ctr.fields.arrays import Arrays
from keras_ctr.io import context, frames
from keras_ctr.io.tables import FrameTable
from keras_ctr.parsing.plain_reader import PlainReader

MOST_ROWS = 4096  # beyond which pandas and Arrow make up for their slow start


class QuickEncoder:
    """Gives the arrays that `encoder` gives. It indexes the vocabularies, and so is made once and kept."""

    def __init__(self, encoder: FieldEncoder) -> None:
        self.encoder, self.layout = encoder, encoder.layout
        self.fields, self.statistics = encoder.fields_, encoder.statistics_
        self.needed = columns_of(encoder.served_fields)
        self.optional = [name for name in columns_of(self.fields) if name not in self.needed]
        self.indexes: dict[int, Any] = {}

    def suits(self, encoder: FieldEncoder) -> bool:
        """Whether `encoder` is still as it was when this one was made."""
        return encoder.fields_ is self.fields and encoder.statistics_ is self.statistics

    def __call__(self, X: Any) -> Arrays:
        """Encodes a table in memory."""
        columns = self._columns(X)
        if columns is None:
            X = self.encoder.table(X)
            columns = self._columns_of_table(X)
        rows = context.common_length(columns)
        if not 0 < rows <= MOST_ROWS:
            return self.encoder.transform(X)
        read = PlainReader({name: [None] * rows for name in self.optional} | columns, rows, self.indexes)
        return self.encoder.read(read, self.layout)[0]

    def _columns(self, X: Any) -> dict[str, Any] | None:
        """The columns to read, if `X` plainly has them."""
        if frames.is_records(X):
            X = frames.records_as_columns(X)
        elif isinstance(X, Mapping):
            X = context.spread(X, self.fields)
        if not (isinstance(X, pd.DataFrame) or (isinstance(X, Mapping) and frames.pairs_by_position(X))):
            return None
        labels = {str(label): label for label in X}
        if len(labels) < len(X.keys()) or not all(name in labels for name in self.needed):
            return None
        names = [name for name in self.needed + self.optional if name in labels]
        if len(labels) < 2 * len(names):  # a DataFrame hands over all its columns as quickly as half of them by name
            X = dict(X.items())
        return {name: frames.plain_cells(X[labels[name]], name) for name in names}

    def _columns_of_table(self, table: FrameTable) -> dict[str, Any]:
        table.require(names := self.encoder.columns_in(table))
        return {name: table.frame[name] for name in names}
