"""The work on a table's rows."""

import keras
import torch

from keras_ctr.backend.common.optimizer import Gradient, TouchedRows
from keras_ctr.backend.torch import cpu


def distinct(gradient: Gradient) -> TouchedRows:
    """Of a dense gradient, the rows that are not zero."""
    if isinstance(gradient, TouchedRows):
        return gradient
    rows = gradient.any(dim=1).nonzero()[:, 0]
    return TouchedRows(gradient[rows], rows, len(rows))


def unique(rows: torch.Tensor, scratch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """`torch.unique` without its sort: the different rows, and each input's place among them.

    Every occurrence writes its position into `scratch`, a cell for each table row. The one that stays stands for all.
    """
    positions = torch.arange(len(rows), dtype=scratch.dtype, device=rows.device)
    winners = scratch.scatter_(0, rows.long(), positions).index_select(0, rows)
    kept = (winners == positions).nonzero()[:, 0]
    places = torch.empty_like(positions).index_copy_(0, kept, positions[: len(kept)])
    return rows.index_select(0, kept), places.index_select(0, winners)


@torch.no_grad()
def write(variable: keras.Variable, rows: torch.Tensor, values: torch.Tensor) -> None:
    """In place."""
    cpu.write(variable.value, rows, values)
