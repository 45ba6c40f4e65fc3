"""Several models on one split."""

from keras_ctr.comparison.table import compare

__all__ = ["compare"]
