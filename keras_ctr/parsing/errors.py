"""Cells that cannot be read."""

import numpy as np
import pandas as pd


class BadValueError(ValueError):
    """A cell that its field cannot read. `row` lets a file reader add the file and line."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def refuse(column: pd.Series, bad: np.ndarray, problem: str) -> None:
    """Raises for the first cell of `column` that `bad` marks."""
    if bad.any():
        row = int(bad.argmax())
        raise BadValueError(f"Column {column.name!r} has the value {str(column.iloc[row])[:80]!r}, {problem}.", row)
