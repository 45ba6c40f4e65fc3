"""Times as seconds since 1970, from text or numbers."""

import contextlib
import datetime
import functools
import re
import zoneinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_ctr.parsing.errors import refuse
from keras_ctr.parsing.numbers import GAP, read_numbers
from keras_ctr.parsing.tokens import Array, factorize, matches

DAY = 86_400
UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}  # how many make a second
FURTHEST = 9e9  # seconds from 1970: about the range of pandas's times
LAST_DATE = 2.535e11  # just after 9999-12-31, which databases write for never

_EPOCH, _UTC_EPOCH = datetime.datetime(1970, 1, 1), datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_SECOND = datetime.timedelta(seconds=1)
_ZONE = r"Z|UTC|GMT|[-+]\d\d(?::?\d\d)?"
_NO_ZONE = r"[T ][\d:.]+$"
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
# Each directive of `strptime` that the export can read: the part of a time that it gives, and what it matches.
_DIRECTIVES = {
    "Y": ("year", r"\d{4}"),
    "y": ("year", r"\d\d"),
    "m": ("month", r"1[0-2]|0?[1-9]"),
    "b": ("month", f"(?i:{'|'.join(MONTHS)})"),
    "B": ("month", f"(?i:(?:{'|'.join(MONTHS)})[a-z]*)"),
    "d": ("day", r"3[01]|[12]\d|0?[1-9]"),
    "H": ("hour", r"2[0-3]|[01]?\d"),
    "I": ("hour", r"1[0-2]|0?[1-9]"),
    "M": ("minute", r"[0-5]?\d"),
    "S": ("second", r"[0-5]?\d"),
    "p": ("half", "(?i:AM|PM)"),
    "z": ("zone", r"Z|[-+]\d\d:?\d\d"),
    "Z": ("zone", "UTC|GMT"),
    "f": (None, r"\d{1,9}"),
    "a": (None, "[A-Za-z]{3}"),
    "A": (None, "[A-Za-z]+"),
    "%": (None, "%"),
}
_ISO_PARTS = ["year", "month", "day", "hour", "minute", "second", "zone"]
ISO = rf"^(\d{{4}})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?({_ZONE})?)?$"


@functools.cache
def pattern_of(format: str | None) -> tuple[str, list[str]]:
    """One regular expression for a format, and the part of a time that each of its groups holds. `None` is ISO 8601."""
    if format is None:
        return ISO, _ISO_PARTS
    pattern, parts = "", []
    for directive, literal in re.findall("%(.?)|(.)", format, re.DOTALL):
        if literal:
            pattern += " +" if literal == " " else literal if literal.isalnum() else _escaped(literal)
            continue
        if directive not in _DIRECTIVES or _DIRECTIVES[directive][0] in parts:
            known = ", ".join(f"%{letter}" for letter in _DIRECTIVES)
            raise ValueError(f"`format` takes each of {known} at most once, but has %{directive}: {format!r}")
        part, expression = _DIRECTIVES[directive]
        pattern += f"({expression})" if part else f"(?:{expression})"
        parts += [part] if part else []
    return f"^{pattern}$", parts


def _escaped(literal: str) -> str:
    """In a way that RE2 and Python's `re` both read."""
    return rf"\x{ord(literal):02x}" if literal.isascii() else literal


def described(format: str | None, unit: str | None) -> str:
    """How times are written, for a message."""
    if unit is not None:
        return f"a Unix time in the unit {unit!r}"
    if format is not None:
        return f"a time in the format {format!r}"
    return "an ISO date such as 2024-01-31 or 2024-01-31T09:30:00; for another, give the field a `format` or `unit`"


def instants_of(column: pd.Series) -> pd.DatetimeIndex:
    """A column of dates in UTC, which is also taken for the zone of those that have none."""
    is_arrows = isinstance(column.dtype, pd.ArrowDtype)  # pandas would make a Python object of each
    return pd.DatetimeIndex(
        pd.to_datetime(np.asarray(pa.array(column)) if is_arrows else column, utc=True, cache=False)
    )


def read_seconds(column: pd.Series, format: str | None, unit: str | None) -> tuple[np.ndarray, np.ndarray | bool]:
    """The seconds since 1970, or NaN; and whether they are in UTC, and not as some clock showed them."""
    if column.dtype.kind == "M":
        has_zone = getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "tz", None) is not None
        return seconds_of(instants_of(column)), has_zone
    problem = f"which is not {described(format, unit)}"
    if unit is not None:
        numbers, unreadable = read_numbers(column)
        seconds = np.floor(numbers / UNITS[unit])
        refuse(column, unreadable | (np.abs(seconds) > FURTHEST), problem)
        return seconds, True
    codes, tokens = factorize(column)
    seconds, zoned = parse(tokens, format)
    refuse(column, (np.isnan(seconds) & ~matches(tokens, GAP))[codes], problem)
    return seconds[codes], zoned[codes]


