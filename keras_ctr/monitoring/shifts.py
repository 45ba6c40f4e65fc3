"""Whether new rows still look like those that a model was trained on. It needs no labels."""

import dataclasses
import numbers
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.encoder import column_list
from keras_ctr.exceptions import RepeatWarning
from keras_ctr.fields.base import Field, columns_of
from keras_ctr.fields.histograms import Histograms
from keras_ctr.io.tables import Table
from keras_ctr.models.base import CTRModel, model_of
from keras_ctr.monitoring import profile, stability
from keras_ctr.monitoring.groups import Counts, comes_in_runs, design_effect
from keras_ctr.monitoring.profile import SCORES, score_names
from keras_ctr.monitoring.turnover import Moves, kind_of
from keras_ctr.parsing.errors import BadValueError
from keras_ctr.repeats.hashes import of_cells

THRESHOLD = 0.2
_HINT = "the rows seem to come in groups, which look like drift unless they are named (`group=`, --group)"
_COLUMNS = ["shift", "drifted", "unseen", "unseen_before", "missing", "missing_before", "note"]
# For a histogram whose rows moved to earlier bins, and to later ones.
_NOTES = {
    "missing": ("fewer missing values", "more missing values"),
    "unseen": ("fewer unseen values", "more unseen values"),
    "size": ("smaller values", "larger values"),
    "size, finely": ("smaller values", "larger values"),
    "hours": ("other hours of the day",) * 2,
    "scores": ("lower scores", "higher scores"),
}


def drift(
    model: Any,
    X: Any,
    *,
    threshold: float | Mapping[Any, float] = THRESHOLD,
    group: Hashable = None,
    ignore: Hashable | Iterable[Hashable] = (),
) -> pd.DataFrame:
    """How far each column of `X`, and the model's scores on it, have moved from the training rows.

    Returns a table indexed by column, the most changed first, and with the scores last as "(scores)":

    - `shift`: the population stability index (PSI), less the most that chance gives in a sample of this size, beyond
      the column's usual turnover in the training log. It is infinite for a column that the model cannot read,
      and NaN where the model keeps nothing to compare with.
    - `drifted`: whether the shift is past the threshold. `note` then says what has changed.
    - `unseen`: the share of the values that have no row of their own or, for numbers, lie outside training's range.
    - `missing`: the share of the rows that have no value.
    - `unseen_before`, `missing_before`: those shares as expected of new rows like the training rows.

    Args:
        model: A model, or a fitted estimator.
        X: The new rows, as a raw table or what `kc.read` returns. At most 100,000 of them are used.
        threshold: By custom a PSI below 0.1 is no change, and one above 0.2 a large one. A dict gives it by column,
            and the others keep 0.2.
        group: The column that tells which rows belong together, such as the candidates of one request. Without it,
            the rows are taken for independent, so a few groups look like drift.
        ignore: Columns to leave out of the result. They and the dict's keys may include "(scores)".

    Example:
        >>> import keras_ctr as kc
        >>> X = pd.DataFrame({"price": np.random.lognormal(size=400), "city": np.random.choice(["A", "B"], 400)})
        >>> model = kc.models.LR(kc.FieldEncoder().fit(X))
        >>> drift(model, X.assign(price=100 * X["price"]))["drifted"].head(2).to_dict()
        {'price': True, 'city': False}
    """
    model = model_of(model)
    thresholds = _limits(model, threshold, column_list(ignore))
    table, fields = model.encoder.table(X), model.encoder.served_fields
    if not len(table):
        raise ValueError(f"{table.source} has no rows to compare with those of training.")
    frame = table.sample(columns_of(fields))
    groups = None if group is None else of_cells(table.sample([str(group)])[str(group)])
    judge = _Judge(model, frame, groups, thresholds, _usual(model, table))
    columns = pd.DataFrame(map(judge.of_field, fields), [field.name for field in fields])
    scores = judge.of_scores(is_readable=not np.isinf(columns["shift"]).any())
    result = pd.concat([columns.sort_values("shift", ascending=False, kind="stable"), scores])
    result = result[[thresholds[name] is not None for name in result.index]]
    result["drifted"] = result["shift"] > [thresholds[name] for name in result.index]
    result["shift"] = result["shift"].clip(lower=0)
    drifted = [name for name in result.index[result["drifted"] & (result["shift"] < np.inf)] if name in frame]
    if group is None and (in_runs := [name for name in drifted if comes_in_runs(frame[name])]):
        result.loc[in_runs, "note"] += f"; {_HINT}"
        warnings.warn(f"Column {in_runs[0]!r} keeps its value over runs of rows: {_HINT}.", RepeatWarning, stacklevel=2)
    return result.reindex(columns=_COLUMNS).rename_axis("column")


