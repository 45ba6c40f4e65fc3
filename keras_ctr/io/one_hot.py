"""The way back from `pd.get_dummies`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.io.frames import as_frame


def from_one_hot(frame: Any, sep: str = "_", prefixes: Iterable[str] | None = None) -> pd.DataFrame:
    """Turns the output of `pd.get_dummies` back into one text column for each field.

    The 0/1 columns that share a prefix, and of which no row has two set, become one column. A row with
    none set is missing. All other columns stay as they are.

    Args:
        frame: The table with dummy columns.
        sep: What stands between a field's name and its value.
        prefixes: The fields' names. Give them where the columns leave it open: `site_a_1` and `site_a_2` are read as
            the field `site_a`, but may be the field `site`.

    Example:
        >>> from_one_hot(pd.get_dummies(pd.DataFrame({"user_id": ["a", "b"], "price": [1.5, 2.0]}))).to_dict("list")
        {'price': [1.5, 2.0], 'user_id': ['a', 'b']}
    """
    frame = as_frame(frame)
    if not frame.columns.is_unique:
        raise ValueError(f"The table has more than one column named {frame.columns[frame.columns.duplicated()][0]!r}.")
    dummies = [name for name in frame if isinstance(name, str) and sep in name and _is_indicator(frame[name])]
    groups = _find_groups(frame, dummies, sep) if prefixes is None else _named_groups(dummies, prefixes, sep)
    owners = {name: field for field, names in groups.items() for name in names}
    columns = {}
    for name in frame:
        field = owners.get(name)
        if field is None:
            columns[name] = frame[name]
        elif name == groups[field][0]:
            if field in frame:
                raise ValueError(f"The dummy columns of {field!r} would replace the table's own column {field!r}.")
            columns[field] = _join(frame[groups[field]], field, sep)
    return pd.DataFrame({name: column.array for name, column in columns.items()}, index=frame.index)


def _is_indicator(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf" and bool(np.isin(column.to_numpy(float, na_value=np.nan), (0, 1)).all())


def _named_groups(dummies: list[str], prefixes: Iterable[str], sep: str) -> dict[str, list[str]]:
    groups, free = {}, dummies
    for prefix in sorted(prefixes, key=len, reverse=True):
        groups[prefix] = [name for name in free if name.startswith(prefix + sep)]
        if not groups[prefix]:
            raise ValueError(f"There is no 0/1 column whose name starts with {prefix + sep!r}.")
        free = [name for name in free if not name.startswith(prefix + sep)]
    return groups


def _find_groups(frame: pd.DataFrame, dummies: list[str], sep: str) -> dict[str, list[str]]:
    """Groups by the first word, and splits by the next word any group in which a row has two columns set."""

    def split(names: list[str], words: int) -> dict[str, list[str]]:
        by_prefix: dict[str, list[str]] = {}
        for name in names:
            if name.count(sep) >= words:
                by_prefix.setdefault(sep.join(name.split(sep)[:words]), []).append(name)
        groups: dict[str, list[str]] = {}
        for prefix, members in by_prefix.items():
            hot = frame[members].to_numpy(bool).sum(axis=1)
            if len(members) == 1:  # a plain flag, unless it is the only value of a field
                groups |= {members[0].rpartition(sep)[0]: members} if hot.all() else {}
            elif hot.max(initial=0) > 1:
                groups |= split(members, words + 1)
            else:
                longer = split(members, words + 1)
                groups |= longer if list(longer.values()) == [members] else {prefix: members}
        return groups

    return split(dummies, 1)


def _join(dummies: pd.DataFrame, field: str, sep: str) -> pd.Series:
    hot = dummies.to_numpy(bool)
    if (several := hot.sum(axis=1) > 1).any():
        names = list(dummies.columns[hot[several.argmax()]])
        raise ValueError(f"Row {several.argmax()} has more than one value of {field!r}: {names}.")
    values = np.array([name[len(field + sep) :] for name in dummies], object)
    return pd.Series(np.where(hot.any(axis=1), values[hot.argmax(axis=1)], None))
