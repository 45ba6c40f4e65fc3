from __future__ import annotations

import functools
import itertools
import os
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr._system import atomic
from keras_ctr.data import labels
from keras_ctr.fields import tokens as spelling
from keras_ctr.io.tables import Table, as_table
from keras_ctr.reporting import page
from keras_ctr.reporting.scores import METRICS, Scorer
from keras_ctr.tasks.binary import as_clicks

_MOST_SEGMENTS = 20


def report(
    y: Any,
    probabilities: Any,
    X: Any = None,
    group: Any = None,
    sample_weight: Any = None,
    *,
    by: Hashable | Sequence[Hashable] = (),
    resamples: int = 200,
    random_state: int = 0,
) -> Report:
    """Scores click probabilities. The result shows itself in a notebook, and `save` writes it as one HTML file.

    Args:
        y: The labels: 0/1, -1/1 or booleans.
        probabilities: What `predict` or `predict_proba` returned, or a dict of that for several models.
        X: The rows' table, for `group` and `by` to name its columns.
        group: For GAUC, each row's user or session: a column of `X`, or the values themselves. Intervals then
            resample whole groups.
        sample_weight: The rows' weights.
        by: Columns of `X` whose segments the page shows.
        resamples: Of the bootstrap that gives the 95% intervals.
        random_state: Its seed.

    Example:
        >>> round(report([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.8]).metrics["auc"], 2)
        0.75
    """
    clicks = as_clicks(y).astype(float)
    if not len(clicks) or resamples < 2:
        raise ValueError(f"A report needs rows and at least 2 resamples. Received: {len(clicks)} and {resamples}.")
    table = None if X is None else as_table(X)
    if table is not None and len(table) != len(clicks):
        raise ValueError(f"There are {len(clicks):,} labels for {len(table):,} rows.")
    named = probabilities if isinstance(probabilities, Mapping) else {None: probabilities}
    if not named:
        raise ValueError("`probabilities` holds no model.")
    models = {name: _checked(values, len(clicks)) for name, values in named.items()}
    labels.as_weights(sample_weight, len(clicks))
    weights = np.ones(len(clicks)) if sample_weight is None else np.asarray(sample_weight, float).ravel()
    groups = None if group is None else group_numbers(_values(group, table, len(clicks)))
    by = list(by) if isinstance(by, list | tuple) else [by]
    for column in by:
        _values(column, table, len(clicks))
    return Report(clicks, models, weights, groups, table, by, resamples, random_state)


def _checked(probabilities: Any, rows: int) -> np.ndarray:
    p = np.asarray(probabilities, float)
    p = labels.as_column(p[:, 1] if p.shape[1:] == (2,) else p, rows, "probabilities")
    if (bad := ~((p >= 0) & (p <= 1))).any():
        raise ValueError(f"Probabilities must lie from 0 to 1, but row {bad.argmax()} has {p[bad][0]}.")
    return p


def _values(column: Any, table: Table | None, rows: int) -> pd.Series:
    if np.ndim(column):
        return pd.Series(labels.as_column(column, rows, "values"))
    if table is None:
        raise ValueError(f"To use the column {column!r}, pass the table as `X`.")
    return table.column(column)


def group_numbers(column: pd.Series) -> np.ndarray:
    """Equal numbers for equal ids. The rows whose id is missing form one group."""
    codes, tokens = spelling.factorize(column)
    return tokens.dictionary_encode().indices.to_numpy().astype(np.int64)[codes]


def _quantile(draws: np.ndarray, levels: Any) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN")
        return np.nanquantile(draws, levels, axis=0)


