"""Every private name of Keras and TensorFlow that keras_ctr needs, because they have no public way to the same end.

Importing this module checks that each is still there: a hook that we override would otherwise stop being called
without a word. It imports nothing of ours, so any module may import it.
"""

from __future__ import annotations

import importlib
import operator
from collections.abc import Sequence
from typing import Any, TypeVar

import keras
import tensorflow as tf

L = TypeVar("L")

# Each module, and the private names in it that this one uses.
HOOKS = {
    "keras": [
        "Layer._flatten_layers",
        "Model._maybe_symbolic_build",
        "Model._symbolic_build",
        "Optimizer._backend_update_step",
        "Optimizer._clip_gradients",
        "Optimizer._get_variable_index",
    ],
    "tensorflow": ["__internal__.EagerTensor", "__internal__.get_enclosing_xla_context"],
    "tensorflow.compiler.tf2xla.python.xla": ["optimization_barrier"],
    "tensorflow.python.eager.polymorphic_function.concrete_function": ["ConcreteFunction._call_flat"],
    "tensorflow.python.distribute.values": ["DistributedVariable._get_on_device_or_primary"],
}


def check() -> None:
    """Raises if a private name is gone."""
    gone = [f"{module}.{name}" for module, names in HOOKS.items() for name in names if not _exists(module, name)]
    if "_direction" not in keras.metrics.AUC.__init__.__code__.co_names:  # an instance would start TensorFlow
        gone.append("keras.Metric._direction")
    if gone:
        raise ImportError(
            f"keras_ctr relies on {', '.join(gone)}, which Keras {keras.__version__} with TensorFlow {tf.__version__} "
            "no longer has. Upgrade keras_ctr, or install earlier versions of those."
        )


def _exists(module: str, name: str) -> bool:
    try:
        operator.attrgetter(name)(importlib.import_module(module))
    except (ImportError, AttributeError):
        return False
    return True


check()


def layers_of(model: keras.Layer, kind: type[L]) -> list[L]:
    """The layers of one kind in `model`, at any depth."""
    return [layer for layer in model._flatten_layers() if isinstance(layer, kind)]


def set_direction(metric: keras.Metric, direction: str) -> None:
    """Tells callbacks such as `EarlyStopping` whether "up" or "down" is better."""
    metric._direction = direction


def in_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


def materialized(tensor: tf.Tensor) -> tf.Tensor:
    """Makes XLA compute `tensor` in a pass of its own, where fusing it with its consumer is slower."""
    from tensorflow.compiler.tf2xla.python import xla

    return xla.optimization_barrier(tensor)[0] if in_xla() else tensor


def call_unchecked(function: Any, arrays: Sequence[Any]) -> Any:
    """Calls a concrete function on NumPy arrays of its types. The checks would take longer than scoring a row."""
    tensors = [tf.__internal__.EagerTensor(array, "") for array in arrays]
    return function._call_flat(tensors, function.captured_inputs)


def local(variable: tf.Variable) -> tf.Variable:
    """The copy of a mirrored variable that belongs to the replica at work."""
    return variable._get_on_device_or_primary() if isinstance(variable, tf.distribute.DistributedValues) else variable


class Optimizer(keras.optimizers.Optimizer):
    """Keras's optimizer, for gradients that must reach `update_step` as the objects that they are."""

    def index_of(self, variable: Any) -> int:
        """The position among the built variables of `variable`, which may be one replica's copy."""
        return self._get_variable_index(variable)

    def clip(self, gradients: Sequence[Any]) -> Sequence[Any]:
        """Applies `clipnorm` and its like. A subclass may override it."""
        return super()._clip_gradients(gradients)

    def _clip_gradients(self, grads: Sequence[Any]) -> Sequence[Any]:
        return self.clip(grads)

    def _backend_update_step(self, grads: Any, trainable_variables: Any, learning_rate: Any) -> None:
        if tf.distribute.has_strategy():
            super()._backend_update_step(grads, trainable_variables, learning_rate)
        else:  # Keras would pass even these through an all-reduce, which rebuilds them
            for gradient, variable in zip(grads, trainable_variables, strict=True):
                self.update_step(gradient, variable, learning_rate)


class Model(keras.Model):
    """Keras's model. Under a strategy that builds its metrics from a real batch, which fails across workers."""

    distributed = False  # whether it was made in a strategy's scope

    def example_batch(self) -> tuple[Any, ...]:
        """Inputs and labels of the right shapes, to build from."""
        raise NotImplementedError

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        if self.distributed:
            batch = self.example_batch()
            with self.distribute_strategy.scope():
                self._symbolic_build(data_batch=batch)
