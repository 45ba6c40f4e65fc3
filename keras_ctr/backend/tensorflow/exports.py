"""Exports are TensorFlow's graphs, so this process can write them."""

from collections.abc import Callable, Iterable

import keras


def on_tensorflow(write: Callable[[keras.Model], None], model: keras.Model, classes: Iterable[type]) -> None:
    """Calls `write` with the model as Keras has it on TensorFlow. Opening its file would need the `classes`."""
    write(model)
