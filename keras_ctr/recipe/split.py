"""Encoded rows to train on and to validate on, such that the validation rows meet a model as new rows will."""

import dataclasses
import functools
from typing import Self

import numpy as np
import pandas as pd

from keras_ctr.data.rows import Rows
from keras_ctr.encoder import FieldEncoder
from keras_ctr.fields.arrays import Arrays
from keras_ctr.fields.base import RESERVED, UNKNOWN
from keras_ctr.fields.forms import Form, Ids
from keras_ctr.fields.vocabulary import VocabularyField
from keras_ctr.recipe import defaults
from keras_ctr.regularization import RARE
from keras_ctr.statistics.in_time import IdColumn, InTime
from keras_ctr.statistics.orders import LeakFree, totals_before
from keras_ctr.tasks import Task


@dataclasses.dataclass
class Split:
    """Rows that `encoder` has encoded, and that its statistics hold.

    Attributes:
        encoder: Fitted on all of `rows`.
        rows: With their labels.
        marks: Those of `rows` that are held out, if any are.
        given: Validation rows of the user's, which are never trained on.
        times: Of `rows`, if they are split by time.
        delay: After which a row's label is known, in the unit of the `times`.
        is_new: Whether the model is untrained, so that it knows only what these rows teach.
    """

    encoder: FieldEncoder
    rows: Rows
    marks: np.ndarray | None = None
    given: Rows | None = None
    times: np.ndarray | None = None
    delay: float = 0.0
    is_new: bool = True

    def drop_useless_holdout(self, task: Task) -> None:
        if self.marks is not None:
            too_few = task.fewest_examples(self.rows) < defaults.FEWEST_OF_A_CLASS
            if too_few or not min(task.fewest_examples(part) for part in (self._part(False), self._part(True))):
                self.marks = None

    def without_past(self) -> Self:
        """The same rows, under statistics that hold no others."""
        encoder = self.encoder.copy()
        if statistics := encoder.statistics_:
            encoder.set_statistics(LeakFree(statistics, self.rows).without_held_out())
        return dataclasses.replace(self, encoder=encoder)

    @property
    def has_holdout(self) -> bool:
        """Whether the validation rows are other than the training rows."""
        return self.marks is not None or self.given is not None

    def _part(self, held_out: bool) -> Rows:
        return self.rows if self.marks is None else self._parts[held_out]

    @functools.cached_property
    def _parts(self) -> list[Rows]:
        return [self.rows.select(marks.take) for marks in (~np.asarray(self.marks), np.asarray(self.marks))]

    @functools.cached_property
    def statistics(self) -> LeakFree | None:
        """As the rows that are not held out give them."""
        statistics = self.encoder.statistics_
        if statistics is None:
            return None
        earlier = None if self.is_new else totals_before(statistics, self.rows)
        if self.times is None:
            return LeakFree(statistics, self._part(False), earlier)
        times = self.times if self.marks is None else self.times[~self.marks]
        size = 1.0 if self.is_new else self.encoder.fitted_rows / len(self.rows)
        rows, ids = self._part(False), self._id_columns()
        return InTime(statistics, rows, earlier, times=times, delay=self.delay, id_columns=ids, log_size=max(size, 1))

    def _id_columns(self) -> list[IdColumn]:
        """Those of single values, which the statistics stand in for until they have had enough rows."""
        columns = []
        for form in self._single_id_forms():
            for place, field in enumerate(self.encoder.fields_[position] for position in form.fields):
                if isinstance(field, VocabularyField):
                    columns.append(IdColumn(form.key, place, max(field.min_count or 1, RARE) - field.counts))
        for shard in self.rows:
            columns = [column.before(shard) for column in columns]
        return columns

    @functools.cached_property
    def train(self) -> Rows:
        return self.statistics.for_training(with_all_counts=False) if self.statistics else self._part(False)

    @functools.cached_property
    def everything(self) -> Rows:
        statistics = dataclasses.replace(self, marks=None).statistics
        return statistics.for_training(with_all_counts=True) if statistics else self.rows

    @functools.cached_property
    def train_sample(self) -> Arrays:
        return self.train.sample(defaults.MOST_VALIDATION_ROWS)

    @property
    def train_sample_as_served(self) -> Arrays:
        """With the rates of all other rows. Those that training sees rest on half as many, and so vary less."""
        if self.statistics is None or self.times is not None:
            return self.train_sample
        return self.statistics.as_served(self.statistics.rows.sample(defaults.MOST_VALIDATION_ROWS))

    @functools.cached_property
    def validation(self) -> Arrays:
        return self.held_out(1.0) if self.has_holdout else self.train_sample

    def held_out(self, growth: float) -> Arrays:
        """With counts as if `growth` times the training rows were known. A model takes other counts for a sign."""
        arrays = (self.given or self._part(True)).sample(defaults.MOST_VALIDATION_ROWS)
        if self.statistics:
            arrays = self.statistics.for_held_out(arrays, growth)
        if self.has_untrained_ids:  # they must validate as unseen ones
            for form in self._id_forms():
                known = self.used[arrays[form.key] + form.offsets]
                arrays = arrays | {form.key: np.where(known, arrays[form.key], UNKNOWN).astype(np.int32)}
        return arrays

    @property
    def has_untrained_ids(self) -> bool:
        """The vocabulary is that of all rows, but some are held out, and a log's ids are unknown at first."""
        return self.is_new and (self.marks is not None or isinstance(self.statistics, InTime))

    def _single_id_forms(self) -> list[Form]:
        """Those whose first columns hold one id for each of their fields."""
        return [form for form in self._id_forms() if isinstance(form, Ids) or form.slots[0].only_first_is_new]

    def _id_forms(self) -> list[Form]:
        layout = self.encoder.layout
        specs = layout.specs()
        return [form for form in layout.forms if form.holds_ids and np.dtype(specs[form.key].dtype).kind == "i"]

    @functools.cached_property
    def used(self) -> np.ndarray:
        return self._used_by(self.train)

    def _used_by(self, rows: Rows) -> np.ndarray:
        """For each row of the table, whether these rows read it."""
        layout, forms = self.encoder.layout, self._id_forms()
        used = np.ones(layout.rows, bool)
        for field in (field for form in forms for field in form.fields):
            used[layout.span(field)] = False
        for shard in rows:
            for form in forms:
                used[shard[form.key] + form.offsets] = True
        return used

    def fallback_rows(self, trained_on: Rows) -> np.ndarray:
        """For each row of the table, itself or, if training never read it, its field's unknown row."""
        layout = self.encoder.layout
        unknown = np.repeat(layout.offsets, [slot.size for slot in layout.slots]) + UNKNOWN
        return np.where(self._used_by(trained_on), np.arange(layout.rows), unknown)

    def unknown_rates(self) -> list[float]:
        """A field whose values are often new at validation gets more training for its unknown row."""
        rates = np.zeros(len(self.encoder.fields_))
        for form in self._single_id_forms():
            parts = (self.validation, self.train_sample)
            later, earlier = ((part[form.key][:, : len(form.fields)] == UNKNOWN).mean(axis=0) for part in parts)
            rates[form.fields] = (later - earlier) / 2
        rates[self._new_ids_with_attributes(rates)] = defaults.UNKNOWN_RATE_WITH_ATTRIBUTES
        return rates.clip(*defaults.UNKNOWN_RATES).round(3).tolist()

    def _new_ids_with_attributes(self, rates: np.ndarray) -> list[int]:
        """The fields whose values are mostly new at validation, and fix those of another field."""
        mostly_new = 2 * rates > 0.5  # a rate is half the share of new values
        return [
            field
            for form in self._id_forms()
            if isinstance(form, Ids)
            for place, field in enumerate(form.fields)
            if mostly_new[field] and _has_attributes(self.train_sample[form.key], place)
        ]


def _has_attributes(ids: np.ndarray, place: int) -> bool:
    """Whether the values in one column of `ids` fix those of another, as users fix their occupations."""
    known = pd.DataFrame(ids[ids[:, place] >= RESERVED])
    is_fixed = known.groupby(place).nunique().max() == 1
    return bool((is_fixed & (known.nunique() > 1)).any())
