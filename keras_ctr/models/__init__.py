"""The zoo. Each model takes a fitted `FieldEncoder`, and comes compiled."""

from keras_ctr.models.base import CTRModel
from keras_ctr.models.fm import FM
from keras_ctr.models.fnn import FNN

__all__ = ["FM", "FNN", "CTRModel"]
