"""An optimizer whose step costs what the batch touches."""

from keras_ctr.optimizers.row_adam import RowAdam

__all__ = ["RowAdam"]
