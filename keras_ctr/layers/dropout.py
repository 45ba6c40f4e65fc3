"""Dropout from a hash of each number's position: under XLA on a CPU, TensorFlow's generator costs ten dense layers."""

from typing import Any

import keras
import tensorflow as tf

from keras_ctr.layers.shapes import register


def _scramble(bits: tf.Tensor) -> tf.Tensor:
    """The 32-bit finaliser of MurmurHash3."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, shift)) * tf.constant(factor, tf.uint32)
    return bits


def uniform(shape: Any, generator: keras.random.SeedGenerator) -> tf.Tensor:
    """Random numbers in [0, 1)."""
    seed, counter = tf.unstack(tf.cast(generator.next(), tf.uint32))
    positions = tf.cast(tf.reshape(tf.range(tf.reduce_prod(shape)), shape), tf.uint32)
    bits = _scramble(positions + _scramble(_scramble(seed) + counter))
    return tf.cast(tf.cast(tf.bitwise.right_shift(bits, 8), tf.int32), tf.float32) * 2.0**-24


@register
class Dropout(keras.layers.Dropout):
    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not (training and self.rate):
            return inputs
        kept = uniform(tf.shape(inputs), self.seed_generator) >= self.rate
        return inputs * tf.cast(kept, inputs.dtype) * (1 / (1 - self.rate))
