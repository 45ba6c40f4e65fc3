"""Operations in `keras.ops`, for the backends that have no better form of them."""

import keras
import numpy as np
from keras import KerasTensor, ops

_LARGEST_LOGIT = 15.0


def _scrambled(bits: KerasTensor) -> KerasTensor:
    """The 32-bit finaliser of MurmurHash3."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = ops.bitwise_xor(bits, ops.right_shift(bits, shift)) * np.uint32(factor)
    return bits


def hashed_uniform(positions: KerasTensor, generator: keras.random.SeedGenerator) -> KerasTensor:
    """A random number in [0, 1) for each of these different integers. XLA's own generator is slow on a CPU."""
    seed, counter = ops.unstack(ops.cast(generator.next(), "uint32"))
    bits = _scrambled(ops.cast(positions, "uint32") + _scrambled(_scrambled(seed) + counter))
    return ops.cast(ops.cast(ops.right_shift(bits, 8), "int32"), "float32") * 2.0**-24


def sigmoid_for_loss(logit: KerasTensor) -> KerasTensor:
    """Keras's log loss clips a probability, so a row that is wrong by a logit of 16 would have no gradient.

    This keeps the logit within that bound, and passes the gradient on as it is.
    """
    return ops.sigmoid(logit + ops.stop_gradient(ops.clip(logit, -_LARGEST_LOGIT, _LARGEST_LOGIT) - logit))


def padded_length(length: int) -> int:
    """How long to make a batch's lists. Padding gains nothing where one graph serves all lengths."""
    return length


def with_rank(tensor: KerasTensor, rank: int) -> KerasTensor:
    """Only TensorFlow has tensors of unknown rank."""
    return tensor
