"""All drawing. Names from users' data are drawn as they are, never as TeX."""

from __future__ import annotations

import io
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr.reporting.scores import calibration_bins

try:
    import matplotlib
    import matplotlib.figure
except ImportError as error:
    raise ImportError("Plots need matplotlib, which comes with the extra `plot` of keras_ctr.") from error

_POINTS = 400
_AS_IS: dict[str, Any] = {"parse_math": False, "usetex": False}


class Figure(matplotlib.figure.Figure):
    """A figure that shows itself in a notebook without pyplot, which would keep it alive."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def curves(y: np.ndarray, models: Mapping[Any, np.ndarray], weights: np.ndarray) -> Figure:
    figure = Figure((13, 3.6), layout="constrained")
    roc, precision, calibration, lift = figure.subplots(1, 4)
    with np.errstate(divide="ignore", invalid="ignore"):
        for p in models.values():
            ranks = np.unique(-p, return_inverse=True)[1]
            clicks, rows = (np.cumsum(np.bincount(ranks, mass)) for mass in (weights * y, weights))
            drawn = np.unique(np.linspace(0, len(rows) - 1, _POINTS).astype(int))
            clicks, rows = clicks[drawn], rows[drawn]
            roc.plot([0, *(rows - clicks) / (rows - clicks)[-1]], [0, *clicks / clicks[-1]])
            precision.plot(clicks / clicks[-1], clicks / rows)
            lift.plot(rows / rows[-1], clicks / rows * rows[-1] / clicks[-1])
            bins = calibration_bins(p, weights)
            calibration.plot(*(np.bincount(bins, weights * x) / np.bincount(bins, weights) for x in (p, y)), marker="o")
    if None not in models:
        legend = figure.legend(roc.lines, [" "] * len(models), loc="outside upper center", ncols=min(len(models), 6))
        for text, name in zip(legend.texts, models, strict=True):
            text.set(text=str(name), **_AS_IS)
    for axes in (roc, calibration):
        axes.axline((0, 0), slope=1, color="0.7", linewidth=1, zorder=0)
    lift.axhline(1, color="0.7", linewidth=1, zorder=0)
    roc.set(title="ROC", xlabel="false positive rate", ylabel="true positive rate")
    precision.set(title="Precision and recall", xlabel="recall", ylabel="precision")
    calibration.set(title="Calibration", xlabel="mean prediction", ylabel="click rate")
    lift.set(title="Lift", xlabel="share of rows, best first", ylabel="click rate over the average")
    return figure


def heat_map(matrix: pd.DataFrame, label: str) -> Figure:
    side = min(3 + 0.25 * len(matrix), 20)
    figure = Figure((side + 1.2, side), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(matrix.to_numpy(float), cmap="Blues", vmin=0), label=label)
    axes.set_xticks(range(len(matrix)), list(map(str, matrix.columns)), rotation=90, **_AS_IS)
    axes.set_yticks(range(len(matrix)), list(map(str, matrix.index)), **_AS_IS)
    return figure


def to_svg(figure: Figure) -> bytes:
    """Text stays text, so the browser's fonts draw the letters that matplotlib's lack."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "keras_ctr"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return image.getvalue()
