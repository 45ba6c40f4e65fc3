"""Times as seconds since 1970, from text or numbers: with pandas and, since it has no `strptime`, with TensorFlow."""

from __future__ import annotations

import contextlib
import datetime
import functools
import re
import zoneinfo
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from keras_ctr.fields.onnx.graph import Value, where
from keras_ctr.parsing import tokens as spelling

DAY = 86_400
UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}  # how many make a second
FURTHEST = 9e9  # seconds from 1970: about the range of pandas's times

_EPOCH, _UTC_EPOCH = datetime.datetime(1970, 1, 1), datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_SECOND = datetime.timedelta(seconds=1)
_ZONE = r"Z|UTC|GMT|[-+]\d\d(?::?\d\d)?"
_NO_ZONE = r"[T ][\d:.]+$"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
# Each directive of `strptime` that the export can read: the part of a time that it gives, and what it matches.
_DIRECTIVES = {
    "Y": ("year", r"\d{4}"),
    "y": ("year", r"\d\d"),
    "m": ("month", r"1[0-2]|0?[1-9]"),
    "b": ("month", f"(?i:{'|'.join(_MONTHS)})"),
    "B": ("month", f"(?i:(?:{'|'.join(_MONTHS)})[a-z]*)"),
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


def parse_few(tokens: list[str], format: str | None) -> tuple[np.ndarray, np.ndarray]:
    """`parse` for a short list. It may leave as NaN a rare spelling that `parse` reads."""
    pattern, parts = pattern_of(format)
    matches = list(map(re.compile(pattern, re.ASCII).fullmatch, tokens))
    if format is None:
        zoned = [bool(match and match[len(parts)]) for match in matches]
        return np.array([_iso_seconds(match) for match in matches], float), np.array(zoned)
    text = np.array([match[0] if match else "" for match in matches], object)
    moments = pd.to_datetime(text, utc=True, format=format, errors="coerce", cache=False)
    return seconds_of(moments), np.full(len(tokens), "zone" in parts)


def _iso_seconds(match: re.Match[str] | None) -> float:
    if match and match[4] != "24":
        with contextlib.suppress(ValueError):
            moment = datetime.datetime.fromisoformat(match[0] if match[7] is None else _with_offset(match))
            return (moment - (_UTC_EPOCH if moment.tzinfo else _EPOCH)) // _SECOND
    return np.nan


def _with_offset(match: re.Match[str]) -> str:
    return match[0][: match.start(7)].rstrip() + ("Z" if match[7].isalpha() else match[7])


def parse(tokens: pa.Array, format: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The seconds of each token, or NaN; and whether it has a zone, so that those are UTC and not a clock's."""
    pattern, parts = pattern_of(format)
    tokens = pc.if_else(spelling.matches(tokens, pattern), tokens, "")
    zoned = np.full(len(tokens), "zone" in parts)
    if format is None:
        zoned = ~spelling.matches(tokens, f"^.{{0,10}}$|{_NO_ZONE}")
        # Every time gets a zone: pandas 2 would give one without it the offset of the one before.
        for old, new in [(" ?(UTC|GMT)$", "Z"), ("^.{10}$", r"\0T00:00"), (_NO_ZONE, r"\0Z"), (r"\.\d+", "")]:
            tokens = pc.replace_substring_regex(tokens, old, new)
    text = tokens.to_numpy(zero_copy_only=False)
    return seconds_of(pd.to_datetime(text, utc=True, format=format or "ISO8601", errors="coerce")), zoned


def seconds_of(times: pd.DatetimeIndex) -> np.ndarray:
    """Whole seconds, or NaN. The times must have a zone."""
    seconds = times.tz_convert(None).to_numpy().astype("datetime64[s]").astype(float)
    return np.where(times.isna(), np.nan, seconds)


def parse_tensor(text: tf.Tensor, format: str | None) -> tuple[tf.Tensor, tf.Tensor]:
    """`parse` in TensorFlow."""
    pattern, names = pattern_of(format)
    readable = tf.strings.regex_full_match(text, pattern)
    groups = "|".join(rf"\{number}" for number in range(1, len(names) + 1))
    joined = tf.where(readable, tf.strings.regex_replace(text, pattern, groups), "|" * (len(names) - 1))
    cells = tf.reshape(tf.strings.split(joined + "|", "|").flat_values, [-1, len(names) + 1])
    parts = dict(zip(names, tf.unstack(cells, axis=1), strict=False))

    def number(part: str, default: int = 0) -> tf.Tensor:
        return tf.strings.to_number("0" + parts[part], tf.int64) if part in parts else tf.constant(default, tf.int64)

    year, hour, day = number("year", 1900), number("hour"), number("day", 1)
    if "%y" in str(format):
        year += 1900 + 100 * tf.cast(year < 69, tf.int64)
    if "%I" in str(format):
        hour = hour % 12 + 12 * tf.cast(tf.equal(tf.strings.lower(parts.get("half", "")), "pm"), tf.int64)
    month = _month_of(parts["month"]) if re.search("%[bB]", str(format)) else number("month", 1)
    days = _days_before(year, month) + day - 1
    readable &= (month >= 1) & (month <= 12) & (day >= 1) & (days < _days_before(year, month + 1))
    readable &= (hour < 24) & (number("minute") < 60)
    seconds = days * DAY + hour * 3600 + number("minute") * 60 + number("second") - _offset_of(parts)
    zoned = tf.not_equal(parts.get("zone", ""), "")
    return tf.where(readable, tf.cast(seconds, tf.float64), np.float64("nan")), zoned


def _month_of(names: tf.Tensor) -> tf.Tensor:
    short = tf.strings.substr(tf.strings.lower(names), 0, 3)
    return 1 + tf.argmax(tf.cast(tf.equal(short[:, None], _MONTHS), tf.int32), axis=1)


def digits_in(format: str | None) -> int:
    """How many digits a time has in a format of nothing else, such as "%y%m%d%H"; 0 for any other format."""
    return len(str(format)) + 2 * ("%Y" in str(format)) if re.fullmatch("(%[YymdHMS])+", str(format)) else 0


def parse_digits_onnx(numbers: Value, format: str) -> Value:
    """`parse` in ONNX, for a format of digits alone, from the float64 that they spell."""
    zeros = numbers * 0
    parts, rest = {"Y": zeros + 1900, "m": zeros + 1, "d": zeros + 1, "H": zeros, "M": zeros, "S": zeros}, numbers
    for directive in reversed(format[1::2]):
        base = 10_000 if directive == "Y" else 100
        parts[directive], rest = rest % base, rest // base
    year = parts["y"] + 1900 + 100 * (parts["y"] < 69).astype(np.float64) if "y" in parts else parts["Y"]
    month, day, hour, minute, second = (parts[directive] for directive in "mdHMS")
    days = _days_before(year, month) + day - 1
    readable = rest.equals(0) & numbers.equals(numbers // 1) & (hour < 24) & (minute < 60) & (second < 60)
    readable &= (month > 0) & (month < 13) & (day > 0) & (days < _days_before(year, month + 1))
    return where(readable, days * DAY + hour * 3600 + minute * 60 + second, np.nan)


def _days_before(year: Any, month: Any) -> Any:
    """From 1970 to the month's first day. Years are counted from March, which puts the leap day last."""
    year, month = year - (14 - month) // 12, (month + 9) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468


def _offset_of(parts: Mapping[str, tf.Tensor]) -> tf.Tensor:
    if "zone" not in parts:
        return tf.constant(0, tf.int64)
    digits = tf.strings.substr(tf.strings.regex_replace(parts["zone"], r"\D", "") + "0000", 0, 4)
    clock = tf.strings.to_number(digits, tf.int64)
    seconds = clock // 100 * 3600 + clock % 100 * 60
    return tf.where(tf.strings.regex_full_match(parts["zone"], "-.*"), -seconds, seconds)


def zone_table(timezone: str) -> tuple[np.ndarray, np.ndarray]:
    """The moments from 1970 to 2100 at which a zone's offset changes, and the offset before, between and after them."""
    try:
        zone = zoneinfo.ZoneInfo(timezone)
    except (KeyError, ValueError, TypeError, OSError):
        raise ValueError(f"`timezone` must be a name such as 'Europe/Paris'. Received: {timezone!r}") from None

    def offsets(seconds: np.ndarray) -> np.ndarray:
        clocks = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone).tz_localize(None)
        return seconds_of(clocks.tz_localize("UTC")) - seconds

    days = np.arange(0, 130 * 366, dtype=np.int64) * DAY
    changing = days[:-1][np.diff(offsets(days)) != 0]
    moments = np.append(0, changing[:, None] + np.arange(0, DAY + 1, 900))
    found = offsets(moments)
    changes = np.flatnonzero(np.diff(found)) + 1
    return moments[changes].astype(float), found[np.append(0, changes)]
