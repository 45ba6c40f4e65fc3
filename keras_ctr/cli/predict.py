"""`keras-ctr predict`."""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from keras_ctr._system import atomic
from keras_ctr.cli.options import read_data, require_no_input
from keras_ctr.estimator import folder
from keras_ctr.parsing.tokens import NUMBER

_FORMULA = r"^[=+\-@\t\r]"


def run(arguments: Namespace) -> None:
    model, _ = folder.read(arguments.model)
    data = read_data(arguments, arguments.data)
    table = model.encoder.table(data)
    model.warn_of_slots(set(table.columns) - set(arguments.keep))
    outputs = model.task.output_names
    if both := [name for name in arguments.keep if name in outputs]:
        raise ValueError(f"--keep cannot copy a column named {both[0]!r}: the output has its own.")
    header = inert(pd.Series([*dict.fromkeys(arguments.keep), *outputs])).tolist()
    if arguments.out:
        require_no_input(arguments.out, arguments, data)
        atomic.require_ours(arguments.out, lambda file: is_our_output(file, header), "file of scores")

    def score(chunk: pd.DataFrame) -> pd.DataFrame:
        arrays = model.encoder.encode(chunk)
        model.warn_of_later_rows([arrays])
        logits = model.predict_logits(arrays, calibrated=True)
        predictions = {name: values.astype(np.float32) for name, values in model.task.outputs(logits).items()}
        kept = {name: inert(chunk[name]) for name in arguments.keep}
        return pd.DataFrame(kept | predictions).set_axis(header, axis=1)

    with output_to(arguments.out) as output:
        for index, scored in enumerate(table.map(score, model.encoder.columns_in(table) + arguments.keep, "Scoring")):
            scored.to_csv(output, header=not index, index=False, lineterminator="\n")


def is_our_output(file: Path, header: list[str]) -> bool:
    """A copy, or a file of an earlier release, has no signature. It must have this `header`, and our float32 scores."""
    if (is_signed := atomic.is_signed(file)) is not None:
        return is_signed
    rows = pd.read_csv(file, nrows=100, dtype=str, keep_default_na=False)
    scores = rows.iloc[:, -1].tolist()
    are_ours = all(str(np.float32(score)) == score for score in scores) and max(map(len, scores), default=0) > 8
    return list(rows.columns) == header and are_ours


def inert(column: pd.Series) -> pd.Series:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    if not pd.api.types.is_string_dtype(column):
        return column
    risky = column.str.contains(_FORMULA, na=False) & ~column.str.contains(NUMBER.replace("(", "(?:"), na=False)
    return column.where(~risky, "'" + column)


@contextlib.contextmanager
def output_to(path: str | None) -> Iterator[TextIO]:
    """A signed file that appears whole or not at all, or else standard output."""
    if not path:
        yield sys.stdout
        return
    with atomic.replacing(path) as draft:
        with draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        atomic.sign(draft)
