from typing import Any

import keras

from keras_ctr.layers.shapes import register


@register
class BatchNormalization(keras.layers.BatchNormalization):
    """Keras's layer, with moving statistics that replicas average. Otherwise each worker would end with its own."""

    def add_weight(self, *args: Any, **kwargs: Any) -> keras.Variable:
        return super().add_weight(*args, **kwargs | ({} if kwargs["trainable"] else {"aggregation": "mean"}))