class Report:
    """What `kc.report` returns.

    Attributes:
        metrics: `auc`, `gauc` (NaN without groups), `log_loss`, `normalized_entropy`, `calibration_ratio` and
            `calibration_error`. For several models, each is a dict by model.
    """

    def __init__(
        self,
        y: np.ndarray,
        models: dict[Any, np.ndarray],
        weights: np.ndarray,
        groups: np.ndarray | None,
        table: Table | None,
        by: list[Any],
        resamples: int,
        seed: int,
    ) -> None:
        self._y, self._models, self._weights, self._groups = y, models, weights, groups
        self._table, self._by, self._resamples, self._seed = table, by, resamples, seed
        self._scorers = [Scorer(y, p, weights, groups) for p in models.values()]
        self._scores = np.array([scorer(weights) for scorer in self._scorers])
        by_model = {name: dict(zip(models, self._scores[:, n].tolist(), strict=True)) for n, name in enumerate(METRICS)}
        self.metrics: dict[str, Any] = {name: values.get(None, values) for name, values in by_model.items()}

    def _resampled_weights(self) -> Iterator[np.ndarray]:
        """The same at every call. All models are scored on the same resamples, which pairs them."""
        rng = np.random.default_rng(self._seed)
        units = np.arange(len(self._y)) if self._groups is None else np.unique(self._groups, return_inverse=True)[1]
        return (self._weights * rng.poisson(size=units.max() + 1)[units] for _ in range(self._resamples))

    @functools.cached_property
    def _bootstrap(self) -> tuple[np.ndarray, np.ndarray]:
        """The metrics, `(resamples, models, metrics)`, and how far the calibration bins moved in each resample."""
        gaps = [scorer.gaps(self._weights) for scorer in self._scorers]
        draws, moves = [], []
        for weights in self._resampled_weights():
            draws.append([scorer(weights) for scorer in self._scorers])
            moves.append([np.abs(s.gaps(weights) - gap).sum() for s, gap in zip(self._scorers, gaps, strict=True)])
        return np.array(draws), np.array(moves)

    @property
    def _draws(self) -> np.ndarray:
        return self._bootstrap[0]

    def _estimates(self, values: np.ndarray, draws: np.ndarray) -> pd.DataFrame:
        low, high = _quantile(draws, [0.025, 0.975])
        frame = pd.DataFrame({"value": values, "low": np.minimum(low, values), "high": np.maximum(high, values)})
        frame.index = pd.Index(METRICS, name="metric")
        return frame.drop(index="gauc") if self._groups is None else frame

    def _intervals_of(self, model: int) -> pd.DataFrame:
        frame = self._estimates(self._scores[model], self._draws[:, model])
        # Noise only adds to a sum of absolute gaps, so its resamples lie too high. The true sum falls short of the
        # measured one by no more than the gaps move.
        noise = _quantile(self._bootstrap[1][:, model], 0.975)
        frame.loc["calibration_error", "low"] = np.maximum(frame["value"]["calibration_error"] - noise, 0)
        return frame

    @property
    def intervals(self) -> pd.DataFrame:
        """Each metric's `value`, and the `low` and `high` end of its 95% interval. For several models, by model."""
        frames = {name: self._intervals_of(model) for model, name in enumerate(self._models)}
        return frames[None] if None in frames else pd.concat(frames, names=["model"])

    def behind_best(self) -> pd.DataFrame:
        """The best AUC minus each model's, with 95% intervals that allow for the best being the best of several.

        As in Tukey's test, the intervals hold for all pairs of models at once.
        """
        column = METRICS.index("auc")
        aucs, errors = self._scores[:, column], self._draws[..., column] - self._scores[:, column]
        errors = errors[:, :, None] - errors[:, None, :]
        spreads = np.sqrt(np.nanmean(errors**2, axis=0))
        factor = _quantile((np.abs(errors) / np.maximum(spreads, 1e-12)).max(axis=(1, 2)), 0.95)
        behind, margins = aucs.max() - aucs, factor * spreads[aucs.argmax()]
        columns = {"behind": behind, "behind_low": behind - margins, "behind_high": behind + margins}
        return pd.DataFrame(columns, pd.Index(list(self._models), name="model"))

    @property
    def differences(self) -> pd.DataFrame:
        """Like `intervals`, for each `model` minus each `other` one, from paired resamples."""
        if len(self._models) < 2:
            raise ValueError("Differences need several models: pass `probabilities` as a dict.")
        frames = {
            (first, second): self._estimates(self._scores[i] - self._scores[j], self._draws[:, i] - self._draws[:, j])
            for (i, first), (j, second) in itertools.permutations(enumerate(self._models), 2)
        }
        return pd.concat(frames, names=["model", "other"])

    def by(self, column: Any, most: int = _MOST_SEGMENTS) -> pd.DataFrame:
        """The metrics and their intervals for each value of a column, largest segment first.

        Past `most` segments, the smallest are joined as "(other)". A column of floats with more values is cut
        into five ranges.
        """
        values = _values(column, self._table, len(self._y))
        if values.dtype.kind == "f" and values.nunique() > most:
            values = pd.qcut(values.astype(float), 5, duplicates="drop").astype(object)
        codes, names = pd.factorize(values)
        names, codes = [*names, "(missing)"], np.where(codes < 0, len(names), codes)
        sizes = np.bincount(codes)
        shown = [code for code in np.argsort(-sizes, kind="stable")[:most] if sizes[code]]
        segments = [(names[code], codes == code) for code in shown] + [("(other)", ~np.isin(codes, shown))]
        frames = [self._segment(name, rows) for name, rows in segments if rows.any()]
        return pd.concat(frames).rename_axis(index={"segment": None if np.ndim(column) else column})

    def _segment(self, name: Any, rows: np.ndarray) -> pd.DataFrame:
        y, weights, groups = self._y[rows], self._weights[rows], None if self._groups is None else self._groups[rows]
        records = []
        for p in self._models.values():
            part = Report(y, {None: p[rows]}, weights, groups, None, [], self._resamples, self._seed)
            record = {"rows": len(y), "click_rate": weights @ y / weights.sum() if weights.any() else np.nan}
            for metric, (value, low, high) in part.intervals.iterrows():
                record |= {str(metric): value, f"{metric}_low": low, f"{metric}_high": high}
            records.append(record)
        if None in self._models:
            return pd.DataFrame(records, pd.Index([name], dtype=object, name="segment"))
        return pd.DataFrame(records, pd.MultiIndex.from_product([[name], self._models], names=["segment", "model"]))

    def plot(self) -> Any:
        """A matplotlib figure: ROC, precision and recall, calibration, and lift. It needs the extra `plot`."""
        from keras_ctr.reporting import plots

        return plots.curves(self._y, self._models, self._weights)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one HTML file, which needs no network."""
        page.require_replaceable(path)
        with atomic.replacing(path) as draft:
            draft.write_text(page.document(self._repr_html_()), encoding="utf-8")

    def _headline(self) -> str:
        return f"{len(self._y):,} rows, {int(self._y.sum()):,} clicks"

    def _repr_html_(self) -> str:
        tables = {"Metrics": page.with_intervals(self.intervals)}
        if len(self._models) > 1:
            pairs = set(itertools.combinations(self._models, 2))
            once = self.differences[[key[:2] in pairs for key in self.differences.index]]
            tables["Differences: model minus other"] = page.with_intervals(once)
        tables |= {f"By {column}": page.segments(self.by(column)) for column in self._by}
        return page.body(self._headline(), tables, self.plot)

    def __repr__(self) -> str:
        scores = pd.DataFrame(self._scores, ["" if name is None else name for name in self._models], list(METRICS))
        return f"Report on {self._headline()}\n{scores.dropna(axis=1, how='all').round(4).to_string()}"
