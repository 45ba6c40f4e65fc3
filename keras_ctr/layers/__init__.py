"""Layers: tensors in, tensors out. B is the batch size, F the number of fields and K the length of a vector."""

from keras_ctr.layers.biased_field_concat import BiasedFieldConcat
from keras_ctr.layers.dice import Dice
from keras_ctr.layers.field_embedding import FieldEmbedding
from keras_ctr.layers.fm_interaction import FMInteraction
from keras_ctr.layers.mlp import mlp, to_logit

__all__ = ["BiasedFieldConcat", "Dice", "FMInteraction", "FieldEmbedding", "mlp", "to_logit"]
