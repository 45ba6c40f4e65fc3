"""Dropout from a hash of each number's position: under XLA on a CPU, TensorFlow's generator costs ten dense layers."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import KerasTensor, ops

from keras_ctr.layers.shapes import register


def _scramble(bits: KerasTensor) -> KerasTensor:
    """The 32-bit finaliser of MurmurHash3."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = ops.bitwise_xor(bits, ops.right_shift(bits, shift)) * np.uint32(factor)
    return bits


def uniform(shape: Sequence[int | KerasTensor], generator: keras.random.SeedGenerator) -> KerasTensor:
    """Random numbers in [0, 1)."""
    seed, counter = ops.unstack(ops.cast(generator.next(), "uint32"))
    positions = ops.cast(ops.reshape(ops.arange(ops.prod(shape)), shape), "uint32")
    bits = _scramble(positions + _scramble(_scramble(seed) + counter))
    return ops.cast(ops.cast(ops.right_shift(bits, 8), "int32"), "float32") * 2.0**-24


@register
class Dropout(keras.layers.Dropout):
    def call(self, inputs: KerasTensor, training: bool = False) -> KerasTensor:
        if not (training and self.rate):
            return inputs
        kept = uniform(ops.shape(inputs), self.seed_generator) >= self.rate
        return inputs * ops.cast(kept, inputs.dtype) * (1 / (1 - self.rate))
