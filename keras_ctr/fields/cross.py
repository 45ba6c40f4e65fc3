import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import pandas as pd

from keras_ctr.fields.arrays import Spec
from keras_ctr.fields.base import Field, fitted
from keras_ctr.fields.categorical import Categorical
from keras_ctr.fields.sources import MOST_KEYED_VALUES, Source
from keras_ctr.fields.vocabulary import VocabularyField
from keras_ctr.parsing.reader import Reader, Tokens


@dataclasses.dataclass(eq=False)
class Cross(VocabularyField):
    """The combination of several columns' values, as one id. Its name in `fields=` is yours to choose.

    A frequent combination gets a row, and with label statistics every one gets a rate and a count. A number takes
    part by its range between two quantiles, and a time by its hour.

    Args:
        columns: Two or more columns. They stay fields of their own too, unless they are ignored.
        min_count: As in `Categorical`, like `max_size`.

    Example:
        >>> from keras_ctr import FieldEncoder
        >>> encoder = FieldEncoder({"route": Cross(["from", "to"])}).fit({"from": ["A", "A"], "to": ["B", "C"]})
        >>> encoder.summary().loc["route", "note"]
        '2 values of from × to'
    """

    has_column: ClassVar[bool] = False

    min_count: int | None = dataclasses.field(default=None, kw_only=True)
    max_size: int | None = dataclasses.field(default=None, kw_only=True)
    columns: Sequence[Hashable] = ()

    parts: list[Field] = fitted(saved=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.columns, str) or len(set(self.columns)) < 2:
            raise ValueError(f"A Cross needs a list of two or more columns. Received: {self.columns!r}")
        self.columns = [str(name) for name in self.columns]

    @property
    def inputs(self) -> dict[str, Spec]:
        parts = self.parts or [self._plain_part(name) for name in self.columns]
        return {name: spec for part in parts for name, spec in part.inputs.items()}

    @staticmethod
    def _plain_part(name: Hashable) -> Field:
        part = Categorical()
        part.name = str(name)
        return part

    def prepare(self, sample: pd.DataFrame) -> None:
        """It has no column of its own to look at."""

    def link(self, fields: Mapping[str, Field]) -> None:
        self.parts = [fields.get(str(name)) or self._plain_part(name) for name in self.columns]

    def own_tokens(self, read: Reader) -> Tokens:
        return read.join([part.cross_tokens(read) for part in self.parts])

    def sources(self) -> list[Source]:
        return [Cross(columns=self.columns, min_count=1, max_size=MOST_KEYED_VALUES).reading_like(self)]

    def example(self) -> dict[str, Any]:
        return {part.name: "" for part in self.parts if part.counts is None}

    def describe(self) -> str:
        return f"{super().describe()} of {' × '.join(map(str, self.columns))}"
