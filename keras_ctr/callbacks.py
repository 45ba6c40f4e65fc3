"""Callbacks for `fit`."""

from keras_ctr.transfer import FMWeightTransfer

__all__ = ["FMWeightTransfer"]
