"""The graph of a SavedModel, from raw columns to predictions."""

import keyword
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_ctr.encoder import FieldEncoder
from keras_ctr.engine.trainer import Trainer
from keras_ctr.serving.export_reader import served_inputs
from keras_ctr.serving.saved_model.reader import Tables


def input_specs(encoder: FieldEncoder) -> dict[str, tf.TensorSpec]:
    """By column."""
    served = served_inputs(encoder)
    return {column: tf.TensorSpec(*served[column], name) for column, name in input_names(served).items()}


class _Endpoint(tf.Module):
    """A module that saves its lists of variables by these names, where `keras.layers.TFSMLayer` looks for them."""

    variables: Any = None
    trainable_variables: Any = None


def input_names(columns: Iterable[str]) -> dict[str, str]:
    """A name that TensorFlow accepts for each column: its own where possible, and different in any letter case."""
    columns, names, taken = list(columns), {}, {"self", *map(str.lower, keyword.kwlist)}
    for column in sorted(columns, key=lambda column: not re.fullmatch("[a-z][a-z0-9_]*", column)):
        name = re.sub("[^A-Za-z0-9_]+", "_", column).strip("_")
        name = name if name[:1].isalpha() else f"column_{name or columns.index(column)}"
        while name.lower() in taken:
            name += f"_{columns.index(column)}"
        names[column] = name
        taken.add(name.lower())
    return {column: names[column] for column in columns}


def save(model: Trainer, folder: Path) -> None:
    tables, specs = Tables(model.encoder), input_specs(model.encoder)

    def probability(columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return model.parts.predict(tables.encode(columns))

    # `serve` owns the weights, so that it outlives the loaded object, as in `tf.saved_model.load(path).serve(…)`.
    root, serve = tf.Module(), _Endpoint()
    # A concrete function checks its arguments once at each call, where a `tf.function` does so three times.
    root.serve, serve.__call__ = serve, tf.function(probability, [specs], autograph=False).get_concrete_function()
    signature = tf.function(lambda columns: model.task.named(probability(columns)), [specs], autograph=False)
    # Only what scoring reads is saved, which leaves out the optimizer's state.
    serve.lookups, serve.variables = list(tables), list(serve.__call__.variables)
    serve.trainable_variables = []
    tf.saved_model.save(root, str(folder), {"serving_default": signature})
