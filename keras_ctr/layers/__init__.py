"""Layers: tensors in, tensors out. B is the batch size, F the number of fields and K the length of a vector."""

from keras_ctr.layers.attentional_interaction import AttentionalInteraction
from keras_ctr.layers.bi_interaction import BiInteraction
from keras_ctr.layers.biased_field_concat import BiasedFieldConcat
from keras_ctr.layers.bilinear_fusion import BilinearFusion
from keras_ctr.layers.bilinear_interaction import BilinearInteraction
from keras_ctr.layers.compressed_interaction import CompressedInteraction
from keras_ctr.layers.cross_network import CrossNetwork
from keras_ctr.layers.dice import Dice
from keras_ctr.layers.feature_gate import FeatureGate
from keras_ctr.layers.field_attention import FieldAttention
from keras_ctr.layers.field_aware_interaction import FieldAwareInteraction
from keras_ctr.layers.field_weighted_interaction import FieldWeightedInteraction
from keras_ctr.layers.fm_interaction import FMInteraction
from keras_ctr.layers.history_attention import HistoryAttention
from keras_ctr.layers.history_transformer import HistoryTransformer
from keras_ctr.layers.inner_products import InnerProducts
from keras_ctr.layers.lookup.field_embedding import FieldEmbedding
from keras_ctr.layers.mask_block import MaskBlock
from keras_ctr.layers.mlp import mlp, to_logit
from keras_ctr.layers.squeeze_excitation import SqueezeExcitation
from keras_ctr.layers.steps import AlignedSteps
from keras_ctr.layers.target_attention import TargetAttention

__all__ = [
    "AlignedSteps",
    "AttentionalInteraction",
    "BiInteraction",
    "BiasedFieldConcat",
    "BilinearFusion",
    "BilinearInteraction",
    "CompressedInteraction",
    "CrossNetwork",
    "Dice",
    "FMInteraction",
    "FeatureGate",
    "FieldAttention",
    "FieldAwareInteraction",
    "FieldEmbedding",
    "FieldWeightedInteraction",
    "HistoryAttention",
    "HistoryTransformer",
    "InnerProducts",
    "MaskBlock",
    "SqueezeExcitation",
    "TargetAttention",
    "mlp",
    "to_logit",
]
