"""Text in TensorFlow, read as `parsing` reads it. Arrow and TensorFlow both match with RE2."""

import re

import numpy as np
import tensorflow as tf

from keras_ctr.parsing import brackets, times
from keras_ctr.parsing.numbers import INFINITY, MONEY, MONEY_MARKS
from keras_ctr.parsing.tokens import LONGEST_NUMBER, NORMALIZATIONS, NUMBER, Array
from keras_ctr.serving.saved_model.arrays import TensorArray


def normalized(text: tf.Tensor) -> tf.Tensor:
    for pattern, normal in NORMALIZATIONS:
        text = tf.strings.regex_replace(text, pattern, normal)
    return text


def spelled(floats: tf.Tensor) -> tf.Tensor:
    """Only a whole float is spelled as Python spells it."""
    whole = tf.strings.as_string(tf.abs(floats), precision=0)
    whole = tf.where(floats < 0, "-" + whole, whole)
    other = tf.strings.as_string(floats, precision=17, scientific=True)
    return tf.where(tf.math.is_nan(floats), "", tf.where(tf.equal(floats, tf.floor(floats)), whole, other))


def to_numbers(tokens: tf.Tensor) -> tf.Tensor:
    readable = tf.strings.regex_full_match(tokens, NUMBER) & (tf.strings.length(tokens) <= LONGEST_NUMBER)
    return tf.strings.to_number(tf.where(readable, tokens, "nan"), tf.float64)


def to_quantities(text: tf.Tensor, money: bool) -> tf.Tensor:
    if money:
        text = tf.where(tf.strings.regex_full_match(text, MONEY), tf.strings.regex_replace(text, MONEY_MARKS, ""), text)
    return to_numbers(tf.strings.regex_replace(text, INFINITY.replace("[-+]?", "([-+]?)"), r"\11e308"))


def split(cells: tf.Tensor, separator: str | None, bracketed: bool) -> tf.RaggedTensor:
    """The items of padded lists, or of text that spells lists."""
    if cells.shape.rank == 2:
        return tf.RaggedTensor.from_tensor(cells)
    if not bracketed:
        return tf.strings.split(cells, separator)
    for pattern, replacement in brackets.rewritings(str(separator)):
        cells = tf.strings.regex_replace(cells, pattern, replacement)
    return tf.strings.split(cells, brackets.SEPARATOR)


def to_seconds(tokens: tf.Tensor, format: str | None) -> tuple[Array, Array]:
    """`times.parse`."""
    pattern, names = times.pattern_of(format)
    readable = tf.strings.regex_full_match(tokens, pattern)
    groups = "|".join(rf"\{number}" for number in range(1, len(names) + 1))
    joined = tf.where(readable, tf.strings.regex_replace(tokens, pattern, groups), "|" * (len(names) - 1))
    cells = tf.reshape(tf.strings.split(joined + "|", "|").flat_values, [-1, len(names) + 1])
    parts = dict(zip(names, tf.unstack(cells, axis=1), strict=False))

    def number(part: str, default: int = 0) -> Array:
        return TensorArray(tf.strings.to_number("0" + parts.get(part, str(default)), tf.float64))

    year = times.full_year(number("year")) if "%y" in str(format) else number("year", 1900)
    month = _month_of(parts["month"]) if re.search("%[bB]", str(format)) else number("month", 1)
    hour = number("hour")
    if "%I" in str(format):
        is_afternoon = TensorArray(tf.equal(tf.strings.lower(parts.get("half", "")), "pm"))
        hour = hour % 12 + np.where(is_afternoon, 12, 0)
    seconds = times.from_calendar(year, month, number("day", 1), hour, number("minute"), number("second"))
    if "zone" in parts:
        seconds -= _offset_of(parts["zone"])
    return np.where(TensorArray(readable), seconds, np.nan), TensorArray(tf.not_equal(parts.get("zone", ""), ""))


def _month_of(names: tf.Tensor) -> Array:
    short = tf.strings.substr(tf.strings.lower(names), 0, 3)
    return TensorArray(1 + tf.argmax(tf.cast(tf.equal(short[:, None], times.MONTHS), tf.int32), axis=1))


def _offset_of(zones: tf.Tensor) -> Array:
    digits = tf.strings.substr(tf.strings.regex_replace(zones, r"\D", "") + "0000", 0, 4)
    clock = tf.strings.to_number(digits, tf.float64)
    seconds = clock // 100 * 3600 + clock % 100 * 60
    return TensorArray(tf.where(tf.strings.regex_full_match(zones, "-.*"), -seconds, seconds))
