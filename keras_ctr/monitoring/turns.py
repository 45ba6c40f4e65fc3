"""Learning a log's turnover: from its own later periods at first, and then from the rows of each update."""

from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.encoder import FieldEncoder
from keras_ctr.engine.origin import clock_field
from keras_ctr.fields import schema
from keras_ctr.fields.base import Field, columns_of
from keras_ctr.fields.histograms import Histograms
from keras_ctr.io.tables import FrameTable, Table
from keras_ctr.monitoring import profile, stability
from keras_ctr.monitoring.profile import PROFILE_ROWS, Profile
from keras_ctr.monitoring.turnover import MOST_TURNS, Moves, Turnover, clock, kind_of
from keras_ctr.parsing.times import DAY

_PARTS = 12  # of a log that is not cut into days
_FEWEST_ROWS = 50  # of a period


def turnover_of(model: Any, table: Table, earlier: Any = None) -> Turnover | None:
    """Of a model that has been trained on `table`, from the start or as an update of the `earlier` one."""
    column = model.origin.time or getattr(clock_field(model.encoder), "name", None)
    if column not in table.columns:
        return None
    frame = table.sample(list(dict.fromkeys([*columns_of(model.encoder.served_fields), column])))
    times = clock(model.encoder, frame[column])
    if not np.isfinite(times).any():
        return None
    known = earlier and earlier.profile and earlier.profile.turnover
    if known and known.column == column:
        sample = _some(frame)
        return known.with_turn(_moves(earlier.encoder.served_fields, earlier, earlier.profile, sample, sample), times)
    has_days = clock_field(model.encoder, column) is not None or frame[column].dtype.kind == "M"
    return Turnover(column, float(np.nanmax(times)), *_within(model, frame, times, has_days))


def _within(model: Any, frame: pd.DataFrame, times: np.ndarray, has_days: bool) -> tuple[list[float], list[Moves]]:
    """The horizons and the moves of later periods, for fields that are fitted on the first third of them alone."""
    span = np.nanmax(times) - np.nanmin(times)
    periods = times // (DAY if has_days and span > 2 * DAY else span / _PARTS or 1)
    distinct, sizes = np.unique(periods[np.isfinite(periods)], return_counts=True)
    if len(distinct := distinct[sizes >= _FEWEST_ROWS]) < 2:
        return [], []
    later = distinct[max(len(distinct) // 3, 1) :]
    is_early = periods < later[0]
    try:
        fields = _refitted(model.encoder, frame[is_early])
    except ValueError:  # as for a column of vectors that was empty then
        return [], []
    sample = _some(frame[is_early])
    edges, logits = model.profile.score_edges, profile.logits_of(model.encoder, model.network_outputs, sample)
    scores = [np.stack([profile.binned(*task)] * 2) for task in zip(logits, edges, strict=True)]
    before = Profile({field.name: field.histograms(sample) for field in fields}, edges, scores)

    if len(later) > MOST_TURNS:  # the nearest, and ever fewer of the others
        later = later[np.arange(MOST_TURNS) + np.geomspace(1, len(later) - MOST_TURNS + 1, MOST_TURNS).astype(int) - 1]
    parts = [_some(frame[periods == period]) for period in later]
    horizons = [float(np.median(times[periods == period]) - times[is_early].max()) for period in later]
    return horizons, [_moves(fields, model, before, part, _as_new_to(fields, part)) for part in parts]


def _refitted(encoder: FieldEncoder, frame: pd.DataFrame) -> list[Field]:
    kinds = {field.name: schema.from_data(schema.options_of(field)) for field in encoder.served_fields}
    ignored = [name for name in frame if name not in kinds]
    return FieldEncoder(kinds, ignored).fit_table(FrameTable(frame)).fields_


def _moves(fields: list[Field], model: Any, before: Profile, frame: pd.DataFrame, to_score: pd.DataFrame) -> Moves:
    pairs: dict[str, tuple[Histograms, Histograms]] = {
        field.name: (before.columns.get(field.name, {}), field.histograms(frame)) for field in fields
    }
    logits = profile.logits_of(model.encoder, model.network_outputs, to_score)
    tasks = zip(profile.score_names(model.task), logits, before.score_edges, before.scores, strict=True)
    for name, own, edges, scores in tasks:
        pairs[name] = {"scores": scores}, {"scores": profile.binned(own, edges)[None]}
    found: Moves = {}
    for column, (then, now) in pairs.items():
        shares = {name: stability.moved_share(then[name], now[name][0]) for name in now if name in then}
        largest = pd.Series(shares, dtype=float).groupby(kind_of).max().round(2)
        found[column] = largest[largest > 0].to_dict()
    return {column: moves for column, moves in found.items() if moves}


def _as_new_to(fields: list[Field], frame: pd.DataFrame) -> pd.DataFrame:
    """The rows as the model would score them if it knew only the values that these fields know."""
    frame = frame.copy(deep=False)
    for field in fields:
        if field.has_column:
            frame[field.name] = field.known_only(frame[field.name])
    return frame


def _some(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.sample(min(len(frame), PROFILE_ROWS), random_state=0)
