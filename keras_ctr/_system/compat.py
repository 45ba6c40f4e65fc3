"""Every private name of Keras that keras_ctr uses. Importing, loading and scoring need none of them.

Keras would stop calling an override of a name that is gone, without a word, so each is looked for when it is needed.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import keras

L = TypeVar("L")


def _require(kind: type, name: str, purpose: str) -> None:
    if not hasattr(kind, name):
        raise ImportError(
            f"{purpose} needs {kind.__name__}.{name}, which Keras {keras.__version__} no longer has. "
            "Upgrade keras_ctr, or install an earlier Keras."
        )


def layers_of(model: keras.Layer, kind: type[L]) -> list[L]:
    """The layers of one kind in `model`, at any depth. Keras lists a layer's own layers, under whatever name."""
    layers, waiting = {}, [model]
    while waiting:
        layer = waiting.pop(0)
        if id(layer) in layers:
            continue
        layers[id(layer)] = layer
        held = (item for items in vars(layer).values() if isinstance(items, list) for item in items)
        waiting += [item for item in held if isinstance(item, keras.Layer)]
    return [layer for layer in layers.values() if isinstance(layer, kind)]


def set_direction(metric: keras.Metric, direction: str) -> None:
    """Tells callbacks such as `EarlyStopping` whether "up" or "down" is better. Untold, they ask for a `mode`."""
    metric._direction = direction


class SparseOptimizer(keras.optimizers.Optimizer):
    """Keras's optimizer, for gradients that are sparse."""

    def keeps_gradients(self) -> bool:
        """Whether gradients reach `update_step` as the objects that they are, which is faster."""
        return hasattr(keras.optimizers.Optimizer, "_backend_update_step")

    @property
    def clips(self) -> bool:
        return bool(self.clipnorm or self.global_clipnorm or self.clipvalue)

    def require_clipping(self) -> None:
        """Call it before applying sparse gradients."""
        if self.clips:
            _require(keras.optimizers.Optimizer, "_clip_gradients", "Clipping a sparse gradient")

    def clip(self, gradients: Sequence[Any]) -> Sequence[Any]:
        """Applies `clipnorm` and its like. A subclass may override it."""
        return super()._clip_gradients(gradients)

    def _clip_gradients(self, grads: Sequence[Any]) -> Sequence[Any]:
        return self.clip(grads) if self.clips else grads

    def _backend_update_step(self, grads: Any, trainable_variables: Any, learning_rate: Any) -> None:
        if not self.keeps_gradients():
            return super()._backend_update_step(grads, trainable_variables, learning_rate)
        for gradient, variable in zip(grads, trainable_variables, strict=True):  # Keras's all-reduce would rebuild them
            self.update_step(gradient, variable, learning_rate)


class Model(keras.Model):
    """Keras's model. Under a strategy that builds its metrics from a real batch, which fails across workers."""

    distributed = False  # whether it was made in a strategy's scope

    def example_batch(self) -> tuple[Any, ...]:
        """Inputs and labels of the right shapes, to build from."""
        raise NotImplementedError

    def require_buildable(self) -> None:
        """Call it before `fit` and `evaluate`."""
        if self.distributed:
            for name in ("_maybe_symbolic_build", "_symbolic_build"):
                _require(keras.Model, name, "Training or evaluating under a strategy")

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        if not self.distributed:
            return super()._maybe_symbolic_build(iterator, data_batch)
        with self.distribute_strategy.scope():
            self._symbolic_build(data_batch=self.example_batch())
