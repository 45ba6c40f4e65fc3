"""Numbers from cells that may hold them as text."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_ctr.parsing.tokens import NUMBER, factorize, matches

NO_NUMBER = r"^(|NA|N/A|#N/A|n/a|NaN|nan|NULL|null|None|<NA>)$"
# With what MySQL, Hive, R, Stata, spreadsheets and people write for a missing value.
GAP = NO_NUMBER.replace("(|", r"(|\\N|-+|\?|\.|#[A-Z/0]+[!?]|na|NaT|none|Null|")
INFINITY = r"^[-+]?(?i:inf|infinity)$"
CURRENCIES = "$£¥"
MONEY = rf"^[-+]?[{CURRENCIES}]?[-+]?(\d{{1,3}}(,\d{{3}})+|\d+)(\.\d+)?$"
SURELY_MONEY = rf"[{CURRENCIES}]|,\d{{3}}[.,]"  # without a sign or a point, 1,200 may as well have a decimal comma
MONEY_MARKS = f"[{CURRENCIES},]"


def read_numbers(column: pd.Series, money: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Returns the column as float64, with NaN for what is no number, and which cells hold other text than a gap.

    With `money`, a number may have a currency sign and commas between its thousands.
    """
    if column.dtype.kind in "iufb":
        return column.to_numpy(np.float64, na_value=np.nan), np.zeros(len(column), bool)
    codes, tokens = factorize(column)
    numbers, unreadable = parse_numbers(tokens, money)
    return numbers[codes], unreadable[codes]


def without_money_marks(token: str) -> str:
    return re.sub(MONEY_MARKS, "", token) if re.fullmatch(MONEY, token, re.ASCII) else token


def parse_numbers(tokens: pa.Array, money: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """`read_numbers` for tokens."""
    if not pc.all(pc.string_is_ascii(tokens)).as_py():
        tokens = pc.utf8_normalize(tokens, "NFKC")  # full-width digits
    tokens = pc.utf8_trim_whitespace(tokens)
    if money:
        tokens = pc.if_else(matches(tokens, MONEY), pc.replace_substring_regex(tokens, MONEY_MARKS, ""), tokens)
    readable = matches(tokens, f"{NUMBER}|{INFINITY}")
    numbers = pc.if_else(readable, tokens, "nan").cast("float64").to_numpy()
    return numbers, ~readable & ~matches(tokens, GAP)
