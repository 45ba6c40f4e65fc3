"""`keras-ctr predict`."""

from __future__ import annotations

import contextlib
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_ctr._system import atomic
from keras_ctr.cli import folder
from keras_ctr.cli.options import read_data, require_no_input
from keras_ctr.fields import tokens as spelling

_FORMULA = r"^[=+\-@\t\r]"


def run(arguments: Namespace) -> None:
    model, _ = folder.read(arguments.model)
    data = read_data(arguments, arguments.data)
    table = model.encoder.table(data)
    if "probability" in arguments.keep:
        raise ValueError("--keep cannot copy a column named 'probability': the output has its own.")
    if arguments.out:
        require_no_input(arguments.out, arguments, data)
        atomic.require_ours(arguments.out, _holds_scores, "file of scores")

    def score(chunk: pd.DataFrame) -> pd.DataFrame:
        logits = model.predict_logits(model.encoder.encode(chunk), calibrated=True)
        probability = model.task.predictions(logits).astype(np.float32)
        kept = {_inert(pd.Series([name]))[0]: _inert(chunk[name]) for name in arguments.keep}
        return pd.DataFrame(kept | {"probability": probability})

    with contextlib.ExitStack() as stack:
        output: Any = sys.stdout
        if arguments.out:
            output = stack.enter_context(
                stack.enter_context(atomic.replacing(arguments.out)).open("w", encoding="utf-8", newline="")
            )
        for index, scored in enumerate(table.map(score, model.encoder.columns_in(table) + arguments.keep, "Scoring")):
            scored.to_csv(output, header=not index, index=False, lineterminator="\n")


def _holds_scores(file: Path) -> bool:
    return atomic.opening(file).splitlines()[0].split(b",")[-1] == b"probability"


def _inert(column: pd.Series) -> pd.Series:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if not pd.api.types.is_string_dtype(column):
        return column
    risky = column.str.contains(_FORMULA, na=False) & ~column.str.contains(
        spelling.NUMBER.replace("(", "(?:"), na=False
    )
    return column.where(~risky, "'" + column)
