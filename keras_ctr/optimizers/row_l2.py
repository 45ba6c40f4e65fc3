import dataclasses
import weakref

import keras
import numpy as np
from keras import KerasTensor, ops


@dataclasses.dataclass
class RowL2:
    """Marks a variable as a table. `strengths` is `(rows, 2)`: for the first `split` columns, and for the rest."""

    strengths: keras.Variable
    split: int
    applied_by: weakref.ref[keras.Optimizer] | None = None  # the `RowAdam` that was last built on the table
    last_read: KerasTensor | None = None  # the `strengths` in the latest forward pass, for a stateless optimizer

    def penalty(self, table: keras.Variable) -> KerasTensor:
        """The term that other optimizers need in the loss, to the same effect."""
        strengths = ops.where(np.arange(table.shape[1]) < self.split, self.strengths[:, :1], self.strengths[:, 1:])
        return ops.sum(strengths * ops.square(table))
