"""The training step on JAX, where a step is a function from the values of all variables to their next values."""

import contextlib
import functools
import itertools
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import keras

from keras_ctr._system import compat
from keras_ctr.backend.common.cluster import SingleDeviceModel
from keras_ctr.backend.common.step import Forward, Inputs, Logs, Step
from keras_ctr.backend.jax import kernels, tensors

State = Sequence[list[jax.Array]]  # the values of each group of variables
Groups = list[list[keras.Variable]]


def _groups(model: compat.Model, count: int) -> Groups:
    """The variables in Keras's order. Predicting has two groups of them, evaluating three and training four."""
    further = {
        2: [],
        3: [model.metrics_variables],
        4: [getattr(model.optimizer, "variables", []), model.metrics_variables],
    }
    return [model.trainable_variables, model.non_trainable_variables, *further[count]]


def _values(groups: Groups) -> State:
    return tuple([variable.value for variable in group] for group in groups)


def _pairs(groups: Groups, state: State) -> list[tuple[keras.Variable, jax.Array]]:
    return list(zip(itertools.chain(*groups), itertools.chain(*state), strict=False))


def _assign(groups: Groups, state: State) -> None:
    for variable, value in _pairs(groups, state):
        variable.assign(value)


class StatelessStep(Step):
    def __init__(self, model: compat.Model, allows_xla: bool) -> None:
        super().__init__(model)
        self.scratch = jax.new_ref(jnp.zeros(self.table.shape[0], jnp.int32))

    def __call__(self, state: State, data: Any) -> tuple[Logs, State]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        groups = _groups(self.model, len(state))
        with keras.StatelessScope(_pairs(groups, state)):
            return self.train(self.lookup.layout.typed(x), y, sample_weight), _values(groups)

    def touched_rows(self, x: Inputs, rows: list[jax.Array]) -> tuple[jax.Array, jax.Array, list[jax.Array]]:
        with jax.ensure_compile_time_eval():
            most = int(sum(form.most_rows(x) for form in self.forms()))
        flat = jnp.concatenate([block.ravel() for block in rows])
        touched, count, places = kernels.unique(tensors.materialized(flat), most, self.scratch)
        pieces = tensors.split(places, [block.size for block in rows], axis=0)
        return touched, count, [piece.reshape(block.shape) for piece, block in zip(pieces, rows, strict=True)]

    def gradients(self, forward: Forward, current: jax.Array, weights: list[keras.Variable]) -> tuple[Any, list[Any]]:
        groups = _groups(self.model, 4)
        pairs = _pairs(groups, _values(groups))

        def loss_of(current: jax.Array, *values: jax.Array) -> tuple[jax.Array, Any]:
            with keras.StatelessScope(pairs + _pairs([weights], [list(values)]), collect_losses=True):
                loss, made = forward(current)
                return loss, (made, _values(groups[1:]))

        sources = [current, *(weight.value for weight in weights)]
        gradients, (made, changed) = jax.grad(loss_of, range(len(sources)), has_aux=True)(*sources)
        _assign(groups[1:], changed)  # seeds and moving averages
        return made, list(gradients)


def from_iterator(model: compat.Model, step: Any, keras_function: Callable[..., Any]) -> Callable[..., Any]:
    """Keras's function, but the variables hold their values between any two steps.

    Keras empties them as a loop starts, and a step uses up the values that it is given. An error in a batch or a
    Ctrl-C would thus leave a model without weights.
    """
    groups: Groups = []

    def take_step(state: State, iterator: Iterator[Any]) -> tuple[Any, State]:
        if any(state):  # Keras has just taken it from the variables
            groups[:] = _groups(model, len(state))
        with _uninterrupted():
            _assign(groups, state)
            outputs, state = keras_function(tuple(list(map(tensors.placed, group)) for group in groups), iterator)
            _assign(groups, state)
        return outputs, tuple([] for _ in groups)

    return take_step


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """A first Ctrl-C waits for the end of the block."""
    usual = signal.getsignal(signal.SIGINT)
    waiting: list[tuple[Any, ...]] = []
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: usual(*arguments) if waiting else waiting.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        for arguments in waiting:
            usual(*arguments)


def _checking(method: Callable[..., Any]) -> Callable[..., Any]:
    """Checks the ids on the host. A step that failed on them would have used up the weights."""

    @functools.wraps(method)
    def call(model: compat.Model, x: Any, *args: Any, **kwargs: Any) -> Any:
        return method(model, model.parts.lookup.layout.checked(x), *args, **kwargs)

    return call


class StatelessModel(SingleDeviceModel):
    predict_function: Any
    train_on_batch = _checking(keras.Model.train_on_batch)
    test_on_batch = _checking(keras.Model.test_on_batch)
    predict_on_batch = _checking(keras.Model.predict_on_batch)

    def make_predict_function(self, force: bool = False) -> None:
        if self.predict_function is None or force:
            super().make_predict_function(force)
            self.predict_function = from_iterator(self, self.predict_step, self.predict_function)


Model, SparseStep = StatelessModel, StatelessStep
