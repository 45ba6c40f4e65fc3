"""A report as HTML. All text is escaped, and the plots are embedded."""

import base64
from collections.abc import Callable, Sequence
from html import escape
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr._legacy import formats as legacy
from keras_ctr._system import atomic
from keras_ctr.reporting.evaluation import Evaluation
from keras_ctr.reporting.verdict import Paragraph
from keras_ctr.tasks.base import Task
from keras_ctr.tasks.scorecards import figure

_MOST_BARS, _MOST_SLICES = 20, 10
_HEAD_BYTES = 1000
_NAMES = {"auc": "AUC", "gauc": "GAUC", "ndcg": "NDCG", "mrr": "MRR", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}
# Colours are inherited or translucent, so that a notebook's dark theme works too.
_STYLE = """
.kc-report { line-height: 1.5; max-width: 64rem; overflow-wrap: anywhere; }
.kc-report h2 { font-size: 1.35em; margin: 2em 0 0; border-bottom: 2px solid #8886; }
.kc-report h3 { font-size: 1.15em; margin: 1.8em 0 .2em; }
.kc-report .note, .kc-report small { opacity: .7; }
.kc-report .note { margin: 0 0 .7em; font-size: .9em; }
.kc-report .verdict { border-left: 4px solid #1f77b4; background: #1f77b414; padding: .1em 1em; }
.kc-report .verdict p { margin: .7em 0; max-width: 50rem; }
.kc-report img { max-width: 100%; }
.kc-report .scroll { overflow-x: auto; }
.kc-report table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .87em; margin: 0; }
.kc-report th, .kc-report td { border: 0; border-bottom: 1px solid #8884; padding: .3em .7em; text-align: right; }
.kc-report th, .kc-report td { overflow-wrap: normal; vertical-align: top; }
.kc-report tbody th { text-align: left; font-weight: normal; overflow-wrap: anywhere; min-width: 6em; max-width: 20em; }
.kc-report thead th.key { text-align: left; }
.kc-report td { white-space: nowrap; }
.kc-report td small { display: block; }
.kc-report .bars { display: grid; grid-template-columns: fit-content(40%) 1fr auto; gap: .25em .8em; }
.kc-report .bars { align-items: center; max-width: 40rem; font-size: .9em; font-variant-numeric: tabular-nums; }
.kc-report .bar { background: #1f77b4; height: .9em; }
"""
_PAGE_STYLE = "body { font: 16px system-ui, sans-serif; margin: 2rem auto; max-width: 64rem; padding: 0 1rem; }"


def verdict(title: str, headline: str, paragraphs: Sequence[Paragraph]) -> str:
    lines = [f"<p><strong>{escape(claim)}</strong> {escape(evidence)}</p>" for claim, evidence in paragraphs]
    note = f"{headline}. Ranges are 95% intervals, from a bootstrap."
    return _section(title, note, f'<div class="verdict">{"".join(lines)}</div>')


def importance(rises: pd.Series, task: Task, model: Any) -> str:
    longest = rises.max() if rises.max() > 0 else np.inf
    bars = [
        f'<span>{escape(str(name))}</span><div class="bar" style="width: {max(rise, 0) / longest:.1%}"></div>'
        f'<span style="text-align: right">{_number(rise, longest)}</span>'
        for name, rise in rises.head(_MOST_BARS).items()
    ]
    whose = "" if model is None else f" of “{model}”"
    more = f" These are the first {_MOST_BARS} of {len(rises)}." if len(rises) > _MOST_BARS else ""
    note = f"How much the {task.words.loss}{whose} rises when a column is shuffled among the rows.{more}"
    return _section("Field importance", note, f'<div class="bars">{"".join(bars)}</div>')


def curves(evaluation: Evaluation) -> str:
    picture = _picture("The curves", lambda plots, narrow: plots.curves(evaluation, narrow))
    return _section("Curves", "A grey line shows chance or, under Calibration, a perfect match.", picture)


def over_time(periods: pd.DataFrame, task: Task) -> str:
    picture = _picture("The metrics over time", lambda plots, narrow: plots.over_time(periods, task, narrow))
    figures = f"<details><summary>The figures</summary>{_segment_table(periods, task)}</details>"
    column = periods.index.names[0]
    return _section("Over time", "In time order" + ("." if column is None else f", by {column}."), picture + figures)


def metrics(evaluation: Evaluation) -> str:
    ranking = evaluation.ranking
    columns = {"value" if name is None else name: evaluation.intervals_of(name) for name in ranking}
    content = _section("Metrics", "", _estimate_table(columns))
    if len(ranking) > 1:
        columns = {other: evaluation.difference(ranking[0], other) for other in ranking[1:]}
        note = f"“{ranking[0]}” minus each other model, from the same resamples for both."
        content += _section("Differences", note, _estimate_table(columns))
    return content


def slices(worst: pd.DataFrame, task: Task) -> str:
    rows = []
    for row in worst.head(_MOST_SLICES).itertuples():
        cells = [f"{row.rows:,}", task.show(row.mean_label), task.show(row.mean_prediction), f"{row.gain:.1%}"]
        rows.append(_row([row.column, row.value], cells))
    note = f"The gain is the share of the {task.words.loss} of {task.words.baseline} that the model saves."
    table = _table(["column", "value"], ["rows", task.words.mean, "mean prediction", "gain"], rows)
    return _section("Clearly worse slices", note, table)