def _limits(model: CTRModel, threshold: Any, ignored: list[str]) -> dict[str, Any]:
    """For each line of the result. An ignored one has `None`, and "(scores)" stands for those of all tasks."""
    given = {str(name): value for name, value in threshold.items()} if isinstance(threshold, Mapping) else {}
    usual = THRESHOLD if isinstance(threshold, Mapping) else threshold
    if not all(isinstance(value, numbers.Real) and 0 <= float(value) < np.inf for value in [usual, *given.values()]):
        raise ValueError(f"`threshold` must be a number from 0 up, or a dict of such. Received: {threshold!r}")
    given |= dict.fromkeys(ignored)
    names, scores = [field.name for field in model.encoder.served_fields], score_names(model.task)
    if unknown := [name for name in given if name not in [*names, *model.encoder.columns_, *scores, SCORES]]:
        raise ValueError(f"The model has no column {unknown[0]!r}. It reads {names[:20]}.")
    return dict.fromkeys(names, usual) | dict.fromkeys([*scores, SCORES], given.get(SCORES, usual)) | given


def _usual(model: CTRModel, table: Table) -> Moves:
    turnover = model.profile and model.profile.turnover
    return turnover.usual(model.encoder, table) if turnover else {}


@dataclasses.dataclass(frozen=True)
class _Judge:
    """Compares the rows in `frame` with the model's profile."""

    model: CTRModel
    frame: pd.DataFrame
    groups: np.ndarray | None
    thresholds: dict[str, Any]
    usual: Moves

    def of_field(self, field: Field) -> dict[str, Any]:
        stored = self.model.profile.columns.get(field.name) if self.model.profile else None
        before = stored or field.fitted_histograms(self.model.encoder.rows_)
        expected = {f"{name}_before": _share(before, name, line=1) for name in ("unseen", "missing")}
        try:
            now = field.histograms(self.frame)
        except BadValueError as error:
            return expected | {"shift": np.inf, "note": str(error)}
        found = {name: _share(now, name, line=0) for name in ("unseen", "missing")}
        effect = self._effect(lambda rows: _as_they_are(field.histograms(self.frame[rows])))
        return expected | found | self._compared(field.name, before, _as_they_are(now), effect)

    def of_scores(self, is_readable: bool) -> pd.DataFrame:
        model = self.model
        if model.profile is None or not is_readable:
            note = "the model keeps no profile of its scores" if is_readable else "the model cannot score these rows"
            return pd.DataFrame({"shift": np.nan, "note": note}, [SCORES])
        logits, names = profile.logits_of(model.encoder, model.network_outputs, self.frame), score_names(model.task)
        return pd.DataFrame(map(self._of_logits, names, logits, model.profile.score_edges, model.profile.scores), names)

    def _of_logits(self, name: str, logits: np.ndarray, edges: np.ndarray, before: np.ndarray) -> dict[str, Any]:
        effect = self._effect(lambda rows: {"scores": profile.binned(logits[rows], edges)})
        return self._compared(name, {"scores": before}, {"scores": profile.binned(logits, edges)}, effect)

    def _effect(self, histograms: Callable[[np.ndarray], Counts]) -> float:
        return 1.0 if self.groups is None else design_effect(histograms, self.groups)

    def _compared(self, column: str, before: Histograms, now: Counts, effect: float) -> dict[str, Any]:
        """The largest shift among the histograms that both have and, for the first past the threshold, a note."""
        # Training's rows came in such groups too, but the profile's sample has only some rows of each.
        effect_before = 1 + (effect - 1) * min(profile.PROFILE_ROWS / self.model.encoder.rows_, 1)
        usual, threshold = self.usual.get(column, {}), self.thresholds[column] or 0
        shifts = {
            name: stability.beyond_chance(before[name] / effect_before, now[name] / effect, usual.get(kind_of(name), 0))
            for name in now
            if name in before
        }
        shifts = {name: shift for name, shift in shifts.items() if not np.isnan(shift)}
        if not shifts:
            return {"shift": np.nan, "note": "the model keeps no profile of this column"}
        notes = (_note(name, before[name].sum(axis=0), now[name]) for name in shifts if shifts[name] > threshold)
        return {"shift": max(shifts.values()), "note": next(notes, "")}


def _as_they_are(histograms: Histograms) -> Counts:
    return {name: lines[0] for name, lines in histograms.items()}


def _share(found: Histograms, name: str, line: int) -> float:
    return found[name][line, 1] / found[name][line].sum() if name in found and found[name].any() else np.nan


def _note(name: str, before: np.ndarray, now: np.ndarray) -> str:
    earlier, later = (np.average(np.arange(len(now)), weights=counts) for counts in (before, now))
    return _NOTES.get(name, ("another mix of values",) * 2)[int(later > earlier)]
