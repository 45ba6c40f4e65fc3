"""The spans and seasons by which label statistics can group times."""

from keras_ctr.parsing.reader import Array
from keras_ctr.parsing.times import DAY

# By their length, in seconds and in days.
SPANS = {91 * DAY: "quarter", 28 * DAY: "four weeks", 7 * DAY: "week", 2 * DAY: "two days"}
SPANS |= {6 * 3600: "six hours", 3600: "single hour", 600: "ten minutes", 60: "minute"}
SEASONS = {31: "month of the year", 7: "week of the year", 1: "day of the year"}
_AFTER_A_LEAP_DAY, _FOUR_YEARS = 790, 1461  # in days; the first is 1 March 1972
_MOST_SPANS = 2**22  # as many values as a key may have; minutes repeat after eight years


def span(clock: Array, seconds: int) -> Array:
    """Numbers the spans of that length. `clock` is in seconds since 1970."""
    return clock // seconds % _MOST_SPANS


def season(clock: Array, days: int) -> Array:
    """Numbers the parts of the year, from 1 March, so that a leap day comes last and moves no other date."""
    day_of_year = (4 * (clock // DAY - _AFTER_A_LEAP_DAY) + 3) % _FOUR_YEARS // 4
    return day_of_year // days
