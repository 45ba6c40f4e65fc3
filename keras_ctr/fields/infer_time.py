"""Whether a column holds times, and how they are written."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_ctr.parsing import times
from keras_ctr.parsing.errors import refuse
from keras_ctr.parsing.numbers import GAP, read_numbers
from keras_ctr.parsing.tokens import TEXT, factorize, matches

_NUMBERED_DATES = ["%Y-%m-%d", "%m-%d-%Y", "%d-%m-%Y", "%m-%d-%y", "%d-%m-%y", "%d-%b-%Y", "%d-%b-%y"]
_NAMED_DATES = ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%a, %d %b %Y", "%d%b%Y"]
_NAMED_DATES += ["%Y年%m月%d日", "%Y년 %m월 %d일"]
_DATES = [date.replace("-", mark) for date in _NUMBERED_DATES for mark in "-/."] + _NAMED_DATES
_DATES = [date for date in _DATES if not date.startswith("%m.")]  # dots are written only with the day first
_VERSIONS = ["%d.%m.%y", "%d.%b.%y"]  # more often than dates, unless a clock follows
_CLOCKS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S,%f", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p"]
_AFTER_DATE = ["", *(gap + c + zone for gap in (" ", ":", "T", ", ") for c in _CLOCKS for zone in ("", " %z", " %Z"))]
_WHOLE_FORMATS = ["%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", *_CLOCKS[1:3], *_CLOCKS[4:6]]
_WHOLE_FORMATS += ["%Y%m%dT%H%M%S", "%Y%m%dT%H%M%S%z", "%Y%m%d %H:%M:%S", "%Y%m%d %H:%M"]
_DIGITS = {8: ["%Y%m%d", "%y%m%d%H"], 10: ["%Y%m%d%H"], 12: ["%Y%m%d%H%M"], 14: ["%Y%m%d%H%M%S"]}
_LIKE_A_DATE = r"^(\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d|\d{4}[/-]\d\d?[/-]\d\d?)([, T]+\d\d?:\d\d.*)?$"
# A date in a notation that nothing here reads: with a clock, with the year first, or with a month's name.
_MAY_BE_A_TIME = (
    r"^.{0,30}\d\d.{0,12}[^\d:]\d\d?[:h時时]\d\d.{0,15}$|^(19|20)\d\d[^\d_-]{1,2}\d\d?\D{1,2}\d\d?(\D.{0,15})?$"
    r"|^\d\d?\.? \pL{3,9}\.? (19|20)\d\d$|^(19|20)\d{6}[T _-]\d{4,6}Z?$|^(19|20)\d\d(\D\d\d){4,5}(\D.{0,10})?$"
)
_NAMED_AS_TIME = r"(?i)time|date|epoch|(^|[^a-z])(ts|dt|at|day|hour)$"
PLAUSIBLE = (6.3e8, 2.5e9)  # seconds: the years 1990 to 2049


class Notation(NamedTuple):
    """With neither a format nor a unit, it is ISO 8601."""

    reason: str
    format: str | None = None
    unit: str | None = None


def read_as_time(column: pd.Series, certain: bool = False) -> Notation | None:
    """`certain` says that the column does hold times, so that only their notation is asked."""
    if column.dtype.kind == "M":
        return Notation("its type")
    numbers, unreadable = read_numbers(column)
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) and not unreadable.any():
        return _from_numbers(numbers, certain or bool(re.search(_NAMED_AS_TIME, str(column.name))))
    return _from_text(column) if unreadable.any() else None


def may_be_times(name: object, tokens: pa.Array) -> np.ndarray:
    """Marks the tokens that look like times, in a column that `read_as_time` cannot read."""
    is_dotted = matches(tokens, r"^\d\d\.\d\d\.\d\d$") & bool(re.search(_NAMED_AS_TIME, str(name)))
    return is_dotted | matches(tokens, _MAY_BE_A_TIME)


def _from_numbers(numbers: np.ndarray, expected: bool) -> Notation | None:
    distinct = np.unique(numbers)
    if distinct[0] < 1e7:
        return None
    # A few ids may look like dates by chance.
    if (expected or len(distinct) >= 25) and distinct[-1] < 1e14 and not (distinct % 1).any():
        tokens = pa.array(distinct.astype(np.int64)).cast(TEXT)
        widths = {len(tokens[0].as_py()), len(tokens[-1].as_py())}
        for format in _DIGITS.get(widths.pop(), []) if len(widths) == 1 else []:
            if _plausible(times.parse(tokens[:20], format)[0]) and _plausible(times.parse(tokens, format)[0]):
                return Notation(f"digits that all spell a date as {format}", format=format)
    # Ids repeat, or are handed out one after another.
    like_times = len(distinct) > max(len(numbers) / 2, 9) and np.ptp(distinct) > 2 * len(distinct)
    for unit, per_second in times.UNITS.items():
        if (expected or like_times) and _plausible(distinct / per_second):
            return Notation("numbers in the range of Unix times", unit=unit)
    return None


def _plausible(seconds: np.ndarray) -> bool:
    return bool(((seconds > PLAUSIBLE[0]) & (seconds < PLAUSIBLE[1])).all())


def _from_text(column: pd.Series) -> Notation | None:
    codes, tokens = factorize(column)
    counts = np.bincount(codes, minlength=len(tokens)) * ~matches(tokens, GAP)

    def mostly(pattern: str) -> bool:
        return bool(counts[matches(tokens, pattern)].sum() > 0.9 * counts.sum())

    if mostly(times.ISO):
        return Notation("ISO dates")
    if not mostly(r"^.{0,20}\d.{0,4}\D.{0,10}\d.{0,25}$"):
        return None
    commonest = tokens.take([counts.argmax()])
    formats = [f for f in _formats_of(commonest) if mostly(times.pattern_of(f)[0])]
    # A day above 12, in even one cell, tells the day from the month.
    fits = {format: counts[matches(tokens, times.pattern_of(format)[0])].sum() for format in formats}
    best = [format for format in formats if fits[format] == max(fits.values())]
    ask = "name it, as in kc.fields.Timestamp(format={!r}), or convert the column with pd.to_datetime"
    if len(best) > 1 and "%m" in best[0]:
        problem = f"whose day and month could be swapped; the format= is open, so {ask.format(best[0])}"
        refuse(column, counts[codes] > 0, problem)
    if best:
        return Notation(f"times written as {best[0]}", format=best[0])
    if mostly(_LIKE_A_DATE):
        refuse(column, counts[codes] > 0, f"a time in no one known format; {ask.format('%d/%m/%Y %H:%M')}")
    return None


def _formats_of(token: pa.Array) -> list[str]:
    dates = [date for date in _DATES if matches(token, times.pattern_of(date)[0].removesuffix("$"))[0]]
    formats = [date + rest for date in dates for rest in _AFTER_DATE] + _WHOLE_FORMATS
    return [format for format in formats if format not in _VERSIONS and matches(token, times.pattern_of(format)[0])[0]]
