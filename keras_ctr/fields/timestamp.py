from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import tensorflow as tf

from keras_ctr.fields import tokens as spelling
from keras_ctr.fields.base import MISSING, RESERVED, Field, Server, refuse
from keras_ctr.fields.forms import Bag, Bags, Form

ISO = r"^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::\d\d(?:\.\d+)?)?(?:Z|([-+])(\d\d)(?::?(\d\d))?)?)?$"
_NO_ZONE = r"[T ][\d:.]+$"
_FIRST_HOUR, _FIRST_WEEKDAY, _SIZE = RESERVED, RESERVED + 24, RESERVED + 24 + 7


def read_times(column: pd.Series) -> pd.DatetimeIndex:
    """Reads dates and ISO 8601 text as UTC."""
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(pd.to_datetime(column, utc=True))
    codes, tokens = spelling.factorize(column)
    # pandas 2 would give a time without a zone the offset of the one before it.
    zoned = pc.replace_substring_regex(pc.replace_substring_regex(tokens, "^.{10}$", r"\0T00:00"), _NO_ZONE, r"\0Z")
    text = np.where(spelling.matches(tokens, ISO), zoned.to_numpy(zero_copy_only=False), "")
    times = pd.to_datetime(text, utc=True, format="ISO8601", errors="coerce")
    unreadable = times.isna() & ~spelling.matches(tokens, "^$")
    refuse(column, unreadable[codes], "which is not an ISO date such as 2024-01-31 or 2024-01-31T09:30:00")
    return times[codes]


@dataclasses.dataclass(eq=False)
class Timestamp(Field):
    """A date or a moment, as the sum of two rows: its hour and its weekday, in UTC. Text must be ISO 8601."""

    form: ClassVar[type[Form]] = Bags

    def count(self, frame: pd.DataFrame) -> np.ndarray:
        return np.bincount(self._ids(frame, MISSING).ravel(), minlength=_SIZE)

    def encode(self, frame: pd.DataFrame) -> Bag:
        ids = self._ids(frame, self.missing_id)
        return Bag(ids, np.ones(ids.shape, np.float32))

    def _ids(self, frame: pd.DataFrame, missing_id: int) -> np.ndarray:
        times = read_times(frame[self.name])
        ids = np.stack([_FIRST_HOUR + times.hour, _FIRST_WEEKDAY + times.day_of_week], axis=1)
        return np.nan_to_num(ids, nan=missing_id).astype(np.int32)

    def server(self, lookups: list[tf.Module]) -> Server:
        def serve(inputs: Mapping[str, tf.Tensor]) -> Bag:
            text = spelling.respell_tensor(inputs[self.name])
            missing = tf.equal(text, "")
            text = tf.where(missing, "1970-01-01", text)
            readable = tf.reduce_all(tf.strings.regex_full_match(text, ISO))
            with tf.control_dependencies([tf.Assert(readable, [f"Column {self.name!r} takes ISO 8601 dates."])]):
                parts = tf.strings.split(tf.strings.regex_replace(text, ISO, r"\1 \2 \3 0\4 0\5 \60\7 \60\8"))
            year, month, day, hour, minute, zone_hour, zone_minute = tf.unstack(
                tf.reshape(tf.strings.to_number(parts.flat_values, tf.int32), [-1, 7]), axis=1
            )
            hour += (minute - zone_minute) // 60 - zone_hour
            # Zeller's congruence, with years that start in March, and Monday as day 0.
            year, month = year - tf.cast(month < 3, tf.int32), (month + 9) % 12 + 3
            weekday = day + 13 * (month + 1) // 5 + year + year // 4 - year // 100 + year // 400 + 5
            ids = tf.stack([_FIRST_HOUR + hour % 24, _FIRST_WEEKDAY + (weekday + hour // 24) % 7], axis=1)
            return Bag(tf.where(missing[:, None], self.missing_id, ids), tf.ones_like(ids, tf.float32))

        return serve

    def example(self) -> dict[str, Any]:
        return {self.name: "2024-01-31T09:30:00Z"}

    def describe(self) -> str:
        return "hour and weekday, in UTC"
