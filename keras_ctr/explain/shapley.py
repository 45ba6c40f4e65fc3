"""Why a row got its prediction: each column's Shapley value."""

import itertools
import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from tqdm import tqdm

from keras_ctr.encoder import FieldEncoder
from keras_ctr.explain.logits import by_task, logits_of
from keras_ctr.fields.base import Field, columns_of, require_count
from keras_ctr.models.base import CTRModel, model_of
from keras_ctr.reporting.shuffling import at_most

_BASE = "base"
_DRAWN_ROWS, _MOST_BACKGROUND_ROWS = 32, 100
_ALWAYS_EXACT = 5  # columns
_CHUNK_ROWS = 32_768


class _Mixes(NamedTuple):
    """The mixed rows to score for each row, and how their logits add up to its contributions."""

    own: np.ndarray  # `(mixes, columns)`: whether the column is the row's own
    donors: np.ndarray  # `(mixes,)`: the background row that gives the other columns
    factors: Any  # `(columns + 1, mixes)`, with the base last


def contributions(
    model: Any, X: Any, *, background: Any = None, permutations: int = 1, random_state: int = 0
) -> pd.DataFrame:
    """How much each raw column moves each row's logit, away from that of a typical row.

    Returns a table with the rows of `X`, a column for each one that the model reads, and "base", the mean logit of
    the background rows. Each row sums to its calibrated logit or, in regression, to its prediction. With several
    tasks the task is the first level of the columns, so `result["click"]` is such a table.

    The contributions are Shapley values: a column's is what it adds when a background row's values are replaced by
    the row's own, one by one, averaged over the orders of the columns and over the background. With up to five
    columns they are exact. With more, random orders stand for all, which keeps the sum exact.

    Args:
        model: A model, or a fitted estimator.
        X: A raw table, what `kc.read` returns, or one row as a Series or a dict.
        background: The rows to compare with, of which at most 100 are used. By default 32 are made up from each
            column's frequencies in training, with lists, text and hashed ids left empty.
        permutations: How many orders are tried with each background row, each also in reverse. Time grows in
            proportion, and the error falls with the root.
        random_state: The seed.

    Example:
        >>> import keras_ctr as kc
        >>> X, y, _ = kc.datasets.make_clicks(100)
        >>> list(contributions(kc.models.FM(kc.FieldEncoder().fit(X)), X[:2]))
        ['user', 'item', 'site', 'device', 'slot', 'base']
    """
    require_count("permutations", permutations)
    model, rng = model_of(model), np.random.default_rng(random_state)
    frame, players = _frame(model.encoder, X), _players(model.encoder)
    if background is None:
        others = _drawn(model.encoder, _DRAWN_ROWS, rng)
    elif len(others := _frame(model.encoder, background)):
        others = at_most(others, _MOST_BACKGROUND_ROWS, rng)
    else:
        raise ValueError("`background` has no rows.")
    mixes = _mixes(len(players), len(others), permutations, rng)
    size = max(_CHUNK_ROWS // len(mixes.own), 1)
    starts = tqdm(range(0, max(len(frame), 1), size), "Explaining", delay=5, leave=False, disable=None)
    values = np.concatenate([_explain(model, frame.iloc[at : at + size], others, players, mixes) for at in starts])
    names = [*players, f"({_BASE})" if _BASE in players else _BASE]
    index = X.index if isinstance(X, pd.DataFrame) else None
    return by_task(model, [pd.DataFrame(part, index, names) for part in np.moveaxis(values, 2, 0)])


def plot_contributions(contributions: pd.DataFrame | pd.Series, values: Any = None, most: int = 12) -> Any:
    """What `contributions` returned, in a matplotlib figure. It needs the extra `plot`.

    One row is drawn as steps from the base to its logit. Several are drawn as a dot for each row and column.

    Args:
        contributions: The table of one task, or one of its rows.
        values: For one row, its raw values as a Series, a dict or a table, which are then written beside the names.
        most: How many columns are drawn by name. The others are summed.
    """
    from keras_ctr.reporting import plots

    require_count("most", most)
    table = contributions.to_frame().T if isinstance(contributions, pd.Series) else contributions
    if table.columns.nlevels > 1:
        raise ValueError(f"Choose one task to draw, as in `contributions[{table.columns[0][0]!r}]`.")
    if not len(table) or table.columns[-1] not in (_BASE, f"({_BASE})"):
        raise ValueError(f"Expected rows of what `contributions` returned, with {_BASE!r} as the last column.")
    base, table = table.iloc[0, -1], table.iloc[:, :-1]
    table = table[table.abs().mean().sort_values(ascending=False).index]
    if table.shape[1] > most + 1:
        table = table.iloc[:, :most].assign(**{f"{table.shape[1] - most} others": table.iloc[:, most:].sum(axis=1)})
    if len(table) > 1:
        return plots.dots(table)
    row = values.iloc[0] if isinstance(values, pd.DataFrame) else {} if values is None else values
    names = {str(name): f"{name} = {value}" for name, value in row.items()}
    return plots.steps(base, table.iloc[0].rename(names))


def _frame(encoder: FieldEncoder, X: Any) -> pd.DataFrame:
    """The columns that scoring reads. They are encoded once, so that a bad value is named by its own row."""
    table = encoder.table([dict(X)] if isinstance(X, pd.Series) else X)

    def checked(chunk: pd.DataFrame) -> pd.DataFrame:
        encoder.encode(chunk)
        return chunk

    return pd.concat(table.map(checked, columns_of(encoder.served_fields)), ignore_index=True)


def _players(encoder: FieldEncoder) -> dict[str, list[str]]:
    """Each column that gets a contribution, with those that move along with it: a list's weights."""
    sides = {field.name: field.side_columns for field in encoder.served_fields}
    followers = set(itertools.chain.from_iterable(sides.values()))
    return {name: [name, *sides.get(name, ())] for name in columns_of(encoder.served_fields) if name not in followers}


def _mixes(columns: int, donors: int, permutations: int, rng: np.random.Generator) -> _Mixes:
    """All subsets of the columns if they are few, or no more than the random orders would pass through."""
    if columns <= _ALWAYS_EXACT or 2**columns <= 2 * permutations * (columns + 1):
        parts = [_all_subsets(columns)] * donors
    else:
        orders = [rng.permutation(columns) for _ in range(donors * permutations)]
        parts = [_along(way) for order in orders for way in (order, order[::-1])]
    own, factors = zip(*parts, strict=True)
    count = sum(map(len, own))
    return _Mixes(np.concatenate(own), np.arange(count) * donors // count, scipy.sparse.hstack(factors) / len(parts))


def _all_subsets(columns: int) -> tuple[np.ndarray, Any]:
    """Shapley's formula: adding a column to k others counts with k! (n - k - 1)! / n!."""
    own = np.array(list(itertools.product([False, True], repeat=columns)))
    weights = np.array([1 / (columns * math.comb(columns - 1, others)) for others in range(columns)] + [0])
    sizes = own.sum(axis=1)
    factors = np.where(own.T, weights[sizes - 1], -weights[sizes])
    return own, scipy.sparse.coo_array(np.vstack([factors, sizes == 0]))


def _along(order: np.ndarray) -> tuple[np.ndarray, Any]:
    """The columns become the row's own in this order, and each gets the step that the logit then takes."""
    turns, steps = np.argsort(order), np.arange(len(order) + 1)[:, None]
    factors = (turns + 1 == steps).astype(float) - (turns == steps)
    return turns < steps, scipy.sparse.coo_array(np.hstack([factors, steps == 0]).T)


def _explain(
    model: CTRModel, rows: pd.DataFrame, others: pd.DataFrame, players: Mapping[str, list[str]], mixes: _Mixes
) -> np.ndarray:
    """`(rows, columns + 1, tasks)`."""
    cells = _stacked(model.encoder, [rows, others])
    mixed: dict[Hashable, Any] = {}
    for own, names in zip(mixes.own.T, players.values(), strict=True):
        sources = np.where(own[:, None], np.arange(len(rows)), len(rows) + mixes.donors[:, None]).ravel()
        mixed |= {name: cells[name].take(sources).reset_index(drop=True) for name in names}
    logits = logits_of(model, pd.DataFrame(mixed))
    sums = mixes.factors @ logits.reshape(len(mixes.own), len(rows) * logits.shape[1])
    return sums.reshape(len(sums), len(rows), logits.shape[1]).swapaxes(0, 1)


def _drawn(encoder: FieldEncoder, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """A model keeps no real rows. In these, each column follows the frequencies that its field counted."""
    empty = dict.fromkeys(columns_of(encoder.served_fields), [None] * rows)
    values = {field.name: field.draw(rows, rng) for field in encoder.served_fields if field.has_column}
    return pd.DataFrame(empty | values)


def _stacked(encoder: FieldEncoder, frames: list[pd.DataFrame]) -> pd.DataFrame:
    """One table of all, in which each cell means what it meant in its own, whatever their types."""
    fields = {field.name: field for field in encoder.fields_}
    parts = {name: [frame[name] for frame in frames] for name in frames[0]}
    return pd.DataFrame({name: fields.get(name, Field()).concatenate(parts[name]) for name in parts})