def parse_few(tokens: list[str], format: str | None) -> tuple[np.ndarray, np.ndarray]:
    """`parse` for a short list. It may leave as NaN a rare spelling that `parse` reads."""
    pattern, parts = pattern_of(format)
    matches = list(map(re.compile(pattern, re.ASCII).fullmatch, tokens))
    if format is None:
        zoned = [bool(match and match[len(parts)]) for match in matches]
        return np.array([_iso_seconds(match) for match in matches], float), np.array(zoned)
    text = np.array([match[0] if match else "" for match in matches], object)
    found = pd.to_datetime(text, utc=True, format=format, errors="coerce", cache=False)
    return seconds_of(found), np.full(len(tokens), "zone" in parts)


def _iso_seconds(match: re.Match[str] | None) -> float:
    if match and match[4] != "24":
        with contextlib.suppress(ValueError):
            instant = datetime.datetime.fromisoformat(match[0] if match[7] is None else _with_offset(match))
            return (instant - (_UTC_EPOCH if instant.tzinfo else _EPOCH)) // _SECOND
    return np.nan


def _with_offset(match: re.Match[str]) -> str:
    return match[0][: match.start(7)].rstrip() + ("Z" if match[7].isalpha() else match[7])


def parse(tokens: pa.Array, format: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The seconds of each token, or NaN; and whether it has a zone, so that those are UTC and not a clock's."""
    pattern, parts = pattern_of(format)
    tokens = pc.if_else(matches(tokens, pattern), tokens, "")
    zoned = np.full(len(tokens), "zone" in parts)
    if format is None:
        zoned = ~matches(tokens, f"^.{{0,10}}$|{_NO_ZONE}")
        # Every time gets a zone: pandas 2 would give one without it the offset of the one before.
        for old, new in [(" ?(UTC|GMT)$", "Z"), ("^.{10}$", r"\0T00:00"), (_NO_ZONE, r"\0Z"), (r"\.\d+", "")]:
            tokens = pc.replace_substring_regex(tokens, old, new)
    text = tokens.to_numpy(zero_copy_only=False)
    seconds = seconds_of(pd.to_datetime(text, utc=True, format=format or "ISO8601", errors="coerce"))
    if (missed := np.isnan(seconds) & (text != "")).any() and format is None:  # pandas 2 ends in the year 2262
        seconds[missed] = parse_few(text[missed].tolist(), None)[0]
    return seconds, zoned


def seconds_of(times: pd.DatetimeIndex) -> np.ndarray:
    """Whole seconds, or NaN. The times must have a zone."""
    seconds = times.tz_convert(None).to_numpy().astype("datetime64[s]").astype(float)
    return np.where(times.isna(), np.nan, seconds)


def digits_in(format: str | None) -> int:
    """How many digits a time has in a format of nothing else, such as "%y%m%d%H"; 0 for any other format."""
    return len(str(format)) + 2 * ("%Y" in str(format)) if re.fullmatch("(%[YymdHMS])+", str(format)) else 0


def from_calendar(year: Array, month: Array, day: Array, hour: Array, minute: Array, second: Array) -> Array:
    """The seconds since 1970, or NaN if there is no such time. It serves the exports, which have no `strptime`."""
    days = _days_before(year, month) + day - 1
    is_date = (month >= 1) & (month <= 12) & (day >= 1) & (days < _days_before(year, month + 1))
    is_time = (hour < 24) & (minute < 60) & (second < 60)
    return np.where(is_date & is_time, days * DAY + hour * 3600 + minute * 60 + second, np.nan)


def full_year(two_digits: Array) -> Array:
    """As `strptime` reads %y."""
    return np.where(two_digits < 69, 2000 + two_digits, 1900 + two_digits)


def _days_before(year: Array, month: Array) -> Array:
    """From 1970 to the month's first day. Years are counted from March, which puts the leap day last."""
    year, month = year - (14 - month) // 12, (month + 9) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468


def zone_table(timezone: str) -> tuple[np.ndarray, np.ndarray]:
    """The times from 1970 to 2100 at which a zone's offset changes, and the offset before, between and after them."""
    try:
        zone = zoneinfo.ZoneInfo(timezone)
    except (KeyError, ValueError, TypeError, OSError):
        raise ValueError(f"`timezone` must be a name such as 'Europe/Paris'. Received: {timezone!r}") from None

    def offsets(seconds: np.ndarray) -> np.ndarray:
        clocks = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone).tz_localize(None)
        return seconds_of(clocks.tz_localize("UTC")) - seconds

    days = np.arange(0, 130 * 366, dtype=np.int64) * DAY
    changing = days[:-1][np.diff(offsets(days)) != 0]
    instants = np.append(0, changing[:, None] + np.arange(0, DAY + 1, 900))
    found = offsets(instants)
    changes = np.flatnonzero(np.diff(found)) + 1
    return instants[changes].astype(float), found[np.append(0, changes)]