def segments(frame: pd.DataFrame, task: Task) -> str:
    return _section(f"By {frame.index.names[0] or 'segment'}", "", _segment_table(frame, task))


def origins(sentences: Sequence[str]) -> str:
    return _section("Origin", "", "".join(f"<p>{escape(line)}</p>" for line in sentences)) if sentences else ""


def chapter(title: str, content: str) -> str:
    return f"<h2>{escape(title)}</h2>{content}"


def body(content: str) -> str:
    # The other classes keep a notebook from typesetting values that hold dollar signs.
    return f'<div class="kc-report tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>{content}</div>'


class _Marks(HTMLParser):
    """Finds whether a page says that keras_ctr made it."""

    is_ours = in_title = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.in_title = tag == "title"
        self.is_ours |= tag == "meta" and dict(attrs) == {"name": "generator", "content": "keras_ctr"}

    def handle_data(self, data: str) -> None:
        self.is_ours |= self.in_title and data == legacy.PAGE_TITLE


def require_replaceable(path: atomic.PathLike) -> None:
    def is_ours(file: Path) -> bool:
        marks = _Marks()
        marks.feed(atomic.opening(file)[:_HEAD_BYTES].decode(errors="replace"))
        return marks.is_ours

    atomic.require_ours(path, is_ours, "report of ours")


def save(path: atomic.PathLike, title: str, content: Callable[[], str]) -> None:
    require_replaceable(path)
    document = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8"><meta name="viewport" content="width=device-width"><meta name="generator" content="keras_ctr">
<title>{title}</title><link rel="icon" href="data:,"><style>{_PAGE_STYLE}</style>
</head>
<body><h1>{title}</h1>{content()}</body>
</html>
"""
    with atomic.replacing(path) as draft:
        draft.write_text(document, encoding="utf-8")


def _section(title: str, note: str, content: str) -> str:
    return f"<h3>{escape(title)}</h3>" + (f'<p class="note">{escape(note)}</p>' if note else "") + content


def _picture(description: str, draw: Callable[[Any, bool], Any]) -> str:
    """`draw` takes the module of the plots, and whether the figure is for a narrow screen."""
    try:
        from keras_ctr.reporting import plots
    except ImportError as error:
        return f"<p>{escape(str(error))}</p>"
    images = [plots.to_svg(draw(plots, is_narrow)) for is_narrow in (False, True)]
    wide, narrow = (f"data:image/svg+xml;base64,{base64.b64encode(image).decode()}" for image in images)
    source = f'<source media="(max-width: 44rem)" srcset="{narrow}">'
    return f'<picture>{source}<img alt="{description}" src="{wide}"></picture>'


def _number(value: float, size: float) -> str:
    """With the decimals that suit numbers of this `size`."""
    if 0 < size < 1e-3 or 100 <= size < np.inf:
        return figure(value)
    return f"{value:.4f}"


def _estimate(value: float, low: float, high: float) -> str:
    if np.isnan(value):
        return "–"
    if np.isinf(high):
        return f"{_number(value, abs(value))} <small>too few for an interval</small>"
    size = max(abs(low), abs(high))
    return f"{_number(value, size)} <small>{_number(low, size)} to {_number(high, size)}</small>"


def _name(metric: Any) -> str:
    return _NAMES.get(metric, metric.replace("_", " "))


def _estimate_table(columns: dict[Any, pd.DataFrame]) -> str:
    """A row for each metric, and a column for each frame of intervals."""
    names = next(iter(columns.values())).index
    rows = [_row([_name(name)], [_estimate(*frame.loc[name]) for frame in columns.values()]) for name in names]
    return _table(["metric"], list(columns), rows)


def _segment_table(frame: pd.DataFrame, task: Task) -> str:
    names = [name for name in frame if f"{name}_low" in frame]
    rows = []
    for key, row in frame.iterrows():
        cells = [f"{row['rows']:,.0f}", task.show(row[task.scorecard.mean_column])]
        cells += [_estimate(row[name], row[f"{name}_low"], row[f"{name}_high"]) for name in names]
        rows.append(_row(key if frame.index.nlevels > 1 else [key], cells))
    return _table([name or "" for name in frame.index.names], ["rows", task.words.mean, *map(_name, names)], rows)


def _row(keys: Sequence[Any], cells: Sequence[str]) -> str:
    """The keys are text, and the cells are HTML."""
    return "".join([*(f"<th>{escape(str(key))}</th>" for key in keys), *(f"<td>{cell}</td>" for cell in cells)])


def _table(keys: Sequence[Any], columns: Sequence[Any], rows: Sequence[str]) -> str:
    head = [f'<th class="key">{escape(str(key))}</th>' for key in keys]
    head += [f"<th>{escape(str(column))}</th>" for column in columns]
    content = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="scroll"><table><thead><tr>{"".join(head)}</tr></thead><tbody>{content}</tbody></table></div>'
