"""A report as HTML. All text is escaped, and the plots are embedded."""

from __future__ import annotations

import base64
import html
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr._system import atomic
from keras_ctr.reporting.scores import METRICS

_TITLE = "Click model report"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; margin: 2rem auto; max-width: 72rem; padding: 0 1rem; color: #222; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 13px; }
th, td { border: 0; border-bottom: 1px solid #ddd; padding: .3rem .7rem; text-align: right; }
"""


def _interval(value: float, low: float, high: float) -> str:
    return "–" if np.isnan(value) else f"{value:.4f} ({low:.4f} to {high:.4f})"


def with_intervals(estimates: pd.DataFrame) -> pd.DataFrame:
    """One cell for each value with its interval, and one column for each metric."""
    cells = pd.Series([_interval(*row) for row in estimates.to_numpy()], estimates.index, name="value")
    return cells.to_frame() if cells.index.nlevels == 1 else cells.unstack("metric", sort=False)


def segments(frame: pd.DataFrame) -> pd.DataFrame:
    shown = frame[["rows", "click_rate"]].round(4)
    for name in (name for name in METRICS if name in frame):
        shown[name] = [_interval(*row) for row in frame[[name, f"{name}_low", f"{name}_high"]].to_numpy()]
    return shown


def _image(plot: Callable[[], Any]) -> str:
    try:
        from keras_ctr.reporting import plots
    except ImportError as error:
        return f"<p>{html.escape(str(error))}</p>"
    source = "data:image/svg+xml;base64," + base64.b64encode(plots.to_svg(plot())).decode()
    return f'<img style="max-width: 100%" alt="ROC, precision and recall, calibration and lift" src="{source}">'


def body(headline: str, tables: Mapping[str, pd.DataFrame], plot: Callable[[], Any]) -> str:
    sections = [
        f'<h3>{html.escape(title)}</h3><div style="overflow-x: auto">{table.to_html(border=0)}</div>'
        for title, table in tables.items()
    ]
    sections.insert(1, _image(plot))
    # The classes keep a notebook from typesetting values that hold dollar signs.
    introduction = f"<p>{html.escape(headline)}. Intervals are 95%, from a bootstrap.</p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{introduction}{"".join(sections)}</div>'


def require_replaceable(path: atomic.PathLike) -> None:
    atomic.require_ours(
        path, lambda file: f"<title>{_TITLE}</title>".encode() in atomic.opening(file), "report of ours"
    )


def document(content: str) -> str:
    return f"""<!doctype html>
<html lang="en">
<head><meta charset="utf-8"><title>{_TITLE}</title><link rel="icon" href="data:,"><style>{_STYLE}</style></head>
<body><h1>{_TITLE}</h1>{content}</body>
</html>
"""
